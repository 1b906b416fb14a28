import { create } from "@bufbuild/protobuf";
import { hasDirect, isWritable } from "../../p4/entries/table-entry.ts";
import { idOf } from "../../p4/p4info/lookup.ts";
import { type CounterData, type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Refused } from "../p4runtime/failure.ts";
import type { EntityQuery, Session } from "../p4runtime/session.ts";
import { keyOf } from "./diff.ts";
import { defaultOf, entriesOf, profilesOf, readCanonical } from "./read-section.ts";
import { renumber, type Section } from "./section.ts";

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
  const entities = [
    await readEntries(session, section, tables),
    await session.read([...defaults, ...profilesOf(section)]),
    await readCells(session, section),
  ].flat();
  for (const { entity } of entities) {
    const data =
      entity.case === "counterEntry"
        ? entity.value.data
        : entity.case === "tableEntry"
          ? entity.value.counterData
          : undefined;
    if (data) data.byteCount = bytesLess(data, overheadBytes);
  }
  return entities.map((entity) => renumber(entity, section.toProgram));
}

export function bytesLess({ byteCount, packetCount }: CounterData, overheadBytes: number): bigint {
  const bytes = byteCount - packetCount * BigInt(overheadBytes);
  return bytes > 0n ? bytes : 0n;
}

async function readEntries(session: Session, section: Section, tables: Section["p4info"]["tables"]): Promise<Entity[]> {
  const read = (some: typeof tables): Promise<Entity[]> =>
    readCanonical(
      session,
      section,
      some.map((table) => entriesOf(section, table, { counted: true })),
    );
  const parts = [await read(tables.filter(isWritable))];
  // BMv2 cannot read some of the tables that a program fills itself, and one error ends a whole read.
  for (const table of tables.filter((each) => !isWritable(each) && each.matchFields.length > 0)) {
    parts.push(await read([table]).catch((error) => (error instanceof Refused ? [] : Promise.reject(error))));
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
