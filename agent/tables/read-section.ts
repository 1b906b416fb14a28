import { allOnes, fromBytes, toPaddedBytes } from "../../p4/bytes.ts";
import { hasDirect, hasWritableDefault, isWritable } from "../../p4/entries/table-entry.ts";
import { idOf } from "../../p4/p4info/lookup.ts";
import type { Table } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Entity, FieldMatch } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { EntityQuery, Session } from "../p4runtime/session.ts";
import type { Section } from "./section.ts";

/** Everything in a section that a client can set, under the switch's ids. Meters that are not set are left out. */
export async function readSettable(session: Session, section: Section): Promise<Entity[]> {
  const { p4info, toSwitch } = section;
  const queries: EntityQuery[] = [
    ...p4info.tables.filter(isWritable).map((table) => entriesOf(section, table)),
    ...p4info.tables.filter(hasWritableDefault).map((table) => defaultOf(section, table)),
    ...profilesOf(section),
    ...p4info.meters.map(
      (meter): EntityQuery => ({ entity: { case: "meterEntry", value: { meterId: toSwitch(idOf(meter)) } } }),
    ),
    ...(section.replicates ? REPLICATION : []),
  ];
  const entities = await readCanonical(session, section, queries);
  return entities.filter(({ entity }) => entity.case !== "meterEntry" || entity.value.config);
}

export const REPLICATION: EntityQuery[] = [
  { entity: { case: "packetReplicationEngineEntry", value: { type: { case: "multicastGroupEntry", value: {} } } } },
  { entity: { case: "packetReplicationEngineEntry", value: { type: { case: "cloneSessionEntry", value: {} } } } },
];

export function entriesOf({ p4info, toSwitch }: Section, table: Table, { counted = false } = {}): EntityQuery {
  const meterConfig = hasDirect(p4info.directMeters, table) ? {} : undefined;
  const counterData = counted && hasDirect(p4info.directCounters, table) ? {} : undefined;
  return { entity: { case: "tableEntry", value: { tableId: toSwitch(idOf(table)), meterConfig, counterData } } };
}

export function defaultOf({ toSwitch }: Section, table: Table): EntityQuery {
  return { entity: { case: "tableEntry", value: { tableId: toSwitch(idOf(table)), isDefaultAction: true } } };
}

export function profilesOf({ p4info, toSwitch }: Section): EntityQuery[] {
  return p4info.actionProfiles.flatMap((profile): EntityQuery[] => {
    const value = { actionProfileId: toSwitch(idOf(profile)) };
    const members: EntityQuery = { entity: { case: "actionProfileMember", value } };
    return profile.withSelector ? [members, { entity: { case: "actionProfileGroup", value } }] : [members];
  });
}

/** Reads, and gives entries the keys with which they were written and can be deleted. */
export async function readCanonical(session: Session, section: Section, queries: EntityQuery[]): Promise<Entity[]> {
  const tables = new Map(section.p4info.tables.map((table) => [section.toSwitch(idOf(table)), table]));
  const entities = await session.read(queries);
  for (const { entity } of entities) {
    if (entity.case !== "tableEntry") continue;
    const table = tables.get(entity.value.tableId);
    entity.value.match = entity.value.match.filter((match) => keepRange(match, table));
  }
  return entities;
}

/** BMv2 spells out an omitted range on a width that is not whole bytes, and refuses unpadded bounds that it gave itself. */
function keepRange({ fieldId, fieldMatchType: match }: FieldMatch, table: Table | undefined): boolean {
  if (match.case !== "range") return true;
  const bitwidth = table?.matchFields.find(({ id }) => id === fieldId)?.bitwidth ?? 0;
  const [low, high] = [fromBytes(match.value.low), fromBytes(match.value.high)];
  match.value.low = toPaddedBytes(low, bitwidth);
  match.value.high = toPaddedBytes(high, bitwidth);
  return low > 0n || high < allOnes(bitwidth);
}
