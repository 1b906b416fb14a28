import { at, int, real } from "./indexed.ts";
import type { Arc } from "./metric.ts";
import { type Model, type Piece, type Tie, UNPLACED } from "./model.ts";
import { SLACK } from "./tolerance.ts";

/** Packing only serves to prune, so a hard instance is given up on. */
const MAX_PACKING_TRIES = 60;

/** A flow with one end on the target in question, and the other elsewhere or unplaced. */
class Leaving {
  outMbps = 0;
  inMbps = 0;
  weight = 0;
  /** The distances from its other end, if its detours are charged for. */
  distances: Float64Array | undefined;
  /** Its other end, if that could still join the target and so keep the flow off the links. */
  guest: Piece | undefined;
}

/**
 * What the bound knows of congestion. Most of it arises on a flow's first link, since a target has few: all that
 * leaves a target must be packed into those, and a flow that is crowded off its best one pays for a detour. Routing
 * would learn that only once the neighbours are placed, and only by trying every path.
 */
export class Exits {
  /** What is free on each arc. Packing changes it, and puts it back. */
  readonly #free: Float64Array;
  /** For each target, what is free in both directions on its widest link. */
  readonly #widest: number[];
  /** For each piece, the bandwidth of all its flows. */
  readonly #traffic: number[];
  // The packing in hand. It is kept here and reused, since the search packs millions of times.
  readonly #leaving: Leaving[];
  readonly #joined: Int32Array;
  #count = 0;
  #target = 0;
  #least = 0;
  #tries = 0;
  #linksTried = 0;

  constructor(readonly model: Model) {
    const { network, pieces, flows } = model;
    const free = new Float64Array(network.arcs.map((arc) => arc.freeMbps));
    this.#free = free;
    this.#widest = network.exits.map((exits) =>
      exits.reduce((most, { id }) => Math.max(most, Math.min(real(free, id), real(free, id ^ 1))), 0),
    );
    this.#traffic = pieces.map(({ ties }) => ties.reduce((sum, { flow }) => sum + flow.bandwidthMbps, 0));
    this.#leaving = flows.map(() => new Leaving());
    this.#joined = new Int32Array(pieces.length);
  }

  /** Removes from a piece's domain the targets whose links could not carry what would have to leave them. */
  screen(piece: Piece): void {
    const { domain } = piece;
    for (let index = domain.size - 1; index >= 0; index--) {
      const target = int(domain.targets, index);
      if (this.surcharge(piece, target, Infinity) === Infinity) domain.remove(target);
    }
  }

  /**
   * A lower bound on what an unplaced piece's flows to placed ones would pay for detours, if it took the target.
   * `Infinity` if that reaches `limit`, or if not all that would leave the target can.
   */
  surcharge(newcomer: Piece, target: number, limit: number): number {
    const { room, pieces, clock } = this.model;
    const isEmpty = int(room.occupants, target) === 0;
    if (isEmpty && at(this.#traffic, newcomer.index) <= at(this.#widest, target)) return 0;
    this.#count = 0;
    this.#target = target;
    for (const tie of newcomer.ties) this.#add(newcomer, tie, newcomer);
    if (!isEmpty) {
      clock.steps += pieces.length;
      for (const piece of pieces)
        if (piece.target === target) for (const tie of piece.ties) this.#add(piece, tie, newcomer);
    }
    this.#least = limit;
    this.#tries = this.#linksTried = 0;
    this.#pack(0, 0, int(room.freeSlots, target) - 1);
    clock.steps += 5 * (this.#count + this.#tries) + this.#linksTried;
    if (this.#tries > MAX_PACKING_TRIES) return 0;
    return this.#least < limit ? this.#least : Infinity;
  }

  #add(end: Piece, { flow, other, inward }: Tie, newcomer: Piece): void {
    const target = this.#target;
    if (other === newcomer || other.target === target || flow.bandwidthMbps === 0) return;
    const isPlaced = other.target !== UNPLACED;
    const mayJoin = !isPlaced && other.domain.has(target) && this.model.room.fitsBoth(target, other, newcomer);
    const leaving = at(this.#leaving, this.#count++);
    leaving.outMbps = flow.oneWay && flow.to === end ? 0 : flow.bandwidthMbps;
    leaving.inMbps = flow.oneWay && flow.from === end ? 0 : flow.bandwidthMbps;
    leaving.weight = flow.weight;
    // A resident's detours are charged for by routing, or by the surcharge of the other end.
    leaving.distances =
      isPlaced && end === newcomer && flow.weight > 0 ? inward.distancesFrom(other.target) : undefined;
    leaving.guest = mayJoin ? other : undefined;
  }

  /** Branch and bound over the links of the flows from `index` on. It lowers `#least` to the cheapest packing. */
  #pack(index: number, cost: number, freeSlots: number): void {
    if (index === this.#count) {
      this.#least = cost;
      return;
    }
    if (++this.#tries > MAX_PACKING_TRIES) return;
    const { guest, distances } = at(this.#leaving, index);
    if (guest && int(this.#joined, guest.index)) {
      this.#pack(index + 1, cost, freeSlots);
      return;
    }
    if (guest && freeSlots > 0) {
      this.#joined[guest.index] = 1;
      this.#pack(index + 1, cost, freeSlots - 1);
      this.#joined[guest.index] = 0;
    }
    this.#tryLinks(index, cost, freeSlots, false);
    if (distances) this.#tryLinks(index, cost, freeSlots, true);
  }

  /** Sends one flow over each link that has room: either those on its cheapest paths, or those that are `detours`. */
  #tryLinks(index: number, cost: number, freeSlots: number, detours: boolean): void {
    const { outMbps, inMbps, weight, distances } = at(this.#leaving, index);
    const free = this.#free;
    const exits = at(this.model.network.exits, this.#target);
    const shortest = distances ? real(distances, this.#target) : 0;
    for (let exit = 0; exit < exits.length && cost < this.#least && this.#tries <= MAX_PACKING_TRIES; exit++) {
      const { id, head, price } = exits[exit] as Arc;
      this.#linksTried++;
      const outFree = real(free, id);
      const inFree = real(free, id ^ 1);
      if (outMbps > outFree + SLACK || inMbps > inFree + SLACK) continue;
      const extra = distances ? weight * (price + real(distances, head) - shortest) : 0;
      const total = detours ? cost + extra : cost;
      if (extra > SLACK !== detours || total >= this.#least) continue;
      free[id] = outFree - outMbps;
      free[id ^ 1] = inFree - inMbps;
      this.#pack(index + 1, total, freeSlots);
      free[id] = outFree;
      free[id ^ 1] = inFree;
    }
  }
}
