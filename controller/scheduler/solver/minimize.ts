import { createSearch, type Outcome, type Search } from "./branch-and-bound.ts";
import { isOvercrowded } from "./counting.ts";
import { improve } from "./improve.ts";
import { int } from "./indexed.ts";
import { type Model, move } from "./model.ts";
import { createRandom } from "./random.ts";
import type { Pausable } from "./step-clock.ts";
import { justBelow } from "./tolerance.ts";

/** The steps of the first restart, and how each next one grows. */
const RESTART = { steps: 1_000_000, stepsPerCandidate: 1000, growth: 1.3 };

/** The shares of the remaining steps that go to branch and bound, and then to neighbourhood search. */
const ROUNDS = [
  { toProve: 0.08, toImprove: 0.15 },
  { toProve: 0.35, toImprove: 1 },
];

/** Finds any solution, or proves that there is none. The model must have nothing placed. */
export function findAny(model: Model, maxSteps: number): Pausable<Outcome> {
  return findFirst(model, createSearch(model), maxSteps);
}

/** Finds the cheapest solution that it can. The model must have nothing placed. */
export function* minimize(model: Model, maxSteps: number): Pausable<Outcome> {
  const { clock } = model;
  const deadline = clock.steps + maxSteps;
  const share = (fraction: number) => fraction * Math.max(deadline - clock.steps, 0);
  const search = createSearch(model);
  const first = yield* findFirst(model, search, maxSteps);
  if (first.complete || !first.best) return first;

  // Most graphs are proved in the first round. For the rest, a better solution makes the next proof shorter.
  const random = createRandom(1);
  let { best } = first;
  for (const { toProve, toImprove } of ROUNDS) {
    const outcome = yield* search({ cutoff: justBelow(best.cost), maxSteps: share(toProve) });
    best = outcome.best ?? best;
    if (outcome.complete) return { best, complete: true };
    best = yield* improve(model, search, best, share(toImprove), random);
  }
  return { best, complete: false };
}

/**
 * A greedy dive gives even a huge graph an answer. Where room or bandwidth is too tight for that, short searches
 * follow, each starting with the pieces that those before it could not place.
 */
function* findFirst(model: Model, search: Search, maxSteps: number): Pausable<Outcome> {
  const { clock, movable } = model;
  const deadline = clock.steps + maxSteps;
  if (!placeFixed(model) || (yield* isOvercrowded(model))) return { best: undefined, complete: true };
  let outcome = yield* search({ cutoff: Infinity, maxSteps: maxSteps / 2, effort: "greedy", skipsHardRouting: true });
  const random = createRandom(1);
  let steps = movable.reduce((sum, { domain }) => sum + RESTART.stepsPerCandidate * domain.size, RESTART.steps);
  for (let round = 0; !outcome.best && !outcome.complete && clock.steps < deadline; round++) {
    const allowed = Math.min(steps, deadline - clock.steps);
    outcome = yield* search({
      cutoff: Infinity,
      maxSteps: allowed,
      effort: "any",
      skipsHardRouting: round % 2 === 0,
      random,
    });
    steps *= RESTART.growth;
  }
  return outcome;
}

/** Places the pieces that have no choice. Returns false when one does not fit. */
function placeFixed(model: Model): boolean {
  for (const piece of model.pieces) {
    if (piece.domain.size > 1) continue;
    const target = int(piece.domain.targets, 0);
    if (!model.room.fits(target, piece)) return false;
    move(model, piece, target);
  }
  return true;
}
