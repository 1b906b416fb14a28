import TinyQueue from "tinyqueue";
import { at, int, real } from "./indexed.ts";
import type { Link, Problem } from "./problem.ts";
import type { StepClock } from "./step-clock.ts";
import { SLACK } from "./tolerance.ts";

/** One direction of a link. Link `n` has arcs `2n` and `2n + 1`, so `id ^ 1` is the reverse. */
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

export const priceOfLink = ({ capacityMbps }: Link): number => 1000 / capacityMbps;

export function createNetwork({ targets, links }: Problem): Network {
  const arcs: Arc[] = [];
  const exits = targets.map((): Arc[] => []);
  for (const link of links) {
    const { a, b, capacityMbps, freeMbps, latency } = link;
    const add = (tail: number, head: number, free: number) => {
      const arc = { id: arcs.length, head, price: priceOfLink(link), latency, freeMbps: Math.max(free, 0) };
      arcs.push(arc);
      if (tail !== head && capacityMbps > 0) at(exits, tail).push(arc);
    };
    add(a, b, freeMbps[0]);
    add(b, a, freeMbps[1]);
  }
  return { size: targets.length, arcs, exits, transit: targets.map((target) => target.transit) };
}

export interface Path {
  readonly arcs: readonly Arc[];
  readonly price: number;
}

export const linksOf = ({ arcs }: Path): number[] => arcs.map(({ id }) => id >> 1);

interface Label {
  readonly cost: number;
  /** The cost, and a lower bound on the rest of the way. */
  readonly estimate: number;
  readonly latency: number;
  readonly target: number;
  readonly arc: Arc | undefined;
  readonly previous: Label | undefined;
}

const byEstimate = (a: Label, b: Label): number => a.estimate - b.estimate || b.cost - a.cost;

/**
 * The network as one demand sees it when alone: only the arcs with room for it, and only the paths within its
 * latency bound. Distances are worked out on first use, so a large fleet never pays for all pairs.
 */
export class Metric {
  /** The price of the cheapest usable arc out of each target. */
  readonly cheapestExit: Float64Array;
  readonly #rows: (Float64Array | undefined)[];
  readonly #quickest: Float64Array;
  // The usable arcs, sorted by tail: those of target `t` are at `#first[t]` up to `#first[t + 1]`.
  readonly #arcs: Arc[] = [];
  readonly #first: Int32Array;
  readonly #heads: Int32Array;
  readonly #prices: Float64Array;
  readonly #queue: Int32Array;
  readonly #queued: Int32Array;

  constructor(
    readonly network: Network,
    readonly clock: StepClock,
    usable: (arc: Arc) => boolean,
    readonly maxLatency: number,
  ) {
    this.#rows = new Array(network.size).fill(undefined);
    this.#first = new Int32Array(network.size + 1);
    this.#queue = new Int32Array(network.size + 1);
    this.#quickest = new Float64Array(network.size);
    this.#queued = new Int32Array(network.size);
    this.cheapestExit = new Float64Array(network.size).fill(Infinity);
    network.exits.forEach((exits, target) => {
      for (const arc of exits) {
        if (!usable(arc) || arc.latency > maxLatency + SLACK) continue;
        this.#arcs.push(arc);
        this.cheapestExit[target] = Math.min(real(this.cheapestExit, target), arc.price);
      }
      this.#first[target + 1] = this.#arcs.length;
    });
    this.#heads = new Int32Array(this.#arcs.map((arc) => arc.head));
    this.#prices = new Float64Array(this.#arcs.map((arc) => arc.price));
    clock.steps += 15 * network.arcs.length;
  }

  /** The price of the cheapest path from `source` to each target; `Infinity` where there is none. */
  distancesFrom(source: number): Float64Array {
    return this.#rows[source] ?? this.#measureFrom(source);
  }

