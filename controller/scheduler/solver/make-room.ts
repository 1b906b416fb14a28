import { at } from "./indexed.ts";
import { Layout, type Running } from "./layout.ts";
import { linksOf } from "./metric.ts";
import { findAny } from "./minimize.ts";
import { createModel } from "./model.ts";
import type { Node, Problem, SolveOptions } from "./problem.ts";
import { createRandom } from "./random.ts";
import { DEFAULT_MAX_STEPS, solveInSlices } from "./solve.ts";
import { type Pausable, runToEnd, runWithPauses, StepClock } from "./step-clock.ts";
import { justAbove } from "./tolerance.ts";

/**
 * A problem in which some nodes run already. Those that do not are the newcomers, which all need a place.
 *
 * - List each replica that may move as a node, with its requests and candidates, and each of its graph's demands that
 *   touch it. Give their present targets and paths in `running`. A replica's own target need not be a candidate.
 * - The far end of a demand that may not move is a node with one candidate and no requests, as in any problem.
 * - `free` and `freeMbps` are what is left now, with all that runs booked. The search gives back what it moves.
 * - A spread lists its members that are nodes here, whether they run or not, and `placed` counts only the others.
 */
export interface CrowdedProblem extends Problem {
  readonly running: Running;
}

export interface RoomOptions extends SolveOptions {
  /** The default is 8. */
  readonly maxMoves?: number | undefined;
}

/** Moves after which every newcomer fits. Only the paths of the newcomers and of the nodes that move are new. */
export interface RoomPlan {
  /**
   * In an order in which each has room on its new target while it still holds its old one. The newcomers follow the
   * last. Bandwidth is kept once all is done, and not at each step. Empty if the newcomers fit as things are.
   */
  readonly moves: readonly Move[];
  /** Where every node and demand ends up, as in a `Placement`. */
  readonly targets: readonly number[];
  readonly paths: readonly (readonly number[])[];
  /** True only when it is proved that fewer moves would not do. */
  readonly fewest: boolean;
}

export interface Move {
  readonly node: number;
  readonly from: number;
  readonly to: number;
}

/** Makes room for the newcomers by the fewest moves that it can find, or returns undefined. It is as pure as `solve`. */
export function makeRoom(problem: CrowdedProblem, options: RoomOptions = {}): RoomPlan | undefined {
  return runToEnd(new RoomSearch(problem, options).run());
}

/** Gives the answer of `makeRoom` in the way of `solveAsync`. */
export function makeRoomAsync(
  problem: CrowdedProblem,
  options: RoomOptions & { readonly signal?: AbortSignal | undefined } = {},
): Promise<RoomPlan | undefined> {
  return runWithPauses(new RoomSearch(problem, options).run(), options.signal);
}

const DEFAULT_MAX_MOVES = 8;
const MAX_CHAINS = 24;
/** The shares of the steps for one attempt to place some nodes, for all ejection chains, and for lowering the cost. */
const SHARE = { attempt: 1 / 32, chains: 0.6, polish: 1 / 8 };
/** How the number of replicas that are lifted grows, until those that wait fit. */
const LIFT_GROWTH = 4;

/** A layout with everything placed, and the moves that lead to it. */
interface Arrangement {
  readonly layout: Layout;
  readonly moves: readonly Move[];
}

/** Some nodes placed, at the price of the `ejected` ones, which the layout lacks. */
interface Ejection {
  readonly layout: Layout;
  readonly ejected: readonly number[];
}

/**
 * Ejection chains come first, since they cope with a large fleet: the newcomers eject a few replicas, which are placed
 * elsewhere, and may eject others in turn. Then every smaller set of replicas is tried, as far as the steps allow.
 */
class RoomSearch {
  readonly #clock = new StepClock();
  readonly #random = createRandom(1);
  readonly #maxSteps: number;
  readonly #maxMoves: number;
  readonly #start: Layout;
  /** The problem's nodes, of which those that run have lost their own target as a candidate. */
  readonly #nodes: readonly Node[];
  readonly #newcomers: readonly number[];
  readonly #movable: readonly number[];
  /** Replicas that found no room when they were ejected. Later chains eject others if they can. */
  readonly #stubborn = new Set<number>();
  #attempts = 0;

