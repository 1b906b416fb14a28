import { int, real } from "./indexed.ts";
import type { Problem } from "./problem.ts";
import { SLACK } from "./tolerance.ts";

/** What is left of each target's resources as nodes come and go. */
export class Room {
  readonly resources: number;
  /** For each target, an upper bound on how many more nodes fit, whichever they are. */
  readonly freeSlots: Int32Array;
  /** How many nodes each target holds. */
  readonly occupants: Int32Array;
  readonly #free: Float64Array;
  /** For each resource, the running totals of the movable nodes' requests, smallest first. */
  readonly #smallestTotals: Float64Array[] = [];
  readonly #movable: number;

  constructor({ targets, nodes }: Problem) {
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
    this.occupants = new Int32Array(targets.length);
    this.freeSlots = new Int32Array(targets.map((_, target) => this.#countFreeSlots(target)));
  }

  free(target: number, resource: number): number {
    return real(this.#free, target * this.resources + resource);
  }

  fits(target: number, requests: Float64Array): boolean {
    for (let resource = 0; resource < this.resources; resource++) {
      if (real(requests, resource) > this.free(target, resource) + SLACK) return false;
    }
    return true;
  }

  fitsBoth(target: number, some: Float64Array, others: Float64Array): boolean {
    for (let resource = 0; resource < this.resources; resource++) {
      if (real(some, resource) + real(others, resource) > this.free(target, resource) + SLACK) return false;
    }
    return true;
  }

  /** Books one node's requests on a target, or with a `count` of -1 gives them back. */
  book(target: number, requests: Float64Array, count: 1 | -1): void {
    for (let resource = 0; resource < this.resources; resource++) {
      this.#free[target * this.resources + resource] = this.free(target, resource) - count * real(requests, resource);
    }
    this.occupants[target] = int(this.occupants, target) + count;
    this.freeSlots[target] = this.#countFreeSlots(target);
  }

  #countFreeSlots(target: number): number {
    let freeSlots = this.#movable;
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