  /**
   * The cheapest path that takes no banned arc. `remaining` has the distance from each target to the sink, which steers
   * the search as in A*.
   */
  findPath(source: number, sink: number, banned: readonly number[], remaining: Float64Array): Path | undefined {
    const end = this.#explore(source, banned, remaining, (label) => label.target === sink);
    if (!end) return undefined;
    const arcs: Arc[] = [];
    for (let label: Label | undefined = end; label?.arc; label = label.previous) arcs.push(label.arc);
    return { arcs: arcs.reverse(), price: end.cost };
  }

  /**
   * Sets `arrival[t]` to the least `departure[s] + weight * price` over walks of at least one arc from any `s`, in
   * one pass over the network. It ignores the latency bound, drops what reaches `limit`, and overwrites `departure`.
   */
  sweep(departure: Float64Array, weight: number, limit: number, arrival: Float64Array): void {
    const { size, transit } = this.network;
    const first = this.#first;
    const heads = this.#heads;
    const prices = this.#prices;
    const queue = this.#queue;
    const queued = this.#queued;
    let back = 0;
    for (let target = 0; target < size; target++) {
      arrival[target] = Infinity;
      if (real(departure, target) >= limit) continue;
      queue[back++] = target;
      queued[target] = 1;
    }
    let steps = size;
    for (let front = 0; front !== back; front = front === size ? 0 : front + 1) {
      const tail = int(queue, front);
      const start = real(departure, tail);
      const end = int(first, tail + 1);
      queued[tail] = 0;
      steps += 4;
      for (let arc = int(first, tail); arc < end; arc++, steps++) {
        const head = int(heads, arc);
        const cost = start + weight * real(prices, arc);
        if (cost >= real(arrival, head) || cost >= limit) continue;
        arrival[head] = cost;
        if (cost >= real(departure, head) || !transit[head]) continue;
        departure[head] = cost;
        if (queued[head]) continue;
        queued[head] = 1;
        queue[back] = head;
        back = back === size ? 0 : back + 1;
      }
    }
    this.clock.steps += steps;
  }

  #measureFrom(source: number): Float64Array {
    const row = new Float64Array(this.network.size).fill(Infinity);
    if (this.maxLatency === Infinity) {
      const departure = row.slice();
      departure[source] = 0;
      this.sweep(departure, 1, Infinity, row);
    } else {
      this.#explore(source, [], undefined, ({ target, cost }) => {
        row[target] = Math.min(real(row, target), cost);
        return false;
      });
    }
    row[source] = 0;
    this.#rows[source] = row;
    return row;
  }

  /**
   * Visits paths from `source` in order of price until `isGoal` accepts one. Under a latency bound a target is
   * visited again by each dearer path that is also quicker, since only that one may be able to go on.
   */
  #explore(
    source: number,
    banned: readonly number[],
    remaining: Float64Array | undefined,
    isGoal: (label: Label) => boolean,
  ): Label | undefined {
    const bounded = this.maxLatency < Infinity;
    const quickest = this.#quickest.fill(Infinity);
    const open = new TinyQueue<Label>(
      [{ cost: 0, estimate: 0, latency: 0, target: source, arc: undefined, previous: undefined }],
      byEstimate,
    );
    this.clock.steps += 60 + this.network.size / 8;
    for (let label = open.pop(); label; label = open.pop()) {
      const { target } = label;
      if (label.latency >= real(quickest, target)) continue;
      quickest[target] = label.latency;
      if (isGoal(label)) return label;
      if (target !== source && !this.network.transit[target]) continue;
      for (let index = int(this.#first, target); index < int(this.#first, target + 1); index++) {
        const arc = at(this.#arcs, index);
        const latency = bounded ? label.latency + arc.latency : 0;
        this.clock.steps += 8;
        if (latency > this.maxLatency + SLACK || latency >= real(quickest, arc.head)) continue;
        if (banned.includes(arc.id)) continue;
        const cost = label.cost + arc.price;
        const estimate = remaining && !bounded ? cost + real(remaining, arc.head) : cost;
        if (estimate < Infinity) open.push({ cost, estimate, latency, target: arc.head, arc, previous: label });
      }
    }
    return undefined;
  }
}
