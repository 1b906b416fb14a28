import { status } from "@grpc/grpc-js";
import {
  Update_Type as Change,
  type CounterEntry,
  type Index,
  type MeterConfig,
  type MeterEntry,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Meter } from "../datapath/meter.ts";
import type { Counters } from "../datapath/state.ts";
import { demand, type EntityInit } from "./protocol.ts";

/* The cells of indexed counters and meters. */

export interface CounterCells extends Counters {
  id: number;
}

export interface MeterCells {
  id: number;
  size: number;
  meters: Map<number, Meter>;
}

const MAX_BURST = 0xffffffffn;

export function writeCounter({ packets, bytes }: CounterCells, change: Change, { index, data }: CounterEntry): void {
  const cell = writtenCell(change, index, packets.length);
  packets[cell] = Number(data?.packetCount ?? 0);
  bytes[cell] = Number(data?.byteCount ?? 0);
}

export function readCounter({ id, packets, bytes }: CounterCells, index: Index | undefined): EntityInit[] {
  return readCells(index, packets.length).map((cell) => ({
    case: "counterEntry",
    value: { counterId: id, index: { index: BigInt(cell) }, data: counterData(packets[cell] ?? 0, bytes[cell] ?? 0) },
  }));
}

export function counterData(packets: number, bytes: number): { packetCount: bigint; byteCount: bigint } {
  return { packetCount: BigInt.asIntN(64, BigInt(packets)), byteCount: BigInt.asIntN(64, BigInt(bytes)) };
}

export function writeMeter({ size, meters }: MeterCells, change: Change, { index, config }: MeterEntry): void {
  const cell = writtenCell(change, index, size);
  if (config) meters.set(cell, createMeter(config));
  else meters.delete(cell);
}

export function readMeter({ id, size, meters }: MeterCells, index: Index | undefined): EntityInit[] {
  return readCells(index, size).map((cell) => ({
    case: "meterEntry",
    value: { meterId: id, index: { index: BigInt(cell) }, config: meters.get(cell)?.rates },
  }));
}

export function createMeter({ cir, cburst, pir, pburst }: MeterConfig): Meter {
  demand(cir >= 0n && cburst >= 0n && pir >= 0n && pburst >= 0n, "a rate or a burst is negative");
  demand(cburst <= MAX_BURST && pburst <= MAX_BURST, "a burst must fit in 32 bits", status.UNIMPLEMENTED);
  demand(cir <= pir, "cir is above pir", status.UNKNOWN);
  return new Meter({ cir, cburst, pir, pburst });
}

function writtenCell(change: Change, index: Index | undefined, size: number): number {
  demand(index, "a write needs an index", status.UNIMPLEMENTED);
  demand(change === Change.MODIFY, "counters and meters take only MODIFY");
  return cellAt(index, size);
}

function readCells(index: Index | undefined, size: number): number[] {
  return index ? [cellAt(index, size)] : Array.from({ length: size }, (_, cell) => cell);
}

function cellAt({ index }: Index, size: number): number {
  demand(index >= 0n, "an index is negative");
  demand(index < size, `index ${index} is not below the size, ${size}`, status.UNKNOWN);
  return Number(index);
}
