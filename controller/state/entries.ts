import { FleetError } from "../../base/fleet-error.ts";
import { same } from "../../base/same.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import { checkEntryCount, encodeEntries, packEntities } from "../../p4/entries/encode.ts";
import { contentOf, identityOf } from "../../p4/entries/identity.ts";
import { findObject } from "../../p4/p4info/lookup.ts";
import { digestOf } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { endsChunk, runsOf } from "./entry-runs.ts";
import type { Fleet } from "./fleet.ts";

/** A table with more entries than this has chunks of its own, which outlast edits. */
const MAX_SMALL_TABLE = 512;

/** Packed entities by their digest, in order. */
export type Entries = ReadonlyMap<string, Uint8Array>;

const encoded = new WeakMap<EntriesConfig, Map<string, Entries | FleetError>>();

/** A config encoded for a program, or why it does not fit it. Undefined if there is no such config. */
export function entriesFor(
  fleet: Fleet,
  program: string,
  namespace: string,
  name: string,
): Entries | FleetError | undefined {
  const config = fleet.get("NetworkFunctionConfig", name, namespace)?.spec;
  return config && encodedFor(fleet, program, config);
}

/** The same, for entries that need not be stored. */
export function encodedFor(fleet: Fleet, program: string, config: EntriesConfig): Entries | FleetError {
  const byProgram = encoded.get(config) ?? new Map<string, Entries | FleetError>();
  const entries = byProgram.get(program) ?? encode(fleet.programs.resolve(program).p4info, config);
  encoded.set(config, byProgram.set(program, entries));
  return entries;
}

function encode(p4info: P4Info, config: EntriesConfig): Entries | FleetError {
  const inRuns = orRefusal(() => encodeInRuns(p4info, config));
  // Encoding the whole config says just where it is wrong.
  return inRuns instanceof Map ? inRuns : orRefusal(() => packed(encodeEntries(p4info, config)));
}

function orRefusal<T>(work: () => T): T | FleetError {
  try {
    return work();
  } catch (error) {
    if (error instanceof FleetError) return error;
    throw error;
  }
}

/** What `encodeInRuns` last made of all but the large tables, for each program. */
const lastRests = new WeakMap<P4Info, { rest: EntriesConfig; used: Entity[]; entries: Entries }>();

/** Undefined if the config has no large table, or must be encoded as a whole. */
function encodeInRuns(p4info: P4Info, config: EntriesConfig): Entries | undefined {
  const tables = Object.entries(config.tables ?? {}).map(([name, { entries = [], defaultAction }]) => {
    const table = findObject(p4info.tables, name, "table");
    return { name, table, entries, defaultAction, isLarge: entries.length > MAX_SMALL_TABLE };
  });
  const large = tables.filter(({ isLarge }) => isLarge);
  if (large.length === 0 || new Set(tables.map(({ table }) => table)).size < tables.length) return undefined;
  const runs = large.flatMap(({ table, entries }) => {
    checkEntryCount(table, entries.length);
    return runsOf(p4info, table, entries);
  });

  const small = tables.map(({ name, entries, defaultAction, isLarge }) => [
    name,
    { entries: isLarge ? [] : entries, defaultAction },
  ]);
  const rest = { ...config, tables: Object.fromEntries(small) };
  const used = runs.flatMap((run) => run.used);
  const last = lastRests.get(p4info);
  const entries = last && same([last.rest, last.used], [rest, used]) ? last.entries : encodeRest(p4info, rest, used);
  if (!entries) return undefined;
  lastRests.set(p4info, { rest, used, entries });
  return new Map([...entries, ...runs.map((run) => [run.digest, run.packed] as const)]);
}

/** Undefined if two members or groups have drawn the same id. */
function encodeRest(p4info: P4Info, rest: EntriesConfig, used: readonly Entity[]): Entries | undefined {
  const entities = new Map<string, Entity>();
  for (const entity of [...used, ...encodeEntries(p4info, rest)]) {
    const identity = identityOf(entity);
    const other = entities.get(identity);
    if (other && contentOf(other) !== contentOf(entity)) return undefined;
    entities.set(identity, entity);
  }
  return packed([...entities.values()]);
}

const packed = (entities: readonly Entity[]): Entries =>
  new Map(
    chunks(entities)
      .map(packEntities)
      .map((bytes) => [digestOf(bytes), bytes]),
  );

function chunks(entities: readonly Entity[]): Entity[][] {
  const all: Entity[][] = [[]];
  for (const entity of entities) {
    all.at(-1)?.push(entity);
    if (endsChunk(identityOf(entity))) all.push([]);
  }
  return all.filter((chunk) => chunk.length > 0);
}
