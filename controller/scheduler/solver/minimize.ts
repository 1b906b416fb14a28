import { Beam } from "./beam.ts";
import { Bound } from "./bound.ts";
import { BranchAndBound } from "./branch-and-bound.ts";
import { isOvercrowded } from "./counting.ts";
import { improve } from "./improve.ts";
import { int } from "./indexed.ts";
import { type Model, move, type Piece, type Solution } from "./model.ts";
import { createRandom } from "./random.ts";
import type { Outcome } from "./route.ts";
import type { Pausable } from "./step-clock.ts";
import { justBelow } from "./tolerance.ts";

/** The steps of the first restart. Each next one has twice as many, and a beam twice as wide. */
const RESTART = { steps: 200_000, stepsPerCandidate: 500 };

/** The shares of the remaining steps that go to branch and bound, to beams of that width, and to neighbourhood search. */
interface Round {
  readonly toProve: number;
  readonly toBeam: number;
  readonly width: number;
  readonly toImprove: number;
}

const FIRST_ROUND: Round = { toProve: 0.04, toBeam: 0.05, width: 10, toImprove: 0.04 };

/**
 * Beams and proofs are only as good as the bound, which is tight where its forest holds most of the graph's weight.
 * Where it does not, as between replicas, the steps are better spent on neighbourhood search.
 */
const LATER_ROUNDS: Record<"tight" | "loose", readonly Round[]> = {
  tight: [
    { toProve: 0.06, toBeam: 0.15, width: 40, toImprove: 0.15 },
    { toProve: 0.1, toBeam: 0.3, width: 160, toImprove: 0 },
    { toProve: 0.8, toBeam: 0, width: 0, toImprove: 1 },
  ],
  loose: [
    { toProve: 0.06, toBeam: 0, width: 0, toImprove: 0.3 },
    { toProve: 0.2, toBeam: 0, width: 0, toImprove: 1 },
  ],
};
const MIN_TIGHT_COVERAGE = 0.6;

/** The two ways to complete a partial placement. */
interface Searches {
  readonly exact: BranchAndBound;
  readonly beam: Beam;
}

/** Finds any solution, or proves that there is none. The model must have nothing placed. */
export function* findAny(model: Model, maxSteps: number): Pausable<Outcome<Solution>> {
  const deadline = model.clock.steps + maxSteps;
  const searches = yield* prepare(model);
  return searches ? yield* findFirst(model, searches, deadline) : { best: undefined, complete: true };
}

/** Finds the cheapest solution that it can. The model must have nothing placed. */
export function* minimize(model: Model, maxSteps: number): Pausable<Outcome<Solution>> {
  const { clock } = model;
  const deadline = clock.steps + maxSteps;
  const share = (fraction: number) => fraction * Math.max(deadline - clock.steps, 0);
  const searches = yield* prepare(model);
  if (!searches) return { best: undefined, complete: true };
  const first = yield* findFirst(model, searches, deadline);
  if (first.complete || !first.best) return first;

  // Most graphs are proved in the first round. For the rest, a better solution makes the next proof shorter.
  const { exact, beam } = searches;
  const random = createRandom(1);
  const isTight = exact.bound.forest.coverageOf(model.movable) >= MIN_TIGHT_COVERAGE;
  let { best } = first;
  for (const { toProve, toBeam, width, toImprove } of [FIRST_ROUND, ...LATER_ROUNDS[isTight ? "tight" : "loose"]]) {
    const outcome = yield* exact.search({ cutoff: justBelow(best.cost), maxSteps: share(toProve) });
    best = outcome.best ?? best;
    if (outcome.complete) return { best, complete: true };
    const beamsEnd = clock.steps + share(toBeam);
    for (const root of hardestFirst(model)) {
      if (clock.steps >= beamsEnd) break;
      best = (yield* beam.search({ root, width, cutoff: justBelow(best.cost), maxSteps: share(2 * toBeam) })) ?? best;
    }
    best = yield* improve(model, exact, beam, best, share(toImprove), random);
  }
  return { best, complete: false };
}

/** Places the pieces that have no choice, and narrows the others' domains. Undefined if that shows there is no room. */
function* prepare(model: Model): Pausable<Searches | undefined> {
  for (const piece of model.pieces) {
    if (piece.domain.size > 1) continue;
    const target = int(piece.domain.targets, 0);
    if (piece.domain.size === 0 || !model.room.fits(target, piece)) return undefined;
    move(model, piece, target);
  }
  if (yield* isOvercrowded(model)) return undefined;
  const bound = new Bound(model);
  for (const piece of model.movable) {
    bound.exits.screen(piece);
    if (model.clock.pauseIsDue()) yield;
  }
  return { exact: new BranchAndBound(model, bound), beam: new Beam(model, bound) };
}

/**
 * A beam of width 1 is a greedy dive, and gives even a huge graph an answer. Where room or bandwidth is too tight for
 * that, wider beams take turns with depth-first searches, which learn where to begin and may prove that nothing fits.
 */
function* findFirst(model: Model, { exact, beam }: Searches, deadline: number): Pausable<Outcome<Solution>> {
  const { clock, movable } = model;
  const random = createRandom(1);
  const steps = movable.reduce((sum, { domain }) => sum + RESTART.stepsPerCandidate * domain.size, RESTART.steps);
  for (let scale = 1; ; scale *= 2) {
    const [root] = hardestFirst(model);
    const best =
      root && (yield* beam.search({ root, width: scale, cutoff: Infinity, maxSteps: deadline - clock.steps }));
    if (best) return { best, complete: false };
    const maxSteps = Math.min(scale * steps, deadline - clock.steps);
    const outcome = yield* exact.search({ cutoff: Infinity, maxSteps, stopsAtFirst: true, random });
    if (outcome.best || outcome.complete || clock.steps >= deadline) return outcome;
  }
}

const hardestFirst = ({ movable }: Model): Piece[] => movable.toSorted((a, b) => b.deadEnds - a.deadEnds);
