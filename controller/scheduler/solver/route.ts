import { at, real } from "./indexed.ts";
import { type Flow, type Model, type Solution, UNPLACED } from "./model.ts";
import type { KnownPath } from "./paths.ts";
import type { Pausable } from "./step-clock.ts";
import { justBelow, SLACK } from "./tolerance.ts";

/** Paths within all limits for the flows that have both ends placed. The lists are indexed by flow. */
export interface Routing {
  readonly paths: readonly (KnownPath | undefined)[];
  /** Flows have the same number here if they had to be routed together. */
  readonly groups: readonly number[];
  readonly cost: number;
  /** The part of the cost that the flows pay for getting out of each other's way. */
  readonly congestion: number;
}

export interface RoutingGoal {
  /** Only routings with less congestion than this are wanted. */
  readonly maxCongestion: number;
  readonly maxSteps: number;
  /** A routing of some of the same flows to build on. The outcome is only as well proved as this one was. */
  readonly base?: Routing | undefined;
}

/** The cheapest that was found, and whether every alternative was ruled out. */
export interface Outcome<T> {
  readonly best: T | undefined;
  readonly complete: boolean;
}

/** For a routing that was made with every piece placed. */
export function solutionOf(targets: readonly number[], { paths, cost }: Routing): Solution {
  return { targets, paths: paths.filter((path) => path !== undefined), cost };
}

interface RoutedFlow {
  readonly flow: Flow;
  readonly cheapest: KnownPath;
  path: KnownPath;
  /** Ids of arcs that the path is taken to book: an earlier branch covered its leaving them. */
  readonly kept: number[];
}

/** A flow's cheapest path around one more arc, and what that adds to the cost. */
interface Diversion {
  readonly routed: RoutedFlow;
  readonly path: KnownPath;
  readonly extra: number;
}

/** An overbooked arc, and a few flows that cannot all stay on it, heaviest first. */
interface Conflict {
  readonly arc: number;
  readonly rivals: readonly RoutedFlow[];
}

/** The search of one group's paths, as if no other flow existed. */
interface GroupSearch {
  readonly group: readonly RoutedFlow[];
  readonly deadline: number;
  /** Falls with each better routing. */
  maxCongestion: number;
  best: KnownPath[] | undefined;
  complete: boolean;
}

const books = ({ flow, path }: RoutedFlow, arc: number): boolean =>
  flow.bandwidthMbps > 0 && path.arcs.some(({ id }) => id === arc || (!flow.oneWay && id === (arc ^ 1)));

const congestionOf = (routedFlows: readonly RoutedFlow[]): number =>
  routedFlows.reduce((sum, { flow, path, cheapest }) => sum + flow.weight * (path.price - cheapest.price), 0);

const lightestMbps = ({ rivals }: Conflict): number => rivals.at(-1)?.flow.bandwidthMbps ?? Infinity;

/**
 * Conflict-based search. Every flow takes its cheapest path. Where that overbooks an arc, one of the flows there
 * must leave it, and each choice is a branch. A ban never makes a path cheaper, so a branch's cost is its bound.
 *
 * Flows are searched together only once they have been found to conflict. So conflicts in different places add up
 * and do not multiply, and those that the base has settled are not searched again.
 */
export class Router {
  /** For each arc, the bandwidth that is free, and what the paths in hand book of it. */
  readonly #limits: Float64Array;
  readonly #load: Float64Array;
  /** The groups before any conflict: one for each flow. */
  readonly #separate: readonly number[];

  constructor(readonly model: Model) {
    this.#limits = new Float64Array(model.network.arcs.map(({ freeMbps }) => freeMbps + SLACK));
    this.#load = new Float64Array(this.#limits.length);
    this.#separate = model.flows.map(({ index }) => index);
  }

  *route({ maxCongestion, maxSteps, base }: RoutingGoal): Pausable<Outcome<Routing>> {
    const { flows, clock } = this.model;
    const deadline = clock.steps + maxSteps;
    const routedFlows: RoutedFlow[] = [];
    let groups = base?.groups ?? this.#separate;
    let complete = true;
    for (const flow of flows) {
      if (flow.from.target === UNPLACED || flow.to.target === UNPLACED) continue;
      const cheapest = flow.paths.cheapest(flow.from.target, flow.to.target);
      if (!cheapest) return { best: undefined, complete };
      routedFlows.push({ flow, cheapest, path: base?.paths[flow.index] ?? cheapest, kept: [] });
      clock.steps += 10;
      if (clock.pauseIsDue()) yield;
    }

    for (let [conflict] = this.#findConflicts(routedFlows); conflict; [conflict] = this.#findConflicts(routedFlows)) {
      const met = conflict.rivals.map(({ flow }) => at(groups, flow.index));
      // A group that was too hard to prove would be so again each time it grew. The steps left go to one last search.
      const isLast = !complete;
      groups = groups.map((group) => (isLast || met.includes(group) ? at(met, 0) : group));
      const merged = routedFlows.filter(({ flow }) => groups[flow.index] === met[0]);
      const elsewhere = congestionOf(routedFlows) - congestionOf(merged);
      const outcome: GroupSearch = {
        group: merged,
        deadline: isLast ? deadline : (clock.steps + deadline) / 2,
        maxCongestion: maxCongestion - elsewhere,
        best: undefined,
        complete: true,
      };
      for (const routed of merged) routed.path = routed.cheapest;
      yield* this.#resolve(outcome);
      complete &&= outcome.complete;
      if (!outcome.best) return { best: undefined, complete };
      for (const [index, routed] of merged.entries()) routed.path = at(outcome.best, index);
    }

    const congestion = congestionOf(routedFlows);
    if (congestion >= maxCongestion) return { best: undefined, complete };
    const paths = flows.map((): KnownPath | undefined => undefined);
    let cost = 0;
    for (const { flow, path } of routedFlows) {
      paths[flow.index] = path;
      cost += flow.weight * path.price;
    }
    return { best: { paths, groups, cost, congestion }, complete };
  }

