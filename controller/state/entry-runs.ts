import { crc32 } from "node:zlib";
import { invalid } from "../../base/fleet-error.ts";
import type { EntryConfig } from "../../p4/entries/config.ts";
import { encodeEntry, packEntities } from "../../p4/entries/encode.ts";
import { contentOf, identityOf } from "../../p4/entries/identity.ts";
import { digestOf } from "../../p4/program.ts";
import type { P4Info, Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/*
 * A large table is encoded in runs of entries. An edited config shares its unchanged entries with the version before,
 * as the very same objects, so a run is found again by its first entry and only the edited ones are encoded.
 */

const MEAN_CHUNK_ENTITIES = 256;
/** Chance makes some runs many times the mean, and an edit costs as much as its run is long. */
const MAX_RUN_ENTRIES = 512;

/** The entities themselves decide where a chunk ends, so an edit changes one chunk and agents fetch only that. */
export const endsChunk = (identity: string): boolean => crc32(identity) % MEAN_CHUNK_ENTITIES === 0;

export interface Run {
  readonly entries: readonly EntryConfig[];
  readonly byIdentity: ReadonlyMap<string, EntryConfig>;
  /** False if it ends only because the table does. */
  readonly isClosed: boolean;
  /** The members and groups that its entries use. They are not in `packed`, since other runs may use them too. */
  readonly used: readonly Entity[];
  readonly packed: Uint8Array;
  readonly digest: string;
  /** Runs with the same number above 0 have been checked together, and have no key in common. */
  check: number;
}

const known = new WeakMap<Table, WeakMap<EntryConfig, Run>>();
let lastCheck = 0;

/** Encodes a table's entries. An error does not say which entry is at fault. */
export function runsOf(p4info: P4Info, table: Table, entries: readonly EntryConfig[]): Run[] {
  const runs = [...eachRun(p4info, table, entries)];
  refuseRepeats(runs);
  return runs;
}

/** A table's runs, each encoded as it is asked for. They have not been checked against each other. */
export function* eachRun(p4info: P4Info, table: Table, entries: readonly EntryConfig[]): Generator<Run> {
  const byFirstEntry = known.get(table) ?? new WeakMap<EntryConfig, Run>();
  known.set(table, byFirstEntry);
  for (let at = 0, first = entries[0]; first; first = entries[at]) {
    const old = byFirstEntry.get(first);
    const isIntact =
      old?.entries.every((entry, offset) => entry === entries[at + offset]) &&
      (old.isClosed || at + old.entries.length === entries.length);
    const run = old && isIntact ? old : encodeRun(p4info, table, entries, at);
    byFirstEntry.set(first, run);
    yield run;
    at += run.entries.length;
  }
}

function encodeRun(p4info: P4Info, table: Table, all: readonly EntryConfig[], start: number): Run {
  const byIdentity = new Map<string, EntryConfig>();
  const [entities, used]: [Entity[], Entity[]] = [[], []];
  let isClosed = false;
  for (let at = start, entry = all[at]; entry && !isClosed; entry = all[++at]) {
    const encoded = encodeEntry(p4info, table, entry);
    if (byIdentity.has(encoded.identity)) throw repeated();
    byIdentity.set(encoded.identity, entry);
    entities.push(encoded.entity);
    used.push(...encoded.used);
    isClosed = endsChunk(encoded.identity) || entities.length === MAX_RUN_ENTRIES;
  }
  const packed = packEntities(entities);
  const distinct = [...new Map(used.map((each) => [`${identityOf(each)} ${contentOf(each)}`, each])).values()];
  return {
    entries: [...byIdentity.values()],
    byIdentity,
    isClosed,
    used: distinct,
    packed,
    digest: digestOf(packed),
    check: 0,
  };
}

function refuseRepeats(runs: readonly Run[]): void {
  if (new Set(runs).size < runs.length) throw repeated();
  const latest = runs.reduce((max, { check }) => Math.max(max, check), 1);
  const unchecked = new Set<string>();
  for (const { byIdentity } of runs.filter(({ check }) => check !== latest)) {
    for (const identity of byIdentity.keys()) if (unchecked.size === unchecked.add(identity).size) throw repeated();
  }
  if (unchecked.size === 0) return;
  for (const { byIdentity } of runs.filter(({ check }) => check === latest)) {
    const [fewer, more] = unchecked.size < byIdentity.size ? [unchecked, byIdentity] : [byIdentity, unchecked];
    for (const identity of fewer.keys()) if (more.has(identity)) throw repeated();
  }
  lastCheck++;
  for (const run of runs) run.check = lastCheck;
}

const repeated = (): Error => invalid("two entries have the same key; keep one");
