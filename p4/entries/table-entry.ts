import { create } from "@bufbuild/protobuf";
import { FleetError, invalid, within } from "../../base/fleet-error.ts";
import type { MatchField, P4Info, Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  type FieldMatch,
  type MeterConfig,
  MeterConfigSchema,
  type TableEntry,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { aliasOf, byId, findMember, idOf } from "../p4info/lookup.ts";
import { decodeAction } from "./action.ts";
import type { EntryConfig, Rates } from "./config.ts";
import { encodeMatch, formatMatch, matchKindOf } from "./field-match.ts";
import { shortMatch } from "./iml.ts";

/** Whether a control plane may write a table's entries. BMv2 freezes a table that the program fills. */
export const isWritable = (table: Table): boolean =>
  !table.isConstTable && !table.hasInitialEntries && table.matchFields.length > 0;

export const hasWritableDefault = (table: Table): boolean =>
  table.constDefaultActionId === 0 && table.implementationId === 0;

/** Encodes what identifies an entry in its table. */
export function encodeKey(table: Table, entry: EntryConfig): { match: FieldMatch[]; priority: number } {
  const unranked = priorityFault(table, entry);
  try {
    const match = encodeFields(table, entry);
    if (!unranked) return { match, priority: entry.priority ?? 0 };
  } catch (error) {
    // A bad match and a missing priority often come together, so one message explains both.
    if (unranked && error instanceof FleetError) throw invalid(`${error.message}. Also, ${unranked}`, error.path);
    throw error;
  }
  throw invalid(unranked, entry.priority === undefined ? [] : ["priority"]);
}

function priorityFault(table: Table, { priority }: EntryConfig): string | undefined {
  const ranked = table.matchFields.filter((field) => !["exact", "lpm"].includes(matchKindOf(field)));
  const field = ranked.find((each) => matchKindOf(each) === "ternary") ?? ranked[0];
  if (field && !priority) {
    return `table ${aliasOf(table)} needs a priority, because ${field.name} is ${matchKindOf(field)}; give 1 or more, and the highest wins`;
  }
  return !field && priority
    ? `table ${aliasOf(table)} has only exact and lpm fields, so it takes no priority; remove it`
    : undefined;
}

function encodeFields(table: Table, { match = {}, matchFields = [] }: EntryConfig): FieldMatch[] {
  const given = new Map<MatchField, FieldMatch | undefined>();
  const give = (name: string, written: (field: MatchField) => Parameters<typeof encodeMatch>[1]): void => {
    const field = findMember(table.matchFields, name, `match field of ${aliasOf(table)}`);
    if (given.has(field)) throw invalid(`${field.name} is matched twice; keep one`);
    given.set(field, encodeMatch(field, written(field)));
  };
  for (const [name, written] of Object.entries(match)) within(["match", name], () => give(name, () => written));
  for (const [at, long] of matchFields.entries()) {
    within(["matchFields", at], () => give(long.name, (field) => shortMatch(long, matchKindOf(field))));
  }
  return table.matchFields.flatMap((field) => {
    if (!given.has(field) && matchKindOf(field) === "exact") {
      throw invalid(`table ${aliasOf(table)} matches ${field.name} exactly, so every entry needs a value for it`);
    }
    return given.get(field) ?? [];
  });
}

export function encodeRates({ cir, cburst, pir = cir, pburst = cburst }: Rates): MeterConfig {
  if (pir < cir) throw invalid(`the peak rate ${pir} is below the committed rate ${cir}; raise pir or lower cir`);
  return create(MeterConfigSchema, {
    cir: BigInt(cir),
    cburst: BigInt(cburst),
    pir: BigInt(pir),
    pburst: BigInt(pburst),
  });
}

export interface NamedEntry {
  table: string;
  /** Absent for the default entry. */
  match?: Record<string, string>;
  priority?: number;
  action?: ReturnType<typeof decodeAction>;
}

/** An entry under the program's own names. An action that it takes from a profile is left out. */
export function decodeEntry(p4info: P4Info, entry: TableEntry): NamedEntry {
  const table = byId(p4info.tables, entry.tableId);
  const match = entry.match.flatMap((each) => {
    const field = table?.matchFields.find(({ id }) => id === each.fieldId);
    return field ? [[field.name, formatMatch(field, each)]] : [];
  });
  return {
    table: table ? aliasOf(table) : `table ${entry.tableId}`,
    ...(entry.isDefaultAction ? {} : { match: Object.fromEntries(match) }),
    ...(entry.priority ? { priority: entry.priority } : {}),
    ...(entry.action?.type.case === "action" ? { action: decodeAction(p4info, entry.action.type.value) } : {}),
  };
}

export function hasDirect(resources: readonly { directTableId: number }[], table: Table): boolean {
  return resources.some(({ directTableId }) => directTableId === idOf(table));
}
