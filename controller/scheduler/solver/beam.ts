import TinyQueue from "tinyqueue";
import type { Bound } from "./bound.ts";
import type { Vertex } from "./forest.ts";
import { at, int, real } from "./indexed.ts";
import { charge, type Model, move, type Piece, restorerOf, type Solution, UNPLACED } from "./model.ts";
import { Router, type Routing, solutionOf } from "./route.ts";
import type { Pausable } from "./step-clock.ts";

/** The most states in a beam that look the same to the pieces still to come. More would only crowd out the others. */
const MAX_ALIKE = 4;
/** How many options are routed at one level: so many for each place in the beam, and a few more for a narrow one. */
const TRIES = { perState: 12, extra: 50 };
/** An option that is hard to route is dropped, since there are plenty of others. */
const ROUTING_STEPS = { least: 2000, perArc: 2, perFlow: 100 };
/** The pieces that were placed before the search began are routed only once. */
const FIRST_ROUTING_FACTOR = 50;

export interface BeamGoal {
  /** The unplaced piece to begin with. The one that is hardest to place is best. */
  readonly root: Piece;
  /** How many partial placements are kept at each level. */
  readonly width: number;
  /** Only solutions cheaper than this are wanted. */
  readonly cutoff: number;
  readonly maxSteps: number;
}

/** A partial placement, routed. */
interface State {
  readonly targets: readonly number[];
  readonly routing: Routing;
}

/** A state with one more piece placed. It has a `routing` once that has been found, and then `estimate` includes it. */
interface Option {
  readonly parent: State;
  readonly target: number;
  readonly estimate: number;
  /** The estimates of the parent's options that are not yet queued, in the order of the piece's domain. */
  readonly siblings: number[];
  readonly routing: Routing | undefined;
}

const byEstimate = (a: Option, b: Option): number => a.estimate - b.estimate || Number(!a.routing) - Number(!b.routing);

/**
 * Beam search. It places the pieces in the order of the bound's forest, and keeps the most promising partial placements
 * at each level. Each is routed, so what is placed pays its true price of congestion, and the bound's tables, filled
 * only once, estimate the rest. On a full network this finds what depth-first search cannot: that would stay
 * below its first choices for good.
 */
export class Beam {
  readonly #router: Router;
  readonly #routingSteps: number;

  constructor(
    readonly model: Model,
    readonly bound: Bound,
  ) {
    const { least, perArc, perFlow } = ROUTING_STEPS;
    this.#router = new Router(model);
    this.#routingSteps = least + perArc * model.network.arcs.length + perFlow * model.flows.length;
  }

