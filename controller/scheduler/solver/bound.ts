import { Exits } from "./exits.ts";
import { Forest, metricFrom, type Vertex } from "./forest.ts";
import { int, real } from "./indexed.ts";
import { charge, type Flow, type Model, type Piece, UNPLACED } from "./model.ts";
import type { Pausable } from "./step-clock.ts";

/** Comparing targets pair by pair is exact, but needs a row of distances for each target of the smaller domain. */
const MAX_ROWS = 48;

/**
 * A lower bound on the cost of placing the remaining pieces, for each piece and each target it may take.
 *
 * It solves a relaxation exactly, by dynamic programming up and then down a spanning forest. The relaxation
 * lets flows ignore each other once they have left a target by its `Exits`, and counts pieces against a target's free
 * slots only while they are joined in the forest. That count is what stops a whole chain from collapsing onto one target at no cost.
 */
export class Bound {
  readonly forest: Forest;
  readonly exits: Exits;
  /** For each target, the last entry that was filled in its rows. */
  readonly #lastEntries: Int32Array;
  readonly #departure: Float64Array;
  readonly #arrival: Float64Array;
  /** The result of `#gather`, in rows of `stride`. */
  readonly #side: Float64Array;

  constructor(readonly model: Model) {
    this.forest = new Forest(model);
    this.exits = new Exits(model);
    this.#lastEntries = new Int32Array(model.network.size);
    this.#departure = new Float64Array(model.network.size);
    this.#arrival = new Float64Array(model.network.size);
    this.#side = new Float64Array(model.network.size * this.forest.stride);
  }