  constructor(problem: CrowdedProblem, { maxSteps = DEFAULT_MAX_STEPS, maxMoves = DEFAULT_MAX_MOVES }: RoomOptions) {
    const targets = problem.nodes.map(({ requests, candidates }, node) => {
      const isFixed = candidates.length === 1 && requests.length === 0;
      return problem.running.targets[node] ?? (isFixed ? at(candidates, 0).target : undefined);
    });
    this.#maxSteps = maxSteps;
    this.#maxMoves = maxMoves;
    this.#start = Layout.of(problem, { ...problem.running, targets });
    this.#nodes = problem.nodes.map((node, index) => ({
      ...node,
      candidates: node.candidates.filter(({ target }) => target !== targets[index]),
    }));
    const all = [...targets.keys()];
    this.#newcomers = all.filter((node) => targets[node] === undefined);
    this.#movable = all.filter((node) => targets[node] !== undefined && at(this.#nodes, node).candidates.length > 0);
  }

  *run(): Pausable<RoomPlan | undefined> {
    const asIs = yield* this.#attempt(this.#start, this.#newcomers);
    if (asIs.layout) return yield* this.#finish({ layout: asIs.layout, moves: [] }, true);
    if (!(yield* this.#attempt(this.#start.without(this.#movable), this.#newcomers)).layout) return undefined;

    let best: Arrangement | undefined;
    const movesToTry = () => (best ? best.moves.length - 1 : this.#maxMoves);
    for (let chain = 0; chain < MAX_CHAINS && movesToTry() > 0 && this.#hasSteps(SHARE.chains); chain++) {
      best = (yield* this.#followChain(movesToTry())) ?? best;
    }

    let fewest = asIs.isImpossible;
    let sets = 1;
    for (let size = 1; size <= Math.min(movesToTry(), this.#movable.length); size++) {
      sets *= (this.#movable.length - size + 1) / size;
      // With too many sets to get through, the chance of meeting a good one is not worth the wait.
      if (sets * (this.#clock.steps / this.#attempts) > 4 * this.#maxSteps)
        return best && (yield* this.#finish(best, false));
      for (const movers of subsetsOf(this.#movable, size)) {
        if (!this.#hasSteps(1)) return best && (yield* this.#finish(best, false));
        const { layout, isImpossible } = yield* this.#attempt(this.#start.without(movers), [
          ...this.#newcomers,
          ...movers,
        ]);
        const found = layout && this.#schedule(layout);
        if (found) return yield* this.#finish(found, fewest);
        if (!isImpossible) fewest = false;
      }
    }
    return best && (yield* this.#finish(best, fewest));
  }

  /** Places the newcomers, and then those that they ejected, and so on. No replica is ejected twice. */
  *#followChain(maxMoves: number): Pausable<Arrangement | undefined> {
    const turns = this.#movable.map((node) => ({ node, turn: this.#random() + Number(this.#stubborn.has(node)) }));
    let pool = turns.sort((a, b) => a.turn - b.turn).map(({ node }) => node);
    let step = yield* this.#eject(this.#start, this.#newcomers, pool);
    let moves = 0;
    while (step && step.ejected.length > 0) {
      const { layout, ejected } = step;
      moves += ejected.length;
      if (moves > maxMoves) return undefined;
      const placed = (yield* this.#attempt(layout, ejected)).layout;
      if (placed) return this.#schedule(placed);
      for (const node of ejected) this.#stubborn.add(node);
      pool = pool.filter((node) => !ejected.includes(node));
      step = moves < maxMoves ? yield* this.#eject(layout, ejected, pool) : undefined;
    }
    return step && this.#schedule(step.layout);
  }

  /** Places the waiting nodes, and ejects as few as it can of the pool, which has those to eject by choice first. */
  *#eject(layout: Layout, waiting: readonly number[], pool: readonly number[]): Pausable<Ejection | undefined> {
    let best: Ejection | undefined;
    for (let count = 1; !best && count < LIFT_GROWTH * pool.length && this.#hasSteps(1); count *= LIFT_GROWTH) {
      best = yield* this.#placeInstead(layout, waiting, pool.slice(0, count));
    }
    for (const spared of best?.ejected ?? []) {
      const others = best?.ejected.filter((node) => node !== spared) ?? [];
      if (others.length === 0 || others.length === best?.ejected.length || !this.#hasSteps(1)) continue;
      best = (yield* this.#placeInstead(layout, waiting, others)) ?? best;
    }
    return best;
  }

  /** Lifts some replicas, places the waiting nodes, and puts back the replicas that still fit, the last first. */
  *#placeInstead(
    before: Layout,
    waiting: readonly number[],
    lifted: readonly number[],
  ): Pausable<Ejection | undefined> {
    const { layout } = yield* this.#attempt(before.without(lifted), waiting);
    this.#clock.steps += 200 * lifted.length;
    return layout && { layout, ejected: lifted.toReversed().filter((node) => !layout.putBack(node, before)) };
  }

  /** A short search for any places for some nodes, with the rest of the layout fixed. */
  *#attempt(layout: Layout, nodes: readonly number[]): Pausable<{ layout: Layout | undefined; isImpossible: boolean }> {
    const { problem, accept } = this.#pose(layout, nodes);
    const model = yield* createModel(problem, this.#clock);
    const { best, complete } = yield* findAny(model, SHARE.attempt * this.#maxSteps);
    this.#attempts++;
    return {
      layout: best && accept({ targets: best.targets, paths: best.paths.map(linksOf) }),
      isImpossible: complete && !best,
    };
  }

  #pose(layout: Layout, nodes: readonly number[]) {
    const { targets, links, demands } = layout.problem;
    this.#clock.steps += 2000 + 30 * (targets.length + links.length) + 5 * (this.#nodes.length + demands.length);
    return layout.pose(new Map(nodes.map((node) => [node, at(this.#nodes, node)])));
  }

  /** Orders the moves that lead to a layout. Undefined if each waits for another's room, as in a swap. */
  #schedule(layout: Layout): Arrangement | undefined {
    const waiting = this.#movable
      .map((node) => ({ node, from: at(this.#start.targets, node), to: at(layout.targets, node) }))
      .filter(({ from, to }) => from !== to);
    const current = this.#start.without([]);
    const moves: Move[] = [];
    while (waiting.length > 0) {
      const next = waiting.findIndex(({ node, to }) => current.tryMove(node, to));
      if (next < 0) return undefined;
      moves.push(...waiting.splice(next, 1));
    }
    return { layout, moves };
  }

  /** So far any place would do. Now that it is known which nodes move, the solver looks for their cheapest places. */
  *#finish(found: Arrangement, fewest: boolean): Pausable<RoomPlan> {
    const movers = found.moves.map(({ node }) => node);
    const { problem, accept } = this.#pose(this.#start.without(movers), [...this.#newcomers, ...movers]);
    const answer = yield* solveInSlices(problem, { maxSteps: SHARE.polish * this.#maxSteps });
    const polished = answer.kind === "placed" ? this.#schedule(accept(answer)) : undefined;
    const { layout, moves } = polished && polished.layout.cost() < justAbove(found.layout.cost()) ? polished : found;
    const targets = layout.targets.map((_, node) => at(layout.targets, node));
    return { moves, targets, paths: layout.paths.map((_, demand) => at(layout.paths, demand)), fewest };
  }

  #hasSteps(share: number): boolean {
    return this.#clock.steps < share * this.#maxSteps;
  }
}

function* subsetsOf<T>(items: readonly T[], size: number): Generator<T[]> {
  if (size === 0) yield [];
  for (let first = 0; size > 0 && first + size <= items.length; first++) {
    for (const rest of subsetsOf(items.slice(first + 1), size - 1)) yield [at(items, first), ...rest];
  }
}
