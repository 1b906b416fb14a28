import { create } from "@bufbuild/protobuf";
import { type Dialect, isUnmetered, restoreOptional } from "../../drivers/dialect.ts";
import { allOnes, fromBytes, toPaddedBytes } from "../../p4/bytes.ts";
import { replicationOf } from "../../p4/entries/identity.ts";
import { hasDirect, hasWritableDefault, isWritable } from "../../p4/entries/table-entry.ts";
import { idOf } from "../../p4/p4info/lookup.ts";
import type { Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  type CounterData,
  type Entity,
  EntitySchema,
  type FieldMatch,
  type MeterConfig,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Refused } from "../p4runtime/channel.ts";
import type { EntityQuery, Session } from "../p4runtime/session.ts";
import { keyOf } from "./diff.ts";
import type { Gap } from "./gaps.ts";
import { renumber, type Section } from "./section.ts";

/** What a switch has read, and what it could not. */
interface Reading {
  readonly entities: Entity[];
  readonly gaps: Gap[];
  /** Whether the switch has answered any query. */
  readonly isAnswered: boolean;
}

const joined = (...readings: Reading[]): Reading => ({
  entities: readings.flatMap(({ entities }) => entities),
  gaps: readings.flatMap(({ gaps }) => gaps),
  isAnswered: readings.some(({ isAnswered }) => isAnswered),
});

/** One error ends a whole read, so after one each query is asked alone, and those that fail are left out. */
async function readAround(session: Session, section: Section, queries: EntityQuery[]): Promise<Reading> {
  try {
    return { entities: await readCanonical(session, section, queries), gaps: [], isAnswered: queries.length > 0 };
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (queries.length === 1) {
      const gaps = queries.map((query) => ({ query: create(EntitySchema, query), reason: error.reason }));
      return { entities: [], gaps, isAnswered: false };
    }
  }
  const readings: Reading[] = [];
  for (const query of queries) readings.push(await readAround(session, section, [query]));
  return joined(...readings);
}

/** Reads one of the two parts of a section that have a shadow table. */
export interface Reader {
  /** What the driver says that the switch cannot read. It is never asked for. */
  readonly knownGaps: readonly Gap[];
  read(session: Session): Promise<Reading>;
}

const asGaps = (queries: EntityQuery[]): Gap[] => queries.map((query) => ({ query: create(EntitySchema, query) }));

/** Everything in a section that a client can set, under the switch's ids. Meters that are not set are left out. */
export function settableReader(section: Section, dialect: Dialect): Reader {
  const { p4info, toSwitch } = section;
  const meters = p4info.meters.map(
    (meter): EntityQuery => ({ entity: { case: "meterEntry", value: { meterId: toSwitch(idOf(meter)) } } }),
  );
  const readsMeters = !dialect.cannotRead?.includes("meterEntry");
  const queries: EntityQuery[] = [
    ...p4info.tables.filter(isWritable).map((table) => entriesOf(section, table)),
    ...p4info.tables.filter(hasWritableDefault).map((table) => defaultOf(section, table)),
    ...(readsMeters ? meters : []),
    ...(section.replicates ? REPLICATION : []),
  ];
  return {
    knownGaps: readsMeters ? [] : asGaps(meters),
    async read(session) {
      const reading = await readAround(session, section, queries);
      for (const { entity } of reading.entities)
        if (entity.case === "tableEntry" && isUnmetered(dialect, entity.value.meterConfig))
          entity.value.meterConfig = undefined;
      const entities = reading.entities.filter((entity) => isSetByClient(entity, dialect));
      return joined({ ...reading, entities }, await readProfiles(session, section, entities));
    },
  };
}

function isSetByClient({ entity }: Entity, { firstOwnGroupId = Infinity }: Dialect): boolean {
  if (entity.case === "meterEntry") return entity.value.config !== undefined;
  return entity.case !== "packetReplicationEngineEntry" || replicationOf(entity.value).id < firstOwnGroupId;
}