  /** Completes the model's partial placement, with no proof either way, and leaves the model as it found it. */
  *search({ root, width, cutoff, maxSteps }: BeamGoal): Pausable<Solution | undefined> {
    const { clock, pieces, movable } = this.model;
    const deadline = clock.steps + maxSteps;
    const { best: routing } = yield* this.#router.route({
      maxCongestion: cutoff,
      maxSteps: FIRST_ROUTING_FACTOR * this.#routingSteps,
    });
    if (!routing) return undefined;
    const start: State = { targets: pieces.map((piece) => piece.target), routing };
    const unplaced = [root, ...movable.filter((piece) => piece.target === UNPLACED && piece !== root)];
    const restoreDomains = restorerOf(unplaced);
    let states = (yield* this.bound.tighten(unplaced, routing.cost, cutoff)) ? [start] : [];
    const { order } = this.bound.forest;
    for (const [level, vertex] of order.entries()) {
      if (clock.steps > deadline) states = [];
      if (states.length === 0) break;
      states = yield* this.#advance(states, vertex, order.slice(level + 1), width, cutoff);
    }
    this.#enter(start);
    restoreDomains();
    const [best] = states;
    return best && solutionOf(best.targets, best.routing);
  }

  #enter({ targets }: State): void {
    const { clock, movable } = this.model;
    const misplaced = movable.filter((piece) => piece.target !== targets[piece.index]);
    for (const piece of misplaced) move(this.model, piece, UNPLACED);
    for (const piece of misplaced) move(this.model, piece, at(targets, piece.index));
    clock.steps += 3 * movable.length + 20 * misplaced.length;
  }

  /** What the whole would cost with the vertex on each of its targets. `branches` are the other unplaced subtrees. */
  #estimate(state: State, { piece, children }: Vertex, branches: readonly Vertex[]): number[] {
    const { clock, room } = this.model;
    this.#enter(state);
    let elsewhere = state.routing.cost;
    for (const branch of branches) {
      const target = branch.parent?.piece.target;
      elsewhere +=
        target === undefined ? branch.treeCost : this.bound.subtreeCost(branch, target, int(room.freeSlots, target));
    }
    const { targets, size } = piece.domain;
    const estimates: number[] = [];
    for (let index = 0; index < size; index++) {
      const target = int(targets, index);
      let sum = room.fits(target, piece) ? elsewhere : Infinity;
      for (const child of children) sum += this.bound.subtreeCost(child, target, int(room.freeSlots, target) - 1);
      estimates.push(sum);
    }
    for (const { flow, other, inward } of piece.ties) {
      if (other.target === UNPLACED) continue;
      const distances = inward.distancesFrom(other.target);
      for (let index = 0; index < size; index++) {
        estimates[index] = (estimates[index] as number) + charge(flow.weight, real(distances, int(targets, index)));
      }
    }
    clock.steps += 100 + size * (3 + piece.ties.length);
    return estimates;
  }

  /** Gives the option its routing, unless it is ruled out. */
  *#routed(option: Option, piece: Piece, cutoff: number): Pausable<Option | undefined> {
    const { parent, target, estimate } = option;
    this.#enter(parent);
    if (this.bound.exits.surcharge(piece, target, cutoff - estimate) === Infinity) return undefined;
    move(this.model, piece, target);
    const { best } = yield* this.#router.route({
      maxCongestion: parent.routing.congestion + cutoff - estimate,
      maxSteps: this.#routingSteps,
      base: parent.routing,
    });
    return best && { ...option, estimate: estimate + (best.congestion - parent.routing.congestion), routing: best };
  }

  /** The next level: the best ways to add `vertex` to the states, best first. Options are routed only as they come up. */
  *#advance(
    states: readonly State[],
    vertex: Vertex,
    later: readonly Vertex[],
    width: number,
    cutoff: number,
  ): Pausable<State[]> {
    const { clock, movable, flows } = this.model;
    const { piece } = vertex;
    const toCome = new Set(later.map((each) => each.piece));
    const branches = later.filter(({ parent }) => !parent || (parent !== vertex && !toCome.has(parent.piece)));
    const frontier = movable.filter((each) => !toCome.has(each) && each.ties.some(({ other }) => toCome.has(other)));
    clock.steps += 200 + 10 * movable.length + 5 * flows.length;

    const queue = new TinyQueue<Option>([], byEstimate);
    const offerBest = (parent: State, siblings: number[]) => {
      const index = indexOfLeast(siblings);
      const estimate = at(siblings, index);
      if (estimate < cutoff)
        queue.push({ parent, target: int(piece.domain.targets, index), estimate, siblings, routing: undefined });
      siblings[index] = Infinity;
      clock.steps += 100 + siblings.length / 2;
    };
    for (const state of states) {
      offerBest(state, this.#estimate(state, vertex, branches));
      if (clock.pauseIsDue()) yield;
    }

    const next: State[] = [];
    const alike = new Map<string, number>();
    let triesLeft = TRIES.perState * width + TRIES.extra;
    for (let option = queue.pop(); option && next.length < width; option = queue.pop()) {
      const { parent, target, siblings, routing } = option;
      if (!routing && triesLeft-- <= 0) continue;
      if (!routing) offerBest(parent, siblings);
      const key = frontier.map((each) => (each === piece ? target : parent.targets[each.index])).join();
      const count = alike.get(key) ?? 0;
      if (count === MAX_ALIKE) continue;
      if (routing) {
        alike.set(key, count + 1);
        next.push({ targets: parent.targets.with(piece.index, target), routing });
        continue;
      }
      const ready = yield* this.#routed(option, piece, cutoff);
      if (ready) queue.push(ready);
      if (clock.pauseIsDue()) yield;
    }
    return next;
  }
}

function indexOfLeast(values: readonly number[]): number {
  let least = 0;
  for (let index = 1; index < values.length; index++)
    if ((values[index] as number) < (values[least] as number)) least = index;
  return least;
}
