import { create } from "@bufbuild/protobuf";
import { contentOf } from "../../p4/entries/identity.ts";
import { PackedUpdate } from "../../p4/entries/pack.ts";
import {
  type Entity,
  EntitySchema,
  type MeterConfig,
  type TableEntry,
  Update_Type,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type Change, inWritingOrder, type Steps } from "./order.ts";
import type { Item, Items, Section } from "./section.ts";

/** One change, and any that a quirk of BMv2 calls for before or after it. */
export interface Sequence {
  readonly before?: Change | undefined;
  readonly change: Change;
  readonly after?: Change | undefined;
}

/**
 * What turns `held` into `wanted`, in the order that order.ts explains. If they are known to differ only in
 * `identities`, no others are looked at.
 */
export function diff(held: Items, wanted: Items, section: Section, identities?: readonly string[]): Steps {
  const among = (items: Items): Iterable<Item> =>
    identities?.flatMap((each) => items.get(each) ?? []) ?? items.values();
  const [inserts, bridges, modifies, removals]: [Change[], Change[], Change[], Change[]] = [[], [], [], []];
  for (const item of among(wanted)) {
    const old = held.get(item.identity);
    if (old === item || (old && isSame(old, item))) continue;
    if (!old && item.plain) {
      inserts.push(Object.assign(new PackedUpdate(Update_Type.INSERT, item.plain.packed), { item, removes: false }));
      continue;
    }
    const { before, change, after } = upsertOf(old, item);
    if (before) bridges.push(before);
    // A group is emptied only when the entries that used it have gone.
    const isEmptied = old && item.entity.entity.case === "actionProfileGroup" && item.content === "";
    (change.type === Update_Type.INSERT ? inserts : isEmptied ? removals : modifies).push(change);
    if (after) modifies.push(after);
  }
  const unmeterings: Change[] = [];
  for (const item of among(held)) {
    if (wanted.has(item.identity)) continue;
    const { before, change } = removalOf(item);
    if (before) unmeterings.push(before);
    removals.push(change);
  }

  const rank = (change: Change): number => {
    // Only the fabric ranks its entries, and none of those is kept packed.
    if (change.item.plain) return 3;
    const { item, entity: written } = change;
    const { entity } = item.entity;
    if (entity.case === "tableEntry") return 3 + section.rankOf(entity.value);
    if (entity.case !== "actionProfileGroup") return 0;
    return written === item.entity ? 2 : 1;
  };
  return {
    upserts: inSteps(inWritingOrder(inserts.concat(bridges, modifies), section, false), rank),
    removals: [...inSteps(unmeterings, () => 0), ...inSteps(inWritingOrder(removals, section, true), rank).reverse()],
  };
}

/** What makes the switch hold `item` in place of `old`. */
export function upsertOf(old: Item | undefined, item: Item): Sequence {
  const type = old || isPermanent(item.entity) ? Update_Type.MODIFY : Update_Type.INSERT;
  return {
    before: old && bridge(old, item),
    change: { type, entity: item.entity, item, removes: false },
    after: old && ratesOf(old.entity) && !ratesOf(item.entity) ? unmeter(item) : undefined,
  };
}

/**
 * BMv2 changes a group a member at a time, and dies if a packet finds it empty meanwhile. So a group that keeps none
 * of its members goes by way of one old and one new.
 */
function bridge({ entity: { entity: old } }: Item, item: Item): Change | undefined {
  const { entity } = item.entity;
  if (old.case !== "actionProfileGroup" || entity.case !== "actionProfileGroup") return undefined;
  const [[from], [to]] = [old.value.members, entity.value.members];
  const wanted = new Set(entity.value.members.map(({ memberId }) => memberId));
  if (!from || !to || old.value.members.some(({ memberId }) => wanted.has(memberId))) return undefined;
  const value = { ...entity.value, members: [from, to].map((member) => ({ ...member, weight: 1 })) };
  const both = create(EntitySchema, { entity: { case: entity.case, value } });
  return { type: Update_Type.MODIFY, entity: both, item, removes: false };
}

