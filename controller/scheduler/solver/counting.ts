import { int, real } from "./indexed.ts";
import type { Model, Piece } from "./model.ts";
import { NO_DOMAIN, type SpreadCounter } from "./spread.ts";
import type { Pausable } from "./step-clock.ts";
import { SLACK } from "./tolerance.ts";

/** Sets of targets, each of which takes a limited number of pieces. */
interface Bins {
  binOf(target: number): number;
  capacityOf(bin: number): number;
}

/**
 * Proves by counting that the movable pieces cannot all fit, which search would learn only by trying every
 * permutation. False proves nothing.
 */
export function* isOvercrowded(model: Model): Pausable<boolean> {
  const { movable, room } = model;
  if (lacksTotal(model)) return true;
  const targets: Bins = { binOf: (target) => target, capacityOf: (target) => int(room.freeSlots, target) };
  if (!(yield* canMatch(model, movable, targets, movable.length))) return true;
  for (const spread of room.spreads) if (yield* cannotSpread(model, spread)) return true;
  return false;
}

/** Whether the pieces ask for more of some resource than all their candidates have together. */
function lacksTotal({ movable, room, network }: Model): boolean {
  for (let resource = 0; resource < room.resources; resource++) {
    const askers = movable.filter((piece) => real(piece.requests, resource) > 0);
    let missing = askers.reduce((sum, piece) => sum + real(piece.requests, resource), 0);
    for (let target = 0; target < network.size && missing > 0; target++) {
      if (askers.some((piece) => piece.domain.has(target))) missing -= room.free(target, resource) + SLACK;
    }
    if (missing > 0) return true;
  }
  return false;
}

/** Whether a spread's members are more than its domains may take, or cannot fill those that must take some. */
function* cannotSpread(model: Model, spread: SpreadCounter): Pausable<boolean> {
  const members = model.movable.filter((piece) => piece.spreads.includes(spread));
  const slots = new Int32Array(spread.domains);
  model.room.freeSlots.forEach((freeSlots, target) => {
    const domain = spread.domainOf(target);
    if (domain !== NO_DOMAIN) slots[domain] = int(slots, domain) + freeSlots;
  });
  const upTo = (limitOf: (domain: number) => number): Bins => ({
    binOf: (target) => spread.domainOf(target),
    capacityOf: (domain) => Math.min(limitOf(domain), int(slots, domain)),
  });
  const allowed = upTo((domain) => spread.maxMore(domain));
  const required = upTo((domain) => spread.minMore(domain));
  const requiredTotal = slots.reduce((sum, _, domain) => sum + spread.minMore(domain), 0);
  return !(
    (yield* canMatch(model, members, allowed, members.length)) &&
    (yield* canMatch(model, members, required, requiredTotal))
  );
}

/** Bipartite matching by augmenting paths: whether `wanted` of the pieces can each have a place in a bin. */
function* canMatch({ room, clock }: Model, pieces: readonly Piece[], bins: Bins, wanted: number): Pausable<boolean> {
  const matched = new Map<number, Piece[]>();

  function augment(piece: Piece, visited: Set<number>): boolean {
    const full: Piece[][] = [];
    for (const target of piece.domain.targets) {
      clock.steps += 10;
      const bin = bins.binOf(target);
      if (visited.has(bin) || !room.fits(target, piece)) continue;
      visited.add(bin);
      const occupants = matched.get(bin) ?? [];
      if (occupants.length < bins.capacityOf(bin)) {
        matched.set(bin, [...occupants, piece]);
        return true;
      }
      full.push(occupants);
    }
    for (const occupants of full) {
      const displaced = occupants.findIndex((occupant) => augment(occupant, visited));
      if (displaced < 0) continue;
      occupants[displaced] = piece;
      return true;
    }
    return false;
  }

  let mayMiss = pieces.length - wanted;
  for (const piece of wanted > 0 ? pieces : []) {
    if (!augment(piece, new Set()) && --mayMiss < 0) break;
    if (clock.pauseIsDue()) yield;
  }
  return mayMiss >= 0;
}
