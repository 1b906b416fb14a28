import type { CounterArray, MeterArray, Register, ResolvedTable } from "../../json/program.ts";
import { unsigned } from "../../json/values.ts";
import { isNarrow } from "./fields.ts";
import { MatchTable } from "./match-table.ts";
import type { Meter } from "./meter.ts";

export interface Counters {
  packets: Float64Array;
  bytes: Float64Array;
}

/** All that a program keeps between packets. Each part is made when it is first asked for. */
export interface State {
  table(table: ResolvedTable): MatchTable;
  counters(array: CounterArray): Counters;
  /** The meters by index. A cell with no meter is always green. */
  meters(array: MeterArray): Map<number, Meter>;
  /** Wide cells are there only once they are written. */
  register(register: Register): Float64Array | Map<number, bigint>;
}

export function createState(): State {
  return {
    table: onDemand((table) => new MatchTable(table)),
    counters: onDemand(({ size }) => ({ packets: new Float64Array(size), bytes: new Float64Array(size) })),
    meters: onDemand(() => new Map()),
    register: onDemand(({ size, width }) => (isNarrow(unsigned(width)) ? new Float64Array(size) : new Map())),
  };
}

function onDemand<K, V>(create: (key: K) => V): (key: K) => V {
  const made = new Map<K, V>();
  return (key) => {
    const value = made.get(key) ?? create(key);
    made.set(key, value);
    return value;
  };
}