function inSteps(changes: Change[], rankOf: (change: Change) => number): Change[][] {
  const steps: Change[][] = [];
  for (const change of changes) {
    const rank = rankOf(change);
    steps[rank] ??= [];
    steps[rank].push(change);
  }
  return steps.filter((step) => step.length > 0);
}

/** Meters and default entries always exist. A MODIFY sets them, and one with no content resets them. */
export function isPermanent({ entity }: Entity): boolean {
  return entity.case === "meterEntry" || (entity.case === "tableEntry" && entity.value.isDefaultAction);
}

export function removalOf(item: Item): Sequence {
  const { entity } = item.entity;
  const type = isPermanent(item.entity) ? Update_Type.MODIFY : Update_Type.DELETE;
  const bare =
    entity.case === "tableEntry"
      ? bareEntry(entity.value, entity.value.isDefaultAction)
      : entity.case === "meterEntry"
        ? create(EntitySchema, { entity: { case: entity.case, value: { ...entity.value, config: undefined } } })
        : item.entity;
  // BMv2 leaves a deleted entry's rates to the next entry that it puts in that place.
  const reset = ratesOf(item.entity) && unmeter(item);
  return { before: reset && { ...reset, removes: true }, change: { type, entity: bare, item, removes: true } };
}

const NO_BYTES = new Uint8Array();

/** An entry with only its key. It is spelled out because `create` takes as long as all the rest of a client's write. */
export function bareEntry(key: Pick<TableEntry, "tableId" | "match" | "priority">, isDefaultAction: boolean): Entity {
  const value: TableEntry = {
    $typeName: "p4.v1.TableEntry",
    tableId: key.tableId,
    match: key.match,
    priority: key.priority,
    isDefaultAction,
    action: undefined,
    meterConfig: undefined,
    idleTimeoutNs: 0n,
    controllerMetadata: 0n,
    metadata: NO_BYTES,
    isConst: false,
  };
  return { $typeName: "p4.v1.Entity", entity: { case: "tableEntry", value } };
}

export function keyOf({ tableId, match, priority, isDefaultAction }: TableEntry) {
  return { tableId, match, priority, isDefaultAction };
}

/** BMv2 leaves an entry's meter as it is when a MODIFY does not mention it. */
function unmeter(item: Item): Change | undefined {
  if (item.entity.entity.case !== "tableEntry") return undefined;
  const value = { tableEntry: keyOf(item.entity.entity.value) };
  const entity = create(EntitySchema, { entity: { case: "directMeterEntry", value } });
  return { type: Update_Type.MODIFY, entity, item, removes: false };
}

function ratesOf({ entity }: Entity): MeterConfig | undefined {
  if (entity.case === "tableEntry") return entity.value.meterConfig;
  return entity.case === "meterEntry" ? entity.value.config : undefined;
}

/** BMv2 keeps a rate as a fraction per microsecond, and may read it back off by one. */
function isSame(held: Item, wanted: Item): boolean {
  if (held.content === wanted.content) return true;
  if (held.readBack) return held.content === contentOf(held.readBack(wanted.entity));
  const [a, b] = [ratesOf(held.entity), ratesOf(wanted.entity)];
  if (!a || !b) return false;
  const isNear = (x: bigint, y: bigint): boolean => x - y <= 1n && y - x <= 1n;
  if (!held.wasRead || !isNear(a.cir, b.cir) || !isNear(a.pir, b.pir)) return false;
  const { entity } = held.entity;
  const rates = { ...a, cir: b.cir, pir: b.pir };
  if (entity.case !== "tableEntry") return a.cburst === b.cburst && a.pburst === b.pburst;
  return (
    contentOf({ ...held.entity, entity: { ...entity, value: { ...entity.value, meterConfig: rates } } }) ===
    wanted.content
  );
}
