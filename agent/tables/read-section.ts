import { create } from "@bufbuild/protobuf";
import { allOnes, fromBytes, toPaddedBytes } from "../../p4/bytes.ts";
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
import { renumber, type Section } from "./section.ts";

/** Everything in a section that a client can set, under the switch's ids. Meters that are not set are left out. */
export async function readSettable(session: Session, section: Section): Promise<Entity[]> {
  const { p4info, toSwitch } = section;
  const queries: EntityQuery[] = [
    ...p4info.tables.filter(isWritable).map((table) => entriesOf(section, table)),
    ...p4info.tables.filter(hasWritableDefault).map((table) => defaultOf(section, table)),
    ...p4info.meters.map(
      (meter): EntityQuery => ({ entity: { case: "meterEntry", value: { meterId: toSwitch(idOf(meter)) } } }),
    ),
    ...(section.replicates ? REPLICATION : []),
  ];
  const entities = await readCanonical(session, section, queries);
  const set = entities.filter(({ entity }) => entity.case !== "meterEntry" || entity.value.config);
  return set.concat(await readProfiles(session, section, entities));
}

/** BMv2 reads digests' configs one at a time, and refuses for one that is not set. */
export async function readDigests(session: Session, { p4info, toSwitch }: Section): Promise<Entity[]> {
  const configs: Entity[] = [];
  for (const digest of p4info.digests) {
    const query: EntityQuery = { entity: { case: "digestEntry", value: { digestId: toSwitch(idOf(digest)) } } };
    configs.push(...(await session.read([query]).catch(noneIfRefused)));
  }
  return configs;
}

export const noneIfRefused = (error: unknown): Entity[] | Promise<never> =>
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
function readProfiles(session: Session, { p4info, toSwitch }: Section, entries: readonly Entity[]): Promise<Entity[]> {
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
  return session.read(queries);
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

/** A section's counters that are not zero, as entities that would set them so again. */
export async function readCounters(session: Session, section: Section): Promise<Entity[]> {
  const { tables, directCounters } = section.p4info;
  const counted = tables.filter((table) => hasDirect(directCounters, table));
  const entries = await readEntries(session, section, counted);
  const direct = entries.flatMap(({ entity }) => {
    if (entity.case !== "tableEntry" || !hasCounted(entity.value.counterData)) return [];
    const value = { tableEntry: keyOf(entity.value), data: entity.value.counterData };
    return [create(EntitySchema, { entity: { case: "directCounterEntry", value } })];
  });
  return direct.concat(await readCells(session, section));
}

/** A section as a user sees it, under the program's own ids. `overheadBytes` comes off the count of every packet. */
export async function readLive(session: Session, section: Section, overheadBytes: number): Promise<Entity[]> {
  const { tables } = section.p4info;
  const defaults = tables.filter((table) => table.implementationId === 0).map((table) => defaultOf(section, table));
  const entries = await readEntries(session, section, tables);
  const entities = [
    entries,
    await session.read(defaults),
    await readProfiles(session, section, entries),
    await readCells(session, section),
  ].flat();
  return entities.map((entity) => renumber(withOverhead(entity, -overheadBytes), section.toProgram));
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

async function readEntries(session: Session, section: Section, tables: Table[]): Promise<Entity[]> {
  const read = (some: Table[]): Promise<Entity[]> =>
    readCanonical(
      session,
      section,
      some.map((table) => entriesOf(section, table, { counted: true })),
    );
  const parts = [await read(tables.filter(isWritable))];
  // BMv2 cannot read some of the tables that a program fills itself, and one error ends a whole read.
  for (const table of tables.filter((each) => !isWritable(each) && each.matchFields.length > 0)) {
    parts.push(await read([table]).catch(noneIfRefused));
  }
  return parts.flat();
}

async function readCells(session: Session, { p4info, toSwitch }: Section): Promise<Entity[]> {
  const cells = await session.read(
    p4info.counters.map(
      (counter): EntityQuery => ({ entity: { case: "counterEntry", value: { counterId: toSwitch(idOf(counter)) } } }),
    ),
  );
  return cells.filter(({ entity }) => entity.case === "counterEntry" && hasCounted(entity.value.data));
}