/** BMv2 reads digests' configs one at a time, and refuses for one that is not set. */
export function digestReader({ p4info, toSwitch }: Section, dialect: Dialect): Reader {
  const queries = p4info.digests.map(
    (digest): EntityQuery => ({ entity: { case: "digestEntry", value: { digestId: toSwitch(idOf(digest)) } } }),
  );
  const isReadable = !dialect.cannotRead?.includes("digestEntry");
  return {
    knownGaps: isReadable ? [] : asGaps(queries),
    async read(session) {
      const entities: Entity[] = [];
      for (const query of isReadable ? queries : [])
        entities.push(...(await session.read([query]).catch(noneIfRefused)));
      return { entities, gaps: [], isAnswered: entities.length > 0 };
    },
  };
}

/** The default entries of the tables whose P4Info does not name one, as that of an older compiler does not. */
export async function readUnnamedDefaults(session: Session, section: Section): Promise<Entity[]> {
  const tables = section.p4info.tables.filter((table) => hasWritableDefault(table) && !table.initialDefaultAction);
  return (
    await readAround(
      session,
      section,
      tables.map((table) => defaultOf(section, table)),
    )
  ).entities;
}

export const noneIfRefused = (error: unknown): never[] | Promise<never> =>
  error instanceof Refused ? [] : Promise.reject(error);

export const REPLICATION: EntityQuery[] = [
  { entity: { case: "packetReplicationEngineEntry", value: { type: { case: "multicastGroupEntry", value: {} } } } },
  { entity: { case: "packetReplicationEngineEntry", value: { type: { case: "cloneSessionEntry", value: {} } } } },
];

function entriesOf({ p4info, toSwitch }: Section, table: Table, { counted = false } = {}): EntityQuery {
  const meterConfig = hasDirect(p4info.directMeters, table) ? {} : undefined;
  const counterData = counted && hasDirect(p4info.directCounters, table) ? {} : undefined;
  return { entity: { case: "tableEntry", value: { tableId: toSwitch(idOf(table)), meterConfig, counterData } } };
}

function defaultOf({ toSwitch }: Section, table: Table): EntityQuery {
  return { entity: { case: "tableEntry", value: { tableId: toSwitch(idOf(table)), isDefaultAction: true } } };
}

/** BMv2 refuses to read the members of a profile that has one-shot sets, which show in its tables' `entries`. */
function readProfiles(session: Session, section: Section, entries: readonly Entity[]): Promise<Reading> {
  const { p4info, toSwitch } = section;
  const oneShot = new Set<number>();
  for (const { entity } of entries) {
    if (entity.case === "tableEntry" && entity.value.action?.type.case === "actionProfileActionSet")
      oneShot.add(entity.value.tableId);
  }
  const manual = p4info.actionProfiles.filter(({ tableIds }) => !tableIds.some((id) => oneShot.has(toSwitch(id))));
  const queries = manual.flatMap((profile): EntityQuery[] => {
    const value = { actionProfileId: toSwitch(idOf(profile)) };
    const members: EntityQuery = { entity: { case: "actionProfileMember", value } };
    return profile.withSelector ? [members, { entity: { case: "actionProfileGroup", value } }] : [members];
  });
  return readAround(session, section, queries);
}

/** Reads, and gives entries the keys with which they were written and can be deleted. */
export async function readCanonical(session: Session, section: Section, queries: EntityQuery[]): Promise<Entity[]> {
  const tables = new Map(section.p4info.tables.map((table) => [section.toSwitch(idOf(table)), table]));
  const entities = await session.read(queries);
  for (const { entity } of entities) {
    if (entity.case === "meterEntry") mendBursts(entity.value.config);
    if (entity.case !== "tableEntry") continue;
    mendBursts(entity.value.meterConfig);
    const table = tables.get(entity.value.tableId);
    for (const match of entity.value.match) restoreOptional(match, table);
    entity.value.match = entity.value.match.filter((match) => keepRange(match, table));
  }
  return entities;
}

/** BMv2 reads the largest burst back as -1. */
function mendBursts(config: MeterConfig | undefined): void {
  if (config?.cburst === -1n) config.cburst = allOnes(32);
  if (config?.pburst === -1n) config.pburst = allOnes(32);
}

