import type { Bound } from "./bound.ts";
import { at, int, real } from "./indexed.ts";
import { type Model, move, type Piece, restorerOf, type Solution, UNPLACED, uncongestedCost } from "./model.ts";
import type { Spread } from "./problem.ts";
import type { Random } from "./random.ts";
import { type Outcome, Router, type Routing, solutionOf } from "./route.ts";
import type { Pausable } from "./step-clock.ts";
import { justAbove, justBelow } from "./tolerance.ts";

/** Routing a partial placement only serves to prune, so it gets little time. */
const ROUTING_STEPS = 300_000;
/** A whole placement may get more, but one that is congested must not use up the steps of all the others. */
const ROUTING_SHARE = 1 / 16;
/** What a flow to an unplaced piece counts for when choosing where to branch, against one to a placed piece. */
const LOOSE_STAKE = 0.25;

export interface Goal {
  /** Only solutions cheaper than this are wanted. */
  readonly cutoff: number;
  readonly maxSteps: number;
  readonly stopsAtFirst?: boolean;
  /** Try targets with equal bounds in random order. */
  readonly random?: Random;
}

/** The state of one run of the search. */
interface Run {
  readonly goal: Goal;
  readonly deadline: number;
  /** Falls with each better solution. */
  cutoff: number;
  best: Solution | undefined;
  complete: boolean;
}

/** A target to try for a piece. */
interface Option {
  readonly target: number;
  readonly bound: number;
  /** The part of `bound` that is for congestion. */
  readonly congestion: number;
  /** Orders the options with equal bounds. */
  readonly rank: number;
}

/** Depth-first branch and bound over the targets of the unplaced pieces. */
export class BranchAndBound {
  readonly #router: Router;
  readonly #areTwins: (a: number, b: number) => boolean;

  constructor(
    readonly model: Model,
    readonly bound: Bound,
  ) {
    this.#router = new Router(model);
    this.#areTwins = createTwinTest(model);
  }

  /** Completes the model's partial placement as cheaply as it can, and leaves the model as it found it. */
  *search(goal: Goal): Pausable<Outcome<Solution>> {
    const deadline = this.model.clock.steps + goal.maxSteps;
    const run: Run = { goal, deadline, cutoff: goal.cutoff, best: undefined, complete: true };
    yield* this.#descend(run, 0, undefined);
    return { best: run.best, complete: run.complete };
  }

  /**
   * `floor` is a lower bound on the cost, less the placed flows' congestion, and `base` is the cheapest routing of some
   * of those flows. Returns false at a dead end.
   */
  *#descend(run: Run, floor: number, base: Routing | undefined): Pausable<boolean> {
    const { clock, movable } = this.model;
    const unplaced = movable.filter((piece) => piece.target === UNPLACED);
    const uncongested = uncongestedCost(this.model);
    const finalSteps = Math.max(run.goal.maxSteps * (movable.length > 0 ? ROUTING_SHARE : 1), ROUTING_STEPS);
    clock.steps += 200 + 5 * movable.length;
    const routed = yield* this.#router.route({
      maxCongestion: run.cutoff - Math.max(floor, uncongested),
      maxSteps: unplaced.length > 0 ? ROUTING_STEPS : finalSteps,
      base,
    });
    if (unplaced.length === 0) return this.#finish(run, routed);
    if (routed.complete && !routed.best) return false;

    const routing = routed.complete ? routed.best : base;
    const restoreDomains = restorerOf(unplaced);
    const isOpen = yield* this.bound.tighten(unplaced, uncongested + (routing?.congestion ?? 0), run.cutoff);
    if (isOpen) yield* this.#branch(run, mostUrgent(unplaced), routing);
    restoreDomains();
    return isOpen;
  }

  #finish(run: Run, routed: Outcome<Routing>): boolean {
    run.complete &&= routed.complete;
    if (!routed.best) return false;
    const targets = this.model.pieces.map((piece) => piece.target);
    run.best = solutionOf(targets, routed.best);
    run.cutoff = justBelow(run.best.cost);
    return true;
  }

  *#branch(run: Run, piece: Piece, routing: Routing | undefined): Pausable<void> {
    const { model } = this;
    const { clock, room } = model;
    const { stopsAtFirst, random } = run.goal;
    const { bounds, surcharges } = this.bound.forest.vertexOf(piece);
    const options: Option[] = [];
    for (let index = 0; index < piece.domain.size; index++) {
      const target = int(piece.domain.targets, index);
      const congestion = (routing?.congestion ?? 0) + real(surcharges, target);
      options.push({ target, bound: real(bounds, target), congestion, rank: random?.() ?? target });
    }
    options.sort((a, b) => a.bound - b.bound || a.rank - b.rank);
    clock.steps += 30 * options.length;
    const triedEmpty: Option[] = [];
    for (const option of options) {
      const { target, bound, congestion } = option;
      if (bound >= run.cutoff) return;
      if (clock.steps > run.deadline || (stopsAtFirst && run.best)) {
        run.complete = false;
        return;
      }
      if (int(room.occupants, target) === 0) {
        if (clock.pauseIsDue()) yield;
        if (triedEmpty.some((tried) => bound < justAbove(tried.bound) && this.#areTwins(tried.target, target)))
          continue;
        triedEmpty.push(option);
      }
      move(model, piece, target);
      if (!(yield* this.#descend(run, bound - congestion, routing))) piece.deadEnds++;
      move(model, piece, UNPLACED);
    }
  }
}

/** The piece with the most weight at stake for each target it has left, counted again for each dead end. */
function mostUrgent(pieces: readonly Piece[]): Piece {
  let chosen = at(pieces, 0);
  let highest = -1;
  for (const piece of pieces) {
    if (piece.domain.size === 1) return piece;
    let stake = Number.EPSILON;
    for (const { flow, other } of piece.ties) stake += flow.weight * (other.target === UNPLACED ? LOOSE_STAKE : 1);
    stake *= 1 + piece.deadEnds;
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
