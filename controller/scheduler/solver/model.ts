import { at, int, real } from "./indexed.ts";
import { type Arc, createNetwork, Metric, type Network, type Path } from "./metric.ts";
import { PathFinder } from "./paths.ts";
import type { Demand, Problem } from "./problem.ts";
import { type Occupant, Room } from "./room.ts";
import type { Pausable, StepClock } from "./step-clock.ts";
import { SLACK } from "./tolerance.ts";

export const UNPLACED = -1;

/** A node as the search represents it. */
export interface Piece extends Occupant {
  readonly index: number;
  readonly domain: Domain;
  /** The flows at this piece, each seen from here, the heaviest first. */
  readonly ties: Tie[];
  target: number;
  /** How often placing it has led straight to a dead end. Searches begin with the pieces that are hard to place. */
  deadEnds: number;
}

/** A demand as the search represents it. */
export interface Flow {
  readonly index: number;
  readonly from: Piece;
  readonly to: Piece;
  readonly weight: number;
  readonly bandwidthMbps: number;
  readonly oneWay: boolean;
  /** Measures from the target of `from` to that of `to`. */
  readonly forward: Metric;
  /** Gives the same distances, starting at the target of `to`. */
  readonly backward: Metric;
  readonly paths: PathFinder;
}

/** A flow seen from one of its ends. */
export interface Tie {
  readonly flow: Flow;
  readonly other: Piece;
  /** Measures from the target of `other`. */
  readonly inward: Metric;
}

/** A problem made ready for search, with the partial placement that the search is looking at. */
export interface Model {
  readonly problem: Problem;
  readonly clock: StepClock;
  readonly network: Network;
  readonly room: Room;
  readonly pieces: readonly Piece[];
  /** The pieces with a choice of target. */
  readonly movable: readonly Piece[];
  readonly flows: readonly Flow[];
}

/** A target for every piece and a path for every flow, within all limits. */
export interface Solution {
  readonly targets: readonly number[];
  readonly paths: readonly Path[];
  readonly cost: number;
}

/** Builds the model with nothing placed. */
export function* createModel(problem: Problem, clock: StepClock): Pausable<Model> {
  const network = createNetwork(problem);
  const room = new Room(problem);
  clock.steps += 30 * (network.size + network.arcs.length);
  if (clock.pauseIsDue()) yield;
  const pieces = problem.nodes.map(({ requests, candidates }, index): Piece => {
    const targets = candidates.map((candidate) => candidate.target);
    const padded = new Float64Array(room.resources);
    padded.set(requests);
    clock.steps += 10 * network.size;
    const spreads = room.spreads.filter((_, spread) => problem.spreads?.[spread]?.nodes.includes(index));
    return {
      index,
      requests: padded,
      spreads,
      domain: new Domain(targets, network.size),
      ties: [],
      target: UNPLACED,
      deadEnds: 0,
    };
  });
  const pathFinderOf = createPathFinders(network, clock);
  const flows: Flow[] = [];
  for (const [index, demand] of problem.demands.entries()) {
    const { weight, bandwidthMbps, oneWay = false } = demand;
    const from = at(pieces, demand.from);
    const to = at(pieces, demand.to);
    const paths = pathFinderOf(demand);
    const { forward, backward } = paths;
    const flow = { index, from, to, weight, bandwidthMbps, oneWay, forward, backward, paths };
    flows.push(flow);
    if (clock.pauseIsDue()) yield;
    if (from === to) continue;
    from.ties.push({ flow, other: to, inward: backward });
    to.ties.push({ flow, other: from, inward: forward });
  }
  for (const { ties } of pieces) ties.sort((a, b) => b.flow.bandwidthMbps - a.flow.bandwidthMbps);
  return { problem, clock, network, room, pieces, movable: pieces.filter((piece) => piece.domain.size > 1), flows };
}

/** Demands that are shut out of the same arcs, and have the same latency bound, share their metrics and caches. */
function createPathFinders(network: Network, clock: StepClock): (demand: Demand) => PathFinder {
  const { arcs } = network;
  const known = new Map<string, PathFinder>();
  return ({ bandwidthMbps, oneWay = false, maxLatency = Infinity }) => {
    const hasRoom = (id: number) => bandwidthMbps <= at(arcs, id).freeMbps + SLACK;
    // A wider demand is shut out of the same arcs and more, so their number tells which they are.
    const key = `${maxLatency}:${oneWay}:${arcs.reduce((count, { id }) => count + Number(hasRoom(id)), 0)}`;
    clock.steps += arcs.length;
    const measure = (usable: (arc: Arc) => boolean) => new Metric(network, clock, usable, maxLatency);
    let finder = known.get(key);
    if (!finder) {
      const forward = measure(({ id }) => hasRoom(id) && (oneWay || hasRoom(id ^ 1)));
      finder = new PathFinder(forward, oneWay ? measure(({ id }) => hasRoom(id ^ 1)) : forward, oneWay);
      known.set(key, finder);
    }
    return finder;
  };
}

/** What a weight pays for a distance. No path stays no path, even at weight 0. */
export const charge = (weight: number, distance: number): number =>
  distance === Infinity ? Infinity : weight * distance;

/** What the flows with both ends placed would cost if each had the network to itself. */
export function uncongestedCost({ flows, clock }: Model): number {
  let cost = 0;
  for (const { from, to, weight, forward } of flows) {
    if (from.target === UNPLACED || to.target === UNPLACED) continue;
    cost += charge(weight, real(forward.distancesFrom(from.target), to.target));
  }
  clock.steps += 3 * flows.length;
  return cost;
}

/** Moves a piece to a target, or off its target with `UNPLACED`. The caller checks that it fits. */
export function move({ room }: Model, piece: Piece, target: number): void {
  if (piece.target !== UNPLACED) room.book(piece.target, piece, -1);
  if (target !== UNPLACED) room.book(target, piece, 1);
  piece.target = target;
}

/** Returns what gives the pieces back the targets that their domains have now. */
export function restorerOf(pieces: readonly Piece[]): () => void {
  const sizes = pieces.map((piece) => piece.domain.size);
  return () => {
    for (const [index, piece] of pieces.entries()) piece.domain.size = at(sizes, index);
  };
}

/**
 * The targets that a node may still take: the first `size` of `targets`. Removal only moves a target past the
 * end, so putting `size` back undoes it.
 */
class Domain {
  readonly targets: Int32Array;
  size: number;
  readonly #position: Int32Array;

  constructor(targets: readonly number[], fleetSize: number) {
    this.targets = new Int32Array(targets);
    this.size = targets.length;
    this.#position = new Int32Array(fleetSize).fill(fleetSize);
    for (let index = 0; index < this.size; index++) this.#position[int(this.targets, index)] = index;
  }

  has(target: number): boolean {
    return int(this.#position, target) < this.size;
  }

  /** Removes a member. It is safe to call while walking `targets` from the end. */
  remove(target: number): void {
    const index = int(this.#position, target);
    const last = int(this.targets, --this.size);
    this.targets[index] = last;
    this.#position[last] = index;
    this.targets[this.size] = target;
    this.#position[target] = this.size;
  }
}
