import { create } from "@bufbuild/protobuf";
import { addedId } from "../../bmv2/link/channel/shares.ts";
import type { Answer } from "../../metrics/counters.ts";
import { FABRIC_SLOT, LOSSES, type Loss, lossCell, SHIM_BYTES, SPARE_CELL } from "../../p4/fabric/constants.ts";
import { type P4Info, P4Ids_Prefix as Prefix } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type CounterData, CounterDataSchema, type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident, Rule } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import { bytesLess, hasCounted } from "../tables/read-section.ts";
import { type Allocation, idIn } from "./numbering.ts";
import { cellsInUse, forwardingCells, ruleCells } from "./rule-cells.ts";
import { COUNTER_ID } from "./vocabulary.ts";

const ZERO = create(CounterDataSchema);

const lossesIn = (slot: number): Loss[] => LOSSES.filter((loss) => lossCell(slot, loss) !== SPARE_CELL);

/** Counts by cell. One that is missing is zero. */
export type CellCounts = ReadonlyMap<number, CounterData>;

export function cellEntity(cell: number, data?: CounterData): Entity {
  const value = { counterId: COUNTER_ID, index: { index: BigInt(cell) }, data };
  return create(EntitySchema, { entity: { case: "counterEntry", value } });
}

/** Entities that zero the cells which `next` gives to new rules and legs. */
export function freshCells(previous: Allocation, next: Allocation): Entity[] {
  const used = new Set(cellsInUse(previous));
  return cellsInUse(next).flatMap((cell) => (used.has(cell) ? [] : cellEntity(cell, ZERO)));
}

/** Reads the cells of every rule, the losses of the fabric and of `residents`, and `more`. Reading every cell would take far longer. */
export function readFabricCounters(
  session: Session,
  pairs: Allocation,
  residents: { slot: number }[],
  more: readonly number[] = [],
): Promise<CellCounts> {
  const losses = [{ slot: FABRIC_SLOT }, ...residents].flatMap(({ slot }) =>
    lossesIn(slot).map((loss) => lossCell(slot, loss)),
  );
  return readCells(session, [...losses, ...cellsInUse(pairs), ...more]);
}

export async function readCells(session: Session, cells: readonly number[]): Promise<CellCounts> {
  const counts = new Map<number, CounterData>();
  for (const { entity } of await session.read(cells.map((cell) => cellEntity(cell)))) {
    if (entity.case !== "counterEntry" || !entity.value.data || !hasCounted(entity.value.data)) continue;
    counts.set(Number(entity.value.index?.index ?? 0), entity.value.data);
  }
  return counts;
}

/** What some of one rule's cells have counted together. `slot` is the one that the rule starts in. */
export function sumOf(counts: CellCounts, cells: readonly number[], slot: number): { packets: bigint; bytes: bigint } {
  // A frame from an Endpoint is counted before it gets its shim.
  const overheadBytes = slot === FABRIC_SLOT ? 0 : SHIM_BYTES;
  const counted = cells.flatMap((cell) => counts.get(cell) ?? []);
  return {
    packets: counted.reduce((sum, data) => sum + data.packetCount, 0n),
    bytes: counted.reduce((sum, data) => sum + bytesLess(data, overheadBytes), 0n),
  };
}

export function ruleCounters(counts: CellCounts, pairs: Allocation, rules: Rule[]): Answer["rules"] {
  const counted = new Map(
    rules.filter(({ uid }) => idIn(pairs, uid) !== undefined).map(({ uid, slot }) => [uid, slot]),
  );
  return [...counted].map(([uid, slot]) => {
    const dropped = sumOf(counts, [ruleCells(pairs, uid).dropped], slot);
    const forwarded = sumOf(counts, forwardingCells(pairs, uid), slot);
    return { uid, ...forwarded, droppedPackets: dropped.packets, droppedBytes: dropped.bytes };
  });
}

export function lossesOf(counts: CellCounts, residents: Resident[]): Answer["losses"] {
  return [{ uid: "", slot: FABRIC_SLOT }, ...residents].map(({ uid, slot }) => ({
    uid,
    packets: Object.fromEntries(
      lossesIn(slot).map((loss) => [loss, counts.get(lossCell(slot, loss))?.packetCount ?? 0n]),
    ),
  }));
}

/** The losses of a program that runs alone, once it has any. They are in a counter that its wrapping adds, laid out as slot 0's. */
export async function readAloneLosses(session: Session, uid: string, p4info: P4Info): Promise<Answer["losses"]> {
  const value = { counterId: addedId(Prefix.COUNTER, p4info) };
  const counts = (await session.read([{ entity: { case: "counterEntry", value } }])).flatMap(({ entity }) => {
    const { index, data } = entity.case === "counterEntry" ? entity.value : {};
    const loss = lossesIn(FABRIC_SLOT)[Number(index?.index ?? 0)];
    return loss && data?.packetCount ? [[loss, data.packetCount] as const] : [];
  });
  return counts.length > 0 ? [{ uid, packets: Object.fromEntries(counts) }] : [];
}