/** BMv2 spells out an omitted range on a width that is not whole bytes, and refuses unpadded bounds that it gave itself. */
export function keepRange({ fieldId, fieldMatchType: match }: FieldMatch, table: Table | undefined): boolean {
  if (match.case !== "range") return true;
  const bitwidth = table?.matchFields.find(({ id }) => id === fieldId)?.bitwidth ?? 0;
  const [low, high] = [fromBytes(match.value.low), fromBytes(match.value.high)];
  match.value.low = toPaddedBytes(low, bitwidth);
  match.value.high = toPaddedBytes(high, bitwidth);
  return low > 0n || high < allOnes(bitwidth);
}

export const hasCounted = (data: CounterData | undefined): boolean => Boolean(data?.packetCount || data?.byteCount);

/** Is told what a reading had to leave out. */
export type GapListener = (gaps: readonly Gap[]) => void;

function entitiesOf({ entities, gaps }: Reading, onGaps: GapListener | undefined): Entity[] {
  if (gaps.length > 0) onGaps?.(gaps);
  return entities;
}

/** A section's counters that are not zero, as entities that would set them so again. */
export async function readCounters(session: Session, section: Section, onGaps?: GapListener): Promise<Entity[]> {
  const { tables, directCounters } = section.p4info;
  const counted = tables.filter((table) => hasDirect(directCounters, table));
  const entries = await readEntries(session, section, counted);
  const direct = entries.entities.flatMap(({ entity }) => {
    if (entity.case !== "tableEntry" || !hasCounted(entity.value.counterData)) return [];
    const value = { tableEntry: keyOf(entity.value), data: entity.value.counterData };
    return [create(EntitySchema, { entity: { case: "directCounterEntry", value } })];
  });
  return entitiesOf(joined({ ...entries, entities: direct }, await readCells(session, section)), onGaps);
}

/** A section as a user sees it, under the program's own ids. `overheadBytes` comes off the count of every packet. */
export async function readLive(
  session: Session,
  section: Section,
  overheadBytes: number,
  onGaps?: GapListener,
): Promise<Entity[]> {
  const { tables } = section.p4info;
  const defaults = tables.filter((table) => table.implementationId === 0).map((table) => defaultOf(section, table));
  const entries = await readEntries(session, section, tables);
  const all = joined(
    entries,
    await readAround(session, section, defaults),
    await readProfiles(session, section, entries.entities),
    await readCells(session, section),
  );
  return entitiesOf(all, onGaps).map((entity) => renumber(withOverhead(entity, -overheadBytes), section.toProgram));
}

export function counterIn({ entity }: Entity): CounterData | undefined {
  if (entity.case === "counterEntry" || entity.case === "directCounterEntry") return entity.value.data;
  return entity.case === "tableEntry" ? entity.value.counterData : undefined;
}

/** Adds `bytes` for each packet to the counter that an entity has, in place. */
export function withOverhead(subject: Entity, bytes: number): Entity {
  const data = counterIn(subject);
  if (data) data.byteCount = BigInt.asIntN(64, bytesLess(data, -bytes));
  return subject;
}

export function bytesLess({ byteCount, packetCount }: CounterData, overheadBytes: number): bigint {
  const bytes = byteCount - packetCount * BigInt(overheadBytes);
  return bytes > 0n ? bytes : 0n;
}

async function readEntries(session: Session, section: Section, tables: Table[]): Promise<Reading> {
  const read = (some: Table[]): Promise<Reading> =>
    readAround(
      session,
      section,
      some.map((table) => entriesOf(section, table, { counted: true })),
    );
  const writable = await read(tables.filter(isWritable));
  const fixed = await read(tables.filter((each) => !isWritable(each) && each.matchFields.length > 0));
  // That BMv2 cannot read some of the tables that a program fills itself is no news.
  return joined(writable, { ...fixed, gaps: [] });
}

async function readCells(session: Session, section: Section): Promise<Reading> {
  const { p4info, toSwitch } = section;
  const queries = p4info.counters.map(
    (counter): EntityQuery => ({ entity: { case: "counterEntry", value: { counterId: toSwitch(idOf(counter)) } } }),
  );
  const cells = await readAround(session, section, queries);
  return { ...cells, entities: cells.entities.filter((cell) => hasCounted(counterIn(cell))) };
}
