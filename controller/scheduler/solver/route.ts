import { at, real } from "./indexed.ts";
import type { Path } from "./metric.ts";
import { type Flow, type Model, UNPLACED } from "./model.ts";
import type { Pausable } from "./step-clock.ts";
import { justBelow, SLACK } from "./tolerance.ts";

export interface Routing {
  /** The cheapest set of paths found below the cutoff, in the order of the flows that have both ends placed. */
  readonly best: { readonly paths: readonly Path[]; readonly cost: number } | undefined;
  /** Whether every alternative was ruled out. */
  readonly complete: boolean;
}

/** Routes the flows whose ends are both placed, at the least cost below `cutoff`, in about `maxSteps` at most. */
export type Router = (cutoff: number, maxSteps: number) => Pausable<Routing>;

interface RoutedFlow {
  readonly flow: Flow;
  path: Path;
  /** Ids of arcs that the path must avoid. */
  banned: readonly number[];
  /** Ids of arcs that the path is taken to book: an earlier branch covered its leaving them. */
  readonly kept: number[];
}

/** A flow's cheapest path around one more arc, and what that adds to the cost. */
interface Diversion {
  readonly routed: RoutedFlow;
  readonly banned: readonly number[];
  readonly path: Path | undefined;
  readonly extra: number;
}

/** Finite, so that two of them can be subtracted when sorting. */
const NO_DETOUR = Number.MAX_VALUE;

const books = ({ flow, path }: RoutedFlow, arc: number): boolean =>
  flow.bandwidthMbps > 0 && path.arcs.some(({ id }) => id === arc || (!flow.oneWay && id === (arc ^ 1)));

/**
 * Conflict-based search. Every flow takes its cheapest path. Where that overbooks an arc, one of the flows there
 * must leave it, and each choice is a branch. A ban never makes a path cheaper, so a branch's cost is its bound.
 */
export function createRouter({ network, flows, clock }: Model): Router {
  const load = new Float64Array(network.arcs.length);

  function findOverbooked(routedFlows: readonly RoutedFlow[]): number[] {
    const overbooked: number[] = [];
    const book = (id: number, mbps: number) => {
      load[id] = real(load, id) + mbps;
      if (real(load, id) > at(network.arcs, id).freeMbps + SLACK && !overbooked.includes(id)) overbooked.push(id);
    };
    for (const { flow, path } of routedFlows) {
      for (const { id } of path.arcs) {
        book(id, flow.bandwidthMbps);
        if (!flow.oneWay) book(id ^ 1, flow.bandwidthMbps);
      }
      clock.steps += 20 + 10 * path.arcs.length;
    }
    for (const { path } of routedFlows) for (const { id } of path.arcs) load[id] = load[id ^ 1] = 0;
    return overbooked;
  }

  /** A few flows that cannot all stay on the arc, less those that have to. */
  function mustYield(routedFlows: readonly RoutedFlow[], arc: number): RoutedFlow[] {
    clock.steps += 30 + 10 * routedFlows.length;
    let free = at(network.arcs, arc).freeMbps + SLACK;
    for (const routed of routedFlows) if (routed.kept.includes(arc)) free -= routed.flow.bandwidthMbps;
    const rivals = routedFlows.filter((routed) => !routed.kept.includes(arc) && books(routed, arc));
    rivals.sort((a, b) => b.flow.bandwidthMbps - a.flow.bandwidthMbps);
    let count = 0;
    while (free >= 0 && count < rivals.length) free -= at(rivals, count++).flow.bandwidthMbps;
    return rivals.slice(0, count);
  }

  function divert(routed: RoutedFlow, arc: number): Diversion {
    const { from, to, forward, oneWay, weight } = routed.flow;
    const banned = oneWay ? [...routed.banned, arc] : [...routed.banned, arc, arc ^ 1];
    const path = forward.detour(from.target, to.target, banned);
    return { routed, banned, path, extra: path ? weight * (path.price - routed.path.price) : NO_DETOUR };
  }

  return function* route(cutoff, maxSteps) {
    const deadline = clock.steps + maxSteps;
    const routedFlows: RoutedFlow[] = [];
    let best: Routing["best"];
    let complete = true;

    function* resolve(): Pausable<void> {
      const cost = routedFlows.reduce((sum, { flow, path }) => sum + flow.weight * path.price, 0);
      if (cost >= cutoff) return;
      const overbooked = findOverbooked(routedFlows);
      if (overbooked.length === 0) {
        best = { paths: routedFlows.map((routed) => routed.path), cost };
        cutoff = justBelow(cost);
        return;
      }
      if (clock.steps > deadline) {
        complete = false;
        return;
      }
      // The conflict that is dearest to settle goes first, so that a dead end is not rediscovered under each other.
      let worst = { arc: 0, branches: [] as Diversion[], extra: -Infinity };
      for (const arc of overbooked) {
        const branches: Diversion[] = [];
        for (const routed of mustYield(routedFlows, arc)) {
          branches.push(divert(routed, arc));
          if (clock.pauseIsDue()) yield;
        }
        const extra = branches.sort((a, b) => a.extra - b.extra)[0]?.extra ?? NO_DETOUR;
        if (extra === NO_DETOUR || cost + extra >= cutoff) return;
        if (extra > worst.extra) worst = { arc, branches, extra };
        if (clock.steps > deadline) break;
      }
      const { arc, branches } = worst;
      for (const { routed, banned, path } of branches) {
        if (path) {
          const before = { path: routed.path, banned: routed.banned };
          Object.assign(routed, { path, banned });
          yield* resolve();
          Object.assign(routed, before);
        }
        routed.kept.push(arc);
      }
      for (const { routed } of branches) routed.kept.pop();
    }

    for (const flow of flows) {
      if (flow.from.target === UNPLACED || flow.to.target === UNPLACED) continue;
      const path = flow.forward.cheapestPath(flow.from.target, flow.to.target);
      if (!path) return { best, complete };
      routedFlows.push({ flow, path, banned: [], kept: [] });
      clock.steps += 10;
      if (clock.pauseIsDue()) yield;
    }
    yield* resolve();
    return { best, complete };
  };
}
