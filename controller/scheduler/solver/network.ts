import { at } from "./indexed.ts";
import type { Problem } from "./problem.ts";

/** One direction of a cable. Cable `c` has arcs `2c` and `2c + 1`, so `id ^ 1` is the way back. */
export interface Arc {
  readonly id: number;
  readonly head: number;
  /** The cost of crossing, per unit of weight. */
  readonly price: number;
  readonly latency: number;
  readonly freeMbps: number;
}

export interface Network {
  readonly size: number;
  readonly arcs: readonly Arc[];
  /** The arcs that leave each target. */
  readonly exits: readonly (readonly Arc[])[];
  readonly transit: readonly boolean[];
}

export function createNetwork({ targets, cables }: Problem): Network {
  const arcs: Arc[] = [];
  const exits = targets.map((): Arc[] => []);
  for (const { a, b, capacityMbps, freeMbps, latency } of cables) {
    const add = (tail: number, head: number, free: number) => {
      const arc = { id: arcs.length, head, price: 1000 / capacityMbps, latency, freeMbps: Math.max(free, 0) };
      arcs.push(arc);
      if (tail !== head && capacityMbps > 0) at(exits, tail).push(arc);
    };
    add(a, b, freeMbps[0]);
    add(b, a, freeMbps[1]);
  }
  return { size: targets.length, arcs, exits, transit: targets.map((target) => target.transit) };
}