  /**
   * Fills the pieces' `bounds`, and removes from their domains whatever cannot stay below `cutoff`. Returns false
   * when nothing can. `spent` is the cost of the flows that have both ends placed. `pieces` are all the unplaced
   * ones, and the first is the forest's root.
   */
  *tighten(pieces: readonly Piece[], spent: number, cutoff: number): Pausable<boolean> {
    const { clock } = this.model;
    const { order, chords } = this.forest;
    this.forest.regrow(pieces);
    for (const vertex of order) {
      if (!this.#priceAlone(vertex, cutoff - spent)) return false;
      if (clock.pauseIsDue()) yield;
    }
    for (const chord of chords) this.#priceChord(chord);

    let total = spent;
    for (const vertex of order.toReversed()) {
      const least = this.#gather(vertex, vertex.parent);
      if (total + least >= cutoff) return false;
      if (vertex.parent && vertex.flow) this.#send(vertex, vertex.parent, vertex.flow, cutoff - total, vertex.up);
      else total += vertex.treeCost = least;
      if (clock.pauseIsDue()) yield;
    }

    for (const vertex of order) {
      const { parent, flow } = vertex;
      if (parent && flow) {
        vertex.treeCost = parent.treeCost;
        this.#gather(parent, vertex);
        this.#send(parent, vertex, flow, cutoff - total + vertex.treeCost, vertex.down);
      }
      if (!this.#settle(vertex, total - vertex.treeCost, cutoff)) return false;
      if (clock.pauseIsDue()) yield;
    }
    return true;
  }

  /** After `tighten`: the least that a vertex's subtree costs, with its parent on a target that has slots left. */
  subtreeCost({ up }: Vertex, target: number, freeSlots: number): number {
    return real(up, target * this.forest.stride + Math.max(Math.min(freeSlots, int(this.#lastEntries, target)), 0));
  }

  /** Prices a piece against its placed neighbours, and drops the targets that are full or too dear already. */
  #priceAlone({ piece, own, surcharges }: Vertex, limit: number): boolean {
    const { domain, ties } = piece;
    const { room, clock } = this.model;
    clock.steps += 20 + 3 * domain.size;
    for (let index = domain.size - 1; index >= 0; index--) {
      const target = int(domain.targets, index);
      own[target] = 0;
      if (!room.fits(target, piece)) domain.remove(target);
    }
    for (const { flow, other, inward } of ties) {
      if (other.target === UNPLACED) continue;
      const distances = inward.distancesFrom(other.target);
      clock.steps += domain.size;
      for (let index = domain.size - 1; index >= 0; index--) {
        const target = int(domain.targets, index);
        own[target] = real(own, target) + charge(flow.weight, real(distances, target));
        if (real(own, target) >= limit) domain.remove(target);
      }
    }
    // On an empty target, a piece with no placed neighbour has been screened already.
    const hasNeighbour = ties.some(({ other }) => other.target !== UNPLACED);
    for (let index = domain.size - 1; index >= 0; index--) {
      const target = int(domain.targets, index);
      const isKnown = !hasNeighbour && int(room.occupants, target) === 0;
      surcharges[target] = isKnown ? 0 : this.exits.surcharge(piece, target, limit - real(own, target));
      own[target] = real(own, target) + real(surcharges, target);
      if (real(own, target) >= limit) domain.remove(target);
    }
    return domain.size > 0;
  }

  /** A flow outside the forest crosses at least one link, unless its ends can share a target. */
  #priceChord({ from, to, weight, forward }: Flow): void {
    const { own } = this.forest.vertexOf(from);
    this.model.clock.steps += 3 * from.domain.size;
    for (let index = 0; index < from.domain.size; index++) {
      const target = int(from.domain.targets, index);
      if (this.#canShare(to, from, target)) continue;
      own[target] = real(own, target) + charge(weight, real(forward.cheapestExit, target));
    }
  }

  #canShare(guest: Piece, host: Piece, target: number): boolean {
    return guest.domain.has(target) && this.model.room.fitsBoth(target, guest, host);
  }

  #isRoomy(target: number): boolean {
    const freeSlots = int(this.model.room.freeSlots, target);
    return freeSlots > this.forest.stride || freeSlots >= this.forest.order.length;
  }

  /** The last entry in use in a target's row: how many pieces may join one that is there. Roomy rows have one. */
  #lastEntry(target: number): number {
    return this.#isRoomy(target) ? 0 : Math.max(int(this.model.room.freeSlots, target) - 1, 0);
  }

  /**
   * Adds up a vertex's own cost and the tables from all its neighbours but `except`, sharing out each target's
   * free slots among them. Leaves the rows in `#side`, each row's best in `#departure`, and returns the least.
   */
  #gather(vertex: Vertex, except: Vertex | undefined): number {
    const { domain } = vertex.piece;
    const { own, children, parent } = vertex;
    const side = this.#side;
    const fromAbove = parent && parent !== except ? vertex.down : undefined;
    let least = Infinity;
    let entries = 0;
    for (let index = 0; index < domain.size; index++) {
      const target = int(domain.targets, index);
      const row = target * this.forest.stride;
      const last = this.#lastEntry(target);
      for (let k = row; k <= row + last; k++) side[k] = real(own, target) + (fromAbove ? real(fromAbove, k) : 0);
      for (const child of children) if (child !== except) convolve(side, child.up, row, last);
      const best = real(side, row + last);
      this.#departure[target] = best;
      if (best < least) least = best;
      entries += last + 1;
    }
    this.model.clock.steps += 20 + entries * (2 + children.length);
    return least;
  }

  /** Turns what was gathered at `sender` into a table over the receiver's domain. */
  #send(sender: Vertex, receiver: Vertex, flow: Flow, limit: number, table: Float64Array): void {
    const { domain } = receiver.piece;
    this.#travel(sender.piece, receiver.piece, flow, limit);
    for (let index = 0; index < domain.size; index++) {
      const target = int(domain.targets, index);
      const row = target * this.forest.stride;
      const last = this.#lastEntry(target);
      this.#lastEntries[target] = last;
      const apart = real(this.#arrival, target);
      const slotsTaken = this.#isRoomy(target) ? 0 : 1;
      const joins = last >= slotsTaken && this.#canShare(sender.piece, receiver.piece, target);
      for (let k = 0; k <= last; k++) {
        table[row + k] = joins && k >= slotsTaken ? Math.min(apart, real(this.#side, row + k - slotsTaken)) : apart;
      }
    }
    this.model.clock.steps += 20 + 4 * domain.size;
  }

  /** Sets `#arrival` to the least cost of the sender's side plus the flow, with the sender on another target. */
  #travel(sender: Piece, receiver: Piece, flow: Flow, limit: number): void {
    const { network, clock } = this.model;
    const departure = this.#departure;
    const arrival = this.#arrival;
    const { weight } = flow;
    const { targets: sources, size: sourceCount } = sender.domain;
    const { targets: sinks, size: sinkCount } = receiver.domain;
    const sweepSteps = (flow.forward.maxLatency < Infinity ? 16 : 2) * (network.arcs.length + network.size);

    if (Math.min(sourceCount, sinkCount) > MAX_ROWS || sourceCount * sinkCount > sweepSteps) {
      for (let target = 0; target < network.size; target++)
        if (!sender.domain.has(target)) departure[target] = Infinity;
      metricFrom(flow, sender).sweep(departure, weight, limit, arrival);
      return;
    }
    clock.steps += (sourceCount * sinkCount) / 2;
    for (let j = 0; j < sinkCount; j++) arrival[int(sinks, j)] = Infinity;
    // No path at weight 0 makes `cost` NaN, which loses every comparison as it should.
    if (sourceCount <= sinkCount) {
      for (let i = 0; i < sourceCount; i++) {
        const source = int(sources, i);
        const distances = metricFrom(flow, sender).distancesFrom(source);
        for (let j = 0; j < sinkCount; j++) {
          const sink = int(sinks, j);
          const cost = real(departure, source) + weight * real(distances, sink);
          if (cost < real(arrival, sink) && sink !== source) arrival[sink] = cost;
        }
      }
      return;
    }
    for (let j = 0; j < sinkCount; j++) {
      const sink = int(sinks, j);
      const distances = metricFrom(flow, receiver).distancesFrom(sink);
      for (let i = 0; i < sourceCount; i++) {
        const source = int(sources, i);
        const cost = real(departure, source) + weight * real(distances, source);
        if (cost < real(arrival, sink) && sink !== source) arrival[sink] = cost;
      }
    }
  }

  /** Records a vertex's final bounds, given what everything outside its tree costs, and prunes its domain. */
  #settle(vertex: Vertex, elsewhere: number, cutoff: number): boolean {
    const { domain } = vertex.piece;
    this.#gather(vertex, undefined);
    for (let index = domain.size - 1; index >= 0; index--) {
      const target = int(domain.targets, index);
      vertex.bounds[target] = elsewhere + real(this.#departure, target);
      if (real(vertex.bounds, target) >= cutoff) domain.remove(target);
    }
    return domain.size > 0;
  }
}

/** Min-plus convolution of one row, in place: the best way to split `k` free slots between `sums` and `table`. */
function convolve(sums: Float64Array, table: Float64Array, row: number, last: number): void {
  for (let k = last; k >= 0; k--) {
    let best = real(sums, row + k) + real(table, row);
    for (let given = 1; given <= k; given++) {
      const split = real(sums, row + k - given) + real(table, row + given);
      if (split < best) best = split;
    }
    sums[row + k] = best;
  }
}
