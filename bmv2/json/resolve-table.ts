import { invalid } from "../../base/fleet-error.ts";
import { allOnes } from "../../p4/bytes.ts";
import { inside, lookUp, must, type Names, requireUnique } from "./names.ts";
import type { ActionCall, ActionProfile, KeyMatch, ResolvedAction, ResolvedTable, TableKey } from "./program.ts";
import type { Table } from "./schema.ts";
import type { Scope } from "./scope.ts";
import { arithmetic, choice, constant, parseBytes, parseHex } from "./values.ts";

type Entry = NonNullable<Table["entries"]>[number];

/** The kinds of key that each of BMv2's lookup structures can hold. */
const KEY_KINDS = {
  exact: ["exact"],
  lpm: ["exact", "lpm"],
  ternary: ["exact", "lpm", "ternary"],
  range: ["exact", "lpm", "ternary", "range"],
};

export function resolveTable(
  scope: Scope,
  table: Table,
  actionsById: ReadonlyMap<number, ResolvedAction>,
  profiles: Names<ActionProfile>,
): ResolvedTable {
  const keys = table.key.map((key) => resolveKey(scope, key));
  const prefixes = keys.filter((key) => key.kind === "lpm").length;
  const suited = keys.every((key) => KEY_KINDS[table.match_type].includes(key.kind));
  must(prefixes <= 1, "it has more than one lpm key");
  must(
    suited && (table.match_type !== "lpm" || prefixes === 1),
    `match_type ${table.match_type} does not suit its keys`,
  );

  const own = table.action_ids.map((id) => {
    const action = actionsById.get(id);
    must(action, `there is no action with id ${id}`);
    return action;
  });
  requireUnique("action name", own, (action) => action.name);
  const call = ({ action_id, action_data }: Entry["action_entry"]): ActionCall => {
    const action = own.find(({ id }) => id === action_id);
    must(action, `action id ${action_id} is not one of its actions`);
    must(action.parameters.length === action_data.length, `${action.name} takes ${action.parameters.length} arguments`);
    return { action, args: action_data.map(parseHex) };
  };

  const resolved: ResolvedTable = {
    kind: "table",
    name: table.name,
    keys,
    prioritised: table.match_type === "ternary" || table.match_type === "range",
    size: table.entries?.length ?? table.max_size,
    counted: table.with_counters,
    ageing: table.support_timeout,
    constDefault: Boolean(table.default_entry?.action_const || table.default_entry?.action_entry_const),
    ...resolveSuccessors(table, own),
  };
  const { default_entry: defaultEntry } = table;
  if (defaultEntry) resolved.defaultCall = inside("default entry", () => call(defaultEntry));
  if (table.type === "simple") {
    must(table.action_profile === undefined, "a simple table cannot have an action profile");
  } else {
    resolved.profile = profiles.get(table.action_profile ?? "");
    must((table.type === "indirect_ws") === Boolean(resolved.profile.selector), "its type does not suit its profile");
    must(!table.entries && !table.default_entry?.action_const, "an indirect table cannot have const entries");
  }
  if (table.direct_meters) {
    resolved.meter = scope.meters.get(table.direct_meters);
    must(resolved.meter.target, `meter ${table.direct_meters} is not a direct meter`);
    must(resolved.meter.size === resolved.size, `its direct meter must have the table's size, ${resolved.size}`);
  }
  if (table.entries) {
    must(keys.some((key) => key.width > 0) || table.entries.length === 0, "it has entries but no key");
    resolved.entries = table.entries.map((entry, position) =>
      inside(`entry ${position + 1}`, () => ({
        match: resolveMatch(keys, entry),
        priority: resolved.prioritised ? (entry.priority ?? 0) : 0,
        call: call(entry.action_entry),
      })),
    );
    requireUnique("entry key", resolved.entries, ({ match, priority }) => identifyEntry(keys, match, priority));
  }
  return resolved;
}

/** The bits that a match looks at. A range has none, since it is not a pattern. */
export function maskOf(key: TableKey, match: KeyMatch): bigint {
  if (match.kind === "exact") return allOnes(key.width);
  if (match.kind === "ternary") return match.mask;
  if (match.kind === "range") return 0n;
  return allOnes(match.prefixLength) << BigInt(8 * Math.ceil(key.width / 8) - match.prefixLength);
}

/** Equal for two entries exactly when a table cannot hold both. */
export function identifyEntry(keys: readonly TableKey[], matches: readonly KeyMatch[], priority: number): string {
  const parts = keys.map((key, position) => {
    const match = matches[position];
    if (!match) return "";
    if (match.kind === "range") return `${match.low & key.mask}..${match.high}`;
    if (match.kind === "exact") return `${match.value & key.mask}`;
    const mask = maskOf(key, match);
    return `${match.value & key.mask & mask}&&&${mask}`;
  });
  return `(${parts.join(", ")}) at priority ${priority}`;
}

function resolveKey(scope: Scope, { match_type: kind, target, mask }: Table["key"][number]): TableKey {
  const value = scope.value(target);
  const field = value.kind === "field" ? value.field : undefined;
  must(!field?.type.varbit, "a varbit cannot be a key");
  const width = field?.type.width ?? 1;
  const bits = allOnes(width) & (mask ? parseBytes(mask, Math.ceil(width / 8)) : -1n);
  const masked = arithmetic("&", value, constant(bits));
  // A field of an invalid header matches as zero.
  return {
    kind,
    width,
    mask: bits,
    value: field ? choice({ kind: "valid", header: field.header }, masked, constant(0)) : masked,
  };
}

function resolveSuccessors(
  table: Table,
  own: ResolvedAction[],
): Pick<ResolvedTable, "actions" | "branch" | "otherwise"> {
  const next = new Map(Object.entries(table.next_tables));
  const after = (key: string): string | null => lookUp("next_tables key", next, key);
  const branches = next.has("__HIT__") || next.has("__MISS__");
  const actions = new Map(own.map((action) => [action.name, { action, next: branches ? null : after(action.name) }]));
  must(next.size === (branches ? 2 : own.length), "next_tables needs one key for each action, or __HIT__ and __MISS__");
  const otherwise = table.base_default_next ?? null;
  if (!branches) return { actions, otherwise };
  return { actions, otherwise, branch: { hit: after("__HIT__"), miss: after("__MISS__") } };
}

function resolveMatch(keys: TableKey[], entry: Entry): KeyMatch[] {
  must(entry.match_key.length === keys.length, `it should have ${keys.length} keys`);
  return entry.match_key.map((match, position): KeyMatch => {
    const key = keys[position];
    if (key?.kind !== match.match_type) throw invalid(`key ${position + 1} should be ${key?.kind}`);
    const whole = (text: string): bigint => parseBytes(text, Math.ceil(key.width / 8));
    const bits = (text: string): bigint => whole(text) & allOnes(key.width);
    switch (match.match_type) {
      case "exact":
        return { kind: "exact", value: bits(match.key) };
      case "ternary":
        return { kind: "ternary", value: bits(match.key) & whole(match.mask), mask: whole(match.mask) };
      case "lpm":
        must(match.prefix_length <= key.width, `a prefix is longer than its key's ${key.width} bits`);
        return { kind: "lpm", value: bits(match.key), prefixLength: match.prefix_length };
      default:
        must(whole(match.start) <= whole(match.end), "a range ends before it starts");
        return { kind: "range", low: bits(match.start), high: whole(match.end) };
    }
  });
}
