import { Bound } from "./bound.ts";
import { createExitFilter } from "./exits.ts";
import { at, int, real } from "./indexed.ts";
import { type Model, move, type Piece, type Solution, UNPLACED, uncongestedCost } from "./model.ts";
import type { Spread } from "./problem.ts";
import type { Random } from "./random.ts";
import { createRouter } from "./route.ts";
import type { Pausable } from "./step-clock.ts";
import { justAbove, justBelow } from "./tolerance.ts";

/** Routing a partial placement only serves to prune, so it gets little time. */
const ROUTING_STEPS = 300_000;
/** A whole placement may get more, but one that is congested must not use up the steps of all the others. */
const ROUTING_SHARE = 1 / 16;
/** What a flow to an unplaced piece counts for when choosing where to branch, against one to a placed piece. */
const LOOSE_STAKE = 0.25;
const GREEDY_BACKTRACKS = 100;

export interface Goal {
  /** Only solutions cheaper than this are wanted. */
  readonly cutoff: number;
  readonly maxSteps: number;
  /** `any` stops at the first solution. `greedy` also looks only one piece ahead, and soon gives up. */
  readonly effort?: "best" | "any" | "greedy";
  /** Give up on a partial placement that is hard to route. This finds solutions sooner, but spoils proofs. */
  readonly skipsHardRouting?: boolean;
  /** Try targets with equal bounds in random order. */
  readonly random?: Random;
}

export interface Outcome {
  readonly best: Solution | undefined;
  /** Whether it is proved that nothing beats `best`, or the cutoff when there is no `best`. */
  readonly complete: boolean;
}

/** Completes the model's partial placement as cheaply as it can, and leaves the model as it found it. */
export type Search = (goal: Goal) => Pausable<Outcome>;

/** Depth-first branch and bound over the targets of the unplaced pieces. */
export function createSearch(model: Model): Search {
  const { clock, room, pieces, movable } = model;
  const bound = new Bound(model);
  const route = createRouter(model);
  const filterByExits = createExitFilter(model);
  /** How often each piece ran into a dead end while no solution was known. Later searches place those first. */
  const deadEnds = new Float64Array(pieces.length);
  const areTwins = createTwinTest(model);

  return function* search({ cutoff, maxSteps, effort = "best", skipsHardRouting = false, random }) {
    const deadline = clock.steps + maxSteps;
    let best: Solution | undefined;
    let complete = true;
    let backtracks = 0;
    let branchings = 0;

    const mustStop = () =>
      clock.steps > deadline || (effort !== "best" && best) || (effort === "greedy" && backtracks > GREEDY_BACKTRACKS);

    function* finish(): Pausable<void> {
      const routing = yield* route(cutoff, Math.max(maxSteps * ROUTING_SHARE, ROUTING_STEPS));
      complete &&= routing.complete;
      if (!routing.best) return;
      best = { targets: pieces.map((piece) => piece.target), ...routing.best };
      cutoff = justBelow(best.cost);
    }

    /** `congestion` is a lower bound on what the placed flows pay for getting out of each other's way. */
    function* descend(congestion: number): Pausable<void> {
      const unplaced = movable.filter((piece) => piece.target === UNPLACED);
      if (unplaced.length === 0) return yield* finish();
      const inView = effort === "greedy" ? [mostUrgent(unplaced, deadEnds)] : unplaced;
      const sizes = inView.map((piece) => piece.domain.size);
      const uncongested = uncongestedCost(model);
      clock.steps += 200 + 5 * movable.length;
      // Once there is a cutoff, the bound leaves so few targets that the filter no longer pays.
      if (cutoff === Infinity) yield* filterByExits(inView);
      if (yield* bound.tighten(inView, uncongested + congestion, cutoff)) {
        const routing = yield* route(cutoff, ROUTING_STEPS);
        if (skipsHardRouting && !routing.complete && !routing.best) {
          complete = false;
        } else if (!routing.complete) yield* branch(mostUrgent(inView, deadEnds), congestion, 0);
        else if (routing.best) {
          const actual = routing.best.cost - uncongested;
          yield* branch(mostUrgent(inView, deadEnds), actual, actual - congestion);
        }
      }
      inView.forEach((piece, index) => {
        piece.domain.size = at(sizes, index);
      });
    }

    /** `surcharge` is the congestion that came to light after the bounds were worked out. */
    function* branch(piece: Piece, congestion: number, surcharge: number): Pausable<void> {
      branchings++;
      const { bounds } = bound.forest.vertexOf(piece);
      const options = Array.from(piece.domain.targets.subarray(0, piece.domain.size), (target) => {
        return { target, bound: real(bounds, target) + surcharge, rank: random?.() ?? target };
      });
      options.sort((a, b) => a.bound - b.bound || a.rank - b.rank);
      clock.steps += 30 * options.length;
      const triedEmpty: typeof options = [];
      for (const option of options) {
        if (option.bound >= cutoff) return;
        if (mustStop()) {
          complete = false;
          return;
        }
        if (int(room.occupants, option.target) === 0) {
          const isTwin = (tried: typeof option) =>
            option.bound < justAbove(tried.bound) && areTwins(tried.target, option.target);
          if (clock.pauseIsDue()) yield;
          if (triedEmpty.some(isTwin)) continue;
          triedEmpty.push(option);
        }
        move(model, piece, option.target);
        const before = branchings;
        yield* descend(congestion);
        if (cutoff === Infinity && branchings === before) deadEnds[piece.index] = real(deadEnds, piece.index) + 1;
        backtracks++;
        move(model, piece, UNPLACED);
      }
    }

    yield* descend(0);
    return { best, complete };
  };
}

