import { createSearch, type Outcome } from "./branch-and-bound.ts";
import { improve } from "./improve.ts";
import { int } from "./indexed.ts";
import type { Pausable } from "./meter.ts";
import { type Model, move } from "./model.ts";
import { isOvercrowded } from "./overcrowding.ts";
import { justBelow } from "./tolerance.ts";

const IMPOSSIBLE: Outcome = { best: undefined, complete: true };

/** Finds any solution, or proves that there is none. The model must have nothing placed. */
export function* findAny(model: Model, maxSteps: number): Pausable<Outcome> {
  if (!placeFixed(model) || (yield* isOvercrowded(model))) return IMPOSSIBLE;
  return yield* createSearch(model)({ cutoff: Infinity, maxSteps, effort: "any" });
}

/** Finds the cheapest solution that it can. The model must have nothing placed. */
export function* minimize(model: Model, maxSteps: number): Pausable<Outcome> {
  const { meter } = model;
  const deadline = meter.steps + maxSteps;
  const share = (fraction: number) => fraction * Math.max(deadline - meter.steps, 0);
  if (!placeFixed(model) || (yield* isOvercrowded(model))) return IMPOSSIBLE;
  const search = createSearch(model);
  const beat = function* ({ best }: Outcome, steps: number): Pausable<Outcome> {
    const outcome = yield* search({ cutoff: best ? justBelow(best.cost) : Infinity, maxSteps: steps });
    return { best: outcome.best ?? best, complete: outcome.complete };
  };

  // A greedy dive gives even a huge graph an answer, and gives the bound something to prune against.
  let outcome = yield* search({ cutoff: Infinity, maxSteps: share(0.5), effort: "greedy" });
  if (!outcome.complete) outcome = yield* beat(outcome, share(0.1));
  if (outcome.complete) return outcome;
  if (outcome.best) outcome = { best: yield* improve(model, search, outcome.best, share(0.7)), complete: false };
  return yield* beat(outcome, share(1));
}

/** Places the pieces that have no choice. Returns false when one does not fit. */
function placeFixed(model: Model): boolean {
  for (const piece of model.pieces) {
    if (piece.domain.size > 1) continue;
    const target = int(piece.domain.targets, 0);
    if (!model.room.fits(target, piece.requests)) return false;
    move(model, piece, target);
  }
  return true;
}
