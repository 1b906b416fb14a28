import { int, real } from "./indexed.ts";
import type { Pausable } from "./meter.ts";
import type { Model, Piece } from "./model.ts";
import { SLACK } from "./tolerance.ts";

/**
 * Proves by counting that the movable pieces cannot all fit, which search would learn only by trying every
 * permutation. False proves nothing.
 */
export function* isOvercrowded(model: Model): Pausable<boolean> {
  if (lacksTotal(model)) return true;
  const seated = new Map<number, Piece[]>();
  for (const piece of model.movable) {
    if (!seat(model, piece, seated, new Set())) return true;
    if (model.meter.pauseIsDue()) yield;
  }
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

/** One augmenting path of a bipartite matching between pieces and seats. */
function seat(model: Model, piece: Piece, seated: Map<number, Piece[]>, visited: Set<number>): boolean {
  const { room, meter } = model;
  const full: Piece[][] = [];
  for (const target of piece.domain.targets) {
    meter.steps += 10;
    if (visited.has(target) || !room.fits(target, piece.requests)) continue;
    visited.add(target);
    const holders = seated.get(target) ?? [];
    if (holders.length < int(room.seats, target)) {
      seated.set(target, [...holders, piece]);
      return true;
    }
    full.push(holders);
  }
  for (const holders of full) {
    const displaced = holders.findIndex((holder) => seat(model, holder, seated, visited));
    if (displaced < 0) continue;
    holders[displaced] = piece;
    return true;
  }
  return false;
}
