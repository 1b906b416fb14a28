import { cached } from "../../base/cached.ts";
import { BUCKETS, MAX_SLOTS } from "../../p4/fabric/constants.ts";
import { CONTROLLER_PORTS_EACH, FABRIC_TABLES, isWithinShare } from "../../p4/fabric/room.ts";
import { type FlowRule, laidBranchesOf } from "../../resources/flow-rule.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { defineView, type Fleet, type View } from "./fleet.ts";
import type { Tracker } from "./tracker.ts";

const TABLES = ["rules", "arrivals", "buckets"] as const;
type Table = (typeof TABLES)[number];
type Rows = Record<Table, number>;

const noRows = (): Rows => ({ rules: 0, arrivals: 0, buckets: 0 });

const PURPOSES: Record<Table, string> = {
  rules: "rules",
  arrivals: "paths",
  buckets: "rules that lead to several replicas",
};

/** The most entries that a rule's route and other paths take in each target's fabric. */
const rowsOf = cached(({ status }: FlowRule): ReadonlyMap<string, Rows> => {
  const byTarget = new Map<string, Rows>();
  const add = (target: string, table: Table, count: number): void => {
    const rows = byTarget.get(target) ?? noRows();
    rows[table] += count;
    byTarget.set(target, rows);
  };
  // Sources on one target whose destinations are all there too have the same legs, and so share their buckets.
  const shared = new Set<string>();
  for (const { from, legs } of status.route?.branches ?? []) {
    add(from.target, "rules", 1);
    const key = `${from.target} ${legs.map(({ to, path }) => `${to.uid} ${path}`)}`;
    if (legs.length > 1 && !shared.has(key)) add(from.target, "buckets", BUCKETS);
    shared.add(key);
  }
  for (const { crossings } of laidBranchesOf(status).flatMap(({ legs }) => legs)) {
    for (const { to } of crossings) add(to, "arrivals", 1);
  }
  return byTarget;
});

/** What rules take of each target's fabric, in all and by namespace. */
class FabricUsage implements View<"FlowRule"> {
  readonly #rows = new Map<string, Rows>();
  /** How many FlowRules each namespace has. */
  readonly #namespaces = new Map<string, number>();

  constructor(private readonly tracker: Tracker) {}

  get hasSeveralTenants(): boolean {
    return this.#namespaces.size > 1;
  }

  notice(before: FlowRule | undefined, after: FlowRule | undefined): void {
    const namespace = (before ?? after)?.metadata.namespace ?? "";
    const count = (this.#namespaces.get(namespace) ?? 0) + Number(!before) - Number(!after);
    if (count > 0) this.#namespaces.set(namespace, count);
    else if (this.#namespaces.delete(namespace)) this.tracker.touch(TENANT_LEFT);
    const [old, now] = [before && rowsOf(before), after && rowsOf(after)];
    for (const target of new Set([...(old?.keys() ?? []), ...(now?.keys() ?? [])])) {
      for (const table of TABLES) {
        const change = (now?.get(target)?.[table] ?? 0) - (old?.get(target)?.[table] ?? 0);
        this.of(target)[table] += change;
        this.of(target, namespace)[table] += change;
        if (change < 0) this.tracker.touch(freedTopic(target, table));
      }
    }
  }

  /** It is not tracked. */
  of(target: string, namespace?: string): Rows {
    const key = namespace === undefined ? target : `${target} ${namespace}`;
    const rows = this.#rows.get(key) ?? noRows();
    this.#rows.set(key, rows);
    return rows;
  }
}

const TENANT_LEFT = "!a namespace has lost its last rule";
const freedTopic = (target: string, table: Table): string => `!freed ${target} ${table}`;

const usageIn = defineView("FlowRule", (tracker) => new FabricUsage(tracker));

/**
 * Why the stored rule cannot become `wanted`: a fabric has no room for what that adds. What a rule has, it keeps.
 * Only a reader that gets a reason is woken, when some of that room is freed.
 */
export function lackOfRoom(fleet: Fleet, stored: FlowRule, wanted: FlowRule): string | undefined {
  const namespace = stored.metadata.namespace ?? "";
  for (const [target, rows] of rowsOf(wanted)) {
    for (const table of TABLES) {
      const growth = rows[table] - (rowsOf(stored).get(target)?.[table] ?? 0);
      const shortage = lackOfRows(fleet, namespace, target, table, growth);
      if (shortage !== undefined) return shortage;
    }
  }
  return undefined;
}

/** Why a namespace cannot have `growth` more entries in one table of a target's fabric. It wakes as `lackOfRoom` does. */
export function lackOfRows(
  fleet: Fleet,
  namespace: string,
  target: string,
  table: Table,
  growth: number,
): string | undefined {
  if (growth <= 0) return undefined;
  const usage = usageIn(fleet);
  const size = fleet.tracker.track(undefined, () => sizeOf(fleet, target, table));
  const free = size - usage.of(target)[table] - growth;
  const held = usage.of(target, namespace)[table] + growth;
  if (usage.hasSeveralTenants ? isWithinShare(held, free) : free >= 0) return undefined;
  for (const topic of [freedTopic(target, table), TENANT_LEFT]) fleet.tracker.read(topic);
  const cause = free < 0 ? `${target} has no more room` : `namespace ${namespace} has its share of ${target}'s room`;
  return `${cause} for ${PURPOSES[table]} (the fabric's table ${table} holds ${size}); remove some rules, links or replicas`;
}

/** A table's size, less the entries that lead to and from the controllers of as many NFs as the target has slots. */
function sizeOf(fleet: Fleet, target: string, table: Table): number {
  const slots = Math.min(
    MAX_SLOTS,
    parseQuantity(fleet.get("P4Target", target)?.status.allocatable?.slots ?? MAX_SLOTS),
  );
  return FABRIC_TABLES[table] - { rules: CONTROLLER_PORTS_EACH * slots, arrivals: slots + 1, buckets: 0 }[table];
}
