import { create } from "@bufbuild/protobuf";
import type { ResolvedTable } from "../../bmv2/json/program.ts";
import { type Call, type Entry, wordsIn } from "../../bmv2/switch/datapath/match-table.ts";
import type { TraceEvent } from "../../bmv2/switch/datapath/surroundings.ts";
import type { Engine } from "../../bmv2/switch/engine.ts";
import { encodeKey } from "../../bmv2/switch/p4runtime/table-key.ts";
import { formatMatch } from "../../p4/entries/field-match.ts";
import { aliasOf, nameOf, type P4Object } from "../../p4/p4info/lookup.ts";
import type { Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { FieldMatchSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { formatField } from "./headers.ts";
import type { Occupant } from "./stand-in.ts";
import type { Step, TableStep, Values } from "./steps.ts";

export type TableEvent = Extract<TraceEvent, { kind: "table" }>;

/** The values that a table has just looked up. */
export function keyOf(engine: Engine, table: ResolvedTable): bigint[] {
  const words = [...engine.state.table(table).key];
  return table.keys.map(
    (key) => key.mask & words.splice(0, wordsIn(key)).reduce((value, word) => (value << 32n) | BigInt(word >>> 0), 0n),
  );
}

/** The object of an NF's P4Info that has this name in the running pipeline. */
export function ownObject<T extends P4Object>(
  { prefix }: Occupant,
  objects: readonly T[],
  name: string,
): T | undefined {
  return objects.find((object) => prefix + nameOf(object) === name);
}

/** A table of an NF, or an action that it calls directly. Nothing for what the compiler or the linker has added. */
export function tableStep(engine: Engine, occupant: Occupant, { table, entry, call }: TableEvent): Step | undefined {
  const info = ownObject(occupant, occupant.p4info.tables, table.name);
  const action = call && actionOf(occupant, call);
  if (!info) return action && { kind: "action", name: action.name };
  const key = valuesOf(info.matchFields, keyOf(engine, table));
  return { kind: "table", table: aliasOf(info), key, entry: entry && entryOf(info, table, entry), action };
}

function valuesOf(fields: readonly { name: string; bitwidth: number }[], values: readonly bigint[]): Values {
  return Object.fromEntries(fields.map((field, at) => [field.name, formatField(values[at] ?? 0n, field)]));
}

function actionOf(occupant: Occupant, { action, args }: Call): TableStep["action"] {
  const info = ownObject(occupant, occupant.p4info.actions, action.name);
  return info && { name: aliasOf(info), parameters: valuesOf(info.params, args) };
}

function entryOf(info: Table, table: ResolvedTable, entry: Entry): TableStep["entry"] {
  const { match, priority } = encodeKey(info, entry);
  const pairs = info.matchFields.flatMap((field) => {
    const own = match.find(({ fieldId }) => fieldId === field.id);
    return own ? [[field.name, formatMatch(field, create(FieldMatchSchema, own))]] : [];
  });
  // Const entries go by their order, and have no priority that a user wrote.
  return { match: Object.fromEntries(pairs), priority: table.entries || priority === 0 ? undefined : priority };
}