/** The piece with the most weight at stake for each target it has left, counted again for each dead end. */
function mostUrgent(pieces: readonly Piece[], deadEnds: Float64Array): Piece {
  let chosen = at(pieces, 0);
  let highest = -1;
  for (const piece of pieces) {
    if (piece.domain.size === 1) return piece;
    let stake = Number.EPSILON;
    for (const { flow, other } of piece.ties) stake += flow.weight * (other.target === UNPLACED ? LOOSE_STAKE : 1);
    stake *= 1 + real(deadEnds, piece.index);
    if (stake / piece.domain.size <= highest) continue;
    chosen = piece;
    highest = stake / piece.domain.size;
  }
  return chosen;
}

/**
 * Tells whether swapping two targets leaves the problem as it was, scores apart. While both are empty, the search
 * needs to try only one: this is what keeps meshes, stars and leaf-spine fabrics small.
 */
function createTwinTest({ problem, network, pieces, clock }: Model): (a: number, b: number) => boolean {
  const signatures = new Map<number, string>();
  const verdicts = new Map<number, boolean>();

  function signature(target: number): string {
    let text = signatures.get(target);
    if (text === undefined) {
      const { free, transit } = at(problem.targets, target);
      const allowed = pieces.map((piece) => Number(piece.domain.targets.includes(target))).join("");
      text = `${free}/${transit}/${allowed}/${problem.spreads?.map((spread) => roleIn(spread, target))}`;
      signatures.set(target, text);
      clock.steps += pieces.length * (20 + network.size / 4);
    }
    return text;
  }

  function cabling(target: number, twin: number): string {
    const exits = at(network.exits, target);
    clock.steps += 100 * exits.length;
    const described = exits.map(({ id, head, price, latency, freeMbps }) => {
      return [head === twin ? "twin" : head, price, latency, freeMbps, at(network.arcs, id ^ 1).freeMbps].join();
    });
    return described.sort().join("/");
  }

  function lookAlike(a: number, b: number): boolean {
    const [ofA, ofB] = [at(network.exits, a), at(network.exits, b)];
    const sample = ofA.find(({ head }) => head !== b);
    return ofA.length === ofB.length && (!sample || ofB.some(({ head }) => head === sample.head));
  }

  return (a, b) => {
    clock.steps += 10;
    if (!lookAlike(a, b)) return false;
    const key = Math.min(a, b) * network.size + Math.max(a, b);
    const verdict = verdicts.get(key) ?? (signature(a) === signature(b) && cabling(a, b) === cabling(b, a));
    verdicts.set(key, verdict);
    return verdict;
  };
}

/** Equal for two targets that a spread cannot tell apart: both in one domain, or each alone in one that is as full. */
function roleIn({ domains }: Spread, target: number): string {
  const index = domains.findIndex(({ targets }) => targets.includes(target));
  const domain = domains[index];
  return domain?.targets.length === 1 ? `alone with ${domain.placed}` : `in ${index}`;
}