  #book(id: number, mbps: number, overbooked: number[]): void {
    this.#load[id] = real(this.#load, id) + mbps;
    if (real(this.#load, id) > real(this.#limits, id) && !overbooked.includes(id)) overbooked.push(id);
  }

  /** Those among the heaviest flows come first. Such flows have the fewest paths, so a dead end shows soonest. */
  #findConflicts(routedFlows: readonly RoutedFlow[]): Conflict[] {
    const overbooked: number[] = [];
    for (const { flow, path } of routedFlows) {
      for (const { id } of path.arcs) {
        this.#book(id, flow.bandwidthMbps, overbooked);
        if (!flow.oneWay) this.#book(id ^ 1, flow.bandwidthMbps, overbooked);
      }
      this.model.clock.steps += 8 + 5 * path.arcs.length;
    }
    for (const { path } of routedFlows) for (const { id } of path.arcs) this.#load[id] = this.#load[id ^ 1] = 0;
    if (overbooked.length === 0) return [];
    // One direction stands for its link. If the other is still overbooked afterwards, it comes up again.
    const arcs = overbooked.filter((id) => id % 2 === 0 || !overbooked.includes(id ^ 1));
    return arcs.map((arc) => this.#conflictOn(arc, routedFlows)).sort((a, b) => lightestMbps(b) - lightestMbps(a));
  }

  #conflictOn(arc: number, routedFlows: readonly RoutedFlow[]): Conflict {
    this.model.clock.steps += 50 + 8 * routedFlows.length;
    let free = real(this.#limits, arc);
    for (const routed of routedFlows) if (routed.kept.includes(arc)) free -= routed.flow.bandwidthMbps;
    const rivals = routedFlows.filter((routed) => !routed.kept.includes(arc) && books(routed, arc));
    rivals.sort((a, b) => b.flow.bandwidthMbps - a.flow.bandwidthMbps);
    let count = 0;
    while (free >= 0 && count < rivals.length) free -= at(rivals, count++).flow.bandwidthMbps;
    return { arc, rivals: rivals.slice(0, count) };
  }

  /** The ways to settle a conflict that add less than `allowance`, cheapest first. */
  #divert({ arc, rivals }: Conflict, allowance: number): Diversion[] {
    const diversions: Diversion[] = [];
    for (const routed of rivals) {
      const path = routed.flow.paths.around(routed.path, arc);
      const extra = path ? routed.flow.weight * (path.price - routed.path.price) : Infinity;
      if (path && extra < allowance) diversions.push({ routed, path, extra });
    }
    this.model.clock.steps += 20 * rivals.length;
    return diversions.sort((a, b) => a.extra - b.extra);
  }

  /** Tries each way to settle one of the group's conflicts, and then the rest. Leaves the paths as it found them. */
  *#resolve(search: GroupSearch): Pausable<void> {
    const { group, deadline } = search;
    const congestion = congestionOf(group);
    if (congestion >= search.maxCongestion) return;
    const conflicts = this.#findConflicts(group);
    if (conflicts.length === 0) {
      search.best = group.map((routed) => routed.path);
      search.maxCongestion = justBelow(congestion);
      return;
    }
    if (this.model.clock.steps > deadline) {
      search.complete = false;
      return;
    }
    // The first conflict is settled, unless another leaves no choice.
    let chosen: { arc: number; branches: Diversion[] } | undefined;
    for (const conflict of conflicts) {
      const branches = this.#divert(conflict, search.maxCongestion - congestion);
      if (!chosen || branches.length <= 1) chosen = { arc: conflict.arc, branches };
      if (this.model.clock.pauseIsDue()) yield;
      if (branches.length <= 1 || this.model.clock.steps > deadline) break;
    }
    const { arc = 0, branches = [] } = chosen ?? {};
    for (const { routed, path } of branches) {
      const before = routed.path;
      routed.path = path;
      yield* this.#resolve(search);
      routed.path = before;
      routed.kept.push(arc);
    }
    for (const { routed } of branches) routed.kept.pop();
  }
}
