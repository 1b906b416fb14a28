import { create } from "@bufbuild/protobuf";
import { invalid } from "../../base/fleet-error.ts";
import { fabricProgram } from "../../p4/builtins.ts";
import { allOnes, fromBytes, toBytes } from "../../p4/bytes.ts";
import { FABRIC_SLOT } from "../../p4/fabric/constants.ts";
import { isAddedToFabric, linkedIds } from "../../p4/fabric/merge-p4info.ts";
import { byId, findMember, findObject, idOf } from "../../p4/p4info/lookup.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { type Entity, EntitySchema, type TableEntry } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Match } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { createSection } from "../tables/section.ts";

/* The fabric program's tables and actions by name, encoded under the ids of a linked pipeline. */

const program = fabricProgram();
const { p4info } = program;
const toSwitch = linkedIds(p4info, FABRIC_SLOT);

export const FABRIC_DIGEST = digestOf(packProgram(program));
export const FIRST_FABRIC_DIGEST = "sha256:43e8a9bfba5fe9958d00dd7834fa52a707d2079374cc7dcb33ca23754df1cd2e";
export const COUNTER_ID = toSwitch(idOf(findObject(p4info.counters, "tally", "counter")));
export const CAPTURE_METER_ID = toSwitch(idOf(findObject(p4info.meters, "capture_rates", "meter")));

/** A table for each of the captures that one port can have. */
export const FILTERS = ["first.filter", "second.filter", "third.filter"] as const;

/** From where a packet ends up back to where it comes in, so that nothing leads to an entry that is not there yet. */
const TABLES = [
  ...FILTERS,
  "taps",
  "detours",
  "groups",
  "ingress_sessions",
  "egress_sessions",
  "buckets",
  "rules",
  "exits",
  "arrivals",
  "ports",
  "entrances",
] as const;

const tables = new Map(TABLES.map((name) => [name, findObject(p4info.tables, name, "table")]));
const ranks = new Map([...tables.values()].map((table, at) => [toSwitch(idOf(table)), at]));
const RULES_RANK = TABLES.indexOf("rules");

function rankOf({ tableId, match }: TableEntry): number {
  const rank = ranks.get(tableId) ?? 0;
  const slot = match.find(({ fieldId }) => fieldId === 1)?.fieldMatchType;
  // The rules of Endpoints are where paths start, as entrances are.
  const startsPath =
    rank === RULES_RANK && slot?.case === "exact" && fromBytes(slot.value.value) === BigInt(FABRIC_SLOT);
  return startsPath ? TABLES.indexOf("entrances") : rank;
}

export const FABRIC_SECTION = createSection(p4info, toSwitch, { replicates: true, rankOf });

/** The fabric of release 551445d, which a switch runs until it can be relinked with no loss. It has no detours, entrances or captures. */
export const FIRST_FABRIC_SECTION = createSection(
  { ...p4info, tables: p4info.tables.filter((table) => !isAddedToFabric(table)), meters: [] },
  toSwitch,
  FABRIC_SECTION,
);

/** An action's name and its arguments, in the order of fabric.p4. An older fabric takes fewer. */
export type Call = readonly [name: string, ...args: number[]];

/** An entry whose exact fields, which come first, have the values of `key`. With no key, the default entry. */
export function fabricEntry(
  name: (typeof TABLES)[number],
  key: readonly number[] | undefined,
  [actionName, ...args]: Call,
  { priority = 0, match = [] }: { priority?: number; match?: readonly Match[] } = {},
): Entity {
  const table = tables.get(name);
  if (!table) throw new Error(`the fabric has no table ${name}`);
  const offered = table.actionRefs.flatMap(({ id }) => byId(p4info.actions, id) ?? []);
  const action = findObject(offered, actionName, `action of ${name}`);
  const params = args.map((arg, at) => ({ paramId: action.params[at]?.id, value: toBytes(BigInt(arg)) }));
  const exact = (key ?? []).map((value, at) => ({
    fieldId: table.matchFields[at]?.id,
    fieldMatchType: { case: "exact" as const, value: { value: toBytes(BigInt(value)) } },
  }));
  const ternary = match.flatMap((each) => {
    const field = findMember(table.matchFields, each.field, `field of the fabric's ${name}`);
    const mask = fromBytes(each.mask) & allOnes(field.bitwidth);
    if (fromBytes(each.value) > allOnes(field.bitwidth)) throw invalid(`a rule's ${field.name} is too wide`);
    const value = { value: toBytes(fromBytes(each.value) & mask), mask: toBytes(mask) };
    return mask === 0n ? [] : [{ fieldId: field.id, fieldMatchType: { case: "ternary" as const, value } }];
  });
  const value = {
    tableId: toSwitch(idOf(table)),
    isDefaultAction: key === undefined,
    match: [...exact, ...ternary],
    priority,
    action: { type: { case: "action" as const, value: { actionId: toSwitch(idOf(action)), params } } },
  };
  return create(EntitySchema, { entity: { case: "tableEntry", value } });
}
