import { int, real } from "./indexed.ts";
import type { Problem } from "./problem.ts";
import { SpreadCounter } from "./spread.ts";
import { SLACK } from "./tolerance.ts";

/** What a node takes up on a target. */
export interface Occupant {
  readonly requests: Float64Array;
  /** The spreads that it is a member of. */
  readonly spreads: readonly SpreadCounter[];
}

/** What is left of each target's resources, and of each spread's domains, as nodes come and go. */
export class Room {
  readonly resources: number;
  /** For each target, an upper bound on how many more nodes fit, whichever they are. */
  readonly freeSlots: Int32Array;
  /** How many nodes each target holds. */
  readonly occupants: Int32Array;
  readonly spreads: readonly SpreadCounter[];
  /** For each target, an upper bound on how many nodes the spreads let it hold. */
  readonly #maxOccupants: Int32Array;
  readonly #free: Float64Array;
  /** For each resource, the running totals of the movable nodes' requests, smallest first. */
  readonly #smallestTotals: Float64Array[] = [];
  readonly #movable: number;

  constructor({ targets, nodes, spreads = [] }: Problem) {
    const movable = nodes.filter((node) => node.candidates.length > 1);
    this.#movable = movable.length;
    this.resources = nodes.reduce((most, node) => Math.max(most, node.requests.length), 0);
    this.#free = new Float64Array(targets.length * this.resources);
    for (let resource = 0; resource < this.resources; resource++) {
      targets.forEach(({ free }, target) => {
        this.#free[target * this.resources + resource] = Math.max(free[resource] ?? Infinity, 0);
      });
      const totals = new Float64Array(movable.map((node) => node.requests[resource] ?? 0)).sort();
      for (let count = 1; count < totals.length; count++) totals[count] = real(totals, count) + real(totals, count - 1);
      this.#smallestTotals.push(totals);
    }
    this.#maxOccupants = new Int32Array(targets.length).fill(nodes.length);
    this.spreads = spreads.map((spread) => {
      const counter = new SpreadCounter(spread, targets.length);
      const limits = Int32Array.from(targets, (_, target) => counter.maxMore(counter.domainOf(target)));
      for (const { candidates } of nodes.filter((_, node) => !spread.nodes.includes(node))) {
        for (const { target } of candidates) limits[target] = int(limits, target) + 1;
      }
      this.#maxOccupants.set(limits.map((limit, target) => Math.min(limit, int(this.#maxOccupants, target))));
      return counter;
    });
    this.occupants = new Int32Array(targets.length);
    this.freeSlots = new Int32Array(targets.map((_, target) => this.#countFreeSlots(target)));
  }

  free(target: number, resource: number): number {
    return real(this.#free, target * this.resources + resource);
  }

  fits(target: number, { requests, spreads }: Occupant): boolean {
    for (let resource = 0; resource < this.resources; resource++) {
      if (real(requests, resource) > this.free(target, resource) + SLACK) return false;
    }
    for (const spread of spreads) if (spread.maxMore(spread.domainOf(target)) < 1) return false;
    return true;
  }

  fitsBoth(target: number, one: Occupant, other: Occupant): boolean {
    for (let resource = 0; resource < this.resources; resource++) {
      const both = real(one.requests, resource) + real(other.requests, resource);
      if (both > this.free(target, resource) + SLACK) return false;
    }
    for (const spread of one.spreads) {
      if (spread.maxMore(spread.domainOf(target)) < 2 && other.spreads.includes(spread)) return false;
    }
    return true;
  }

  /** Books one node's requests on a target, or with a `count` of -1 gives them back. */
  book(target: number, { requests, spreads }: Occupant, count: 1 | -1): void {
    for (let resource = 0; resource < this.resources; resource++) {
      this.#free[target * this.resources + resource] = this.free(target, resource) - count * real(requests, resource);
    }
    for (const spread of spreads) spread.book(target, count);
    this.occupants[target] = int(this.occupants, target) + count;
    this.freeSlots[target] = this.#countFreeSlots(target);
  }

  #countFreeSlots(target: number): number {
    let freeSlots = Math.min(this.#movable, int(this.#maxOccupants, target) - int(this.occupants, target));
    let resource = 0;
    for (const totals of this.#smallestTotals) {
      const free = this.free(target, resource++) + SLACK;
      let count = 0;
      while (count < freeSlots && real(totals, count) <= free) count++;
      freeSlots = count;
    }
    return freeSlots;
  }
}
