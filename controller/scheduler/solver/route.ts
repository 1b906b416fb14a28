import { at, real } from "./indexed.ts";
import type { Pausable } from "./meter.ts";
import type { Path } from "./metric.ts";
import { type Flow, type Model, UNPLACED } from "./model.ts";
import { justBelow, SLACK } from "./tolerance.ts";

export interface Routing {
  /** The cheapest set of paths found below the cutoff, in the order of the flows that have both ends placed. */
  readonly best: { readonly paths: readonly Path[]; readonly cost: number } | undefined;
  /** Whether every alternative was ruled out. */
  readonly complete: boolean;
}

/** Routes the flows whose ends are both placed, at the least cost below `cutoff`, in about `maxSteps` at most. */
export type Router = (cutoff: number, maxSteps: number) => Pausable<Routing>;

interface Trip {
  readonly flow: Flow;
  path: Path;
  /** Ids of arcs that the path must avoid. */
  banned: readonly number[];
  /** Ids of arcs that the path is taken to book: an earlier branch covered its leaving them. */
  readonly kept: number[];
}

/** A trip's cheapest way around one more arc, and what that adds to the cost. */
interface Diversion {
  readonly trip: Trip;
  readonly banned: readonly number[];
  readonly path: Path | undefined;
  readonly extra: number;
}

/** Finite, so that two of them can be subtracted when sorting. */
const NO_DETOUR = Number.MAX_VALUE;

const books = ({ flow, path }: Trip, arc: number): boolean =>
  flow.bandwidthMbps > 0 && path.arcs.some(({ id }) => id === arc || (!flow.oneWay && id === (arc ^ 1)));

/**
 * Conflict-based search. Every flow takes its cheapest path. Where that overbooks an arc, one of the flows there
 * must leave it, and each choice is a branch. A ban never makes a path cheaper, so a branch's cost is its bound.
 */
export function createRouter({ network, flows, meter }: Model): Router {
  const load = new Float64Array(network.arcs.length);

  function findOverbooked(trips: readonly Trip[]): number[] {
    const overbooked: number[] = [];
    const book = (id: number, mbps: number) => {
      load[id] = real(load, id) + mbps;
      if (real(load, id) > at(network.arcs, id).freeMbps + SLACK && !overbooked.includes(id)) overbooked.push(id);
    };
    for (const { flow, path } of trips) {
      for (const { id } of path.arcs) {
        book(id, flow.bandwidthMbps);
        if (!flow.oneWay) book(id ^ 1, flow.bandwidthMbps);
      }
      meter.steps += 20 + 10 * path.arcs.length;
    }
    for (const { path } of trips) for (const { id } of path.arcs) load[id] = load[id ^ 1] = 0;
    return overbooked;
  }

  /** A few trips that cannot all stay on the arc, less those that have to. */
  function mustYield(trips: readonly Trip[], arc: number): Trip[] {
    meter.steps += 30 + 10 * trips.length;
    let free = at(network.arcs, arc).freeMbps + SLACK;
    for (const trip of trips) if (trip.kept.includes(arc)) free -= trip.flow.bandwidthMbps;
    const rivals = trips.filter((trip) => !trip.kept.includes(arc) && books(trip, arc));
    rivals.sort((a, b) => b.flow.bandwidthMbps - a.flow.bandwidthMbps);
    let count = 0;
    while (free >= 0 && count < rivals.length) free -= at(rivals, count++).flow.bandwidthMbps;
    return rivals.slice(0, count);
  }

  function divert(trip: Trip, arc: number): Diversion {
    const { from, to, forward, oneWay, weight } = trip.flow;
    const banned = oneWay ? [...trip.banned, arc] : [...trip.banned, arc, arc ^ 1];
    const path = forward.detour(from.target, to.target, banned);
    return { trip, banned, path, extra: path ? weight * (path.price - trip.path.price) : NO_DETOUR };
  }

  return function* route(cutoff, maxSteps) {
    const deadline = meter.steps + maxSteps;
    const trips: Trip[] = [];
    let best: Routing["best"];
    let complete = true;

    function* resolve(): Pausable<void> {
      const cost = trips.reduce((sum, { flow, path }) => sum + flow.weight * path.price, 0);
      if (cost >= cutoff) return;
      const overbooked = findOverbooked(trips);
      if (overbooked.length === 0) {
        best = { paths: trips.map((trip) => trip.path), cost };
        cutoff = justBelow(cost);
        return;
      }
      if (meter.steps > deadline) {
        complete = false;
        return;
      }
      // The conflict that is dearest to settle goes first, so that a dead end is not rediscovered under each other.
      let worst = { arc: 0, branches: [] as Diversion[], extra: -Infinity };
      for (const arc of overbooked) {
        const branches: Diversion[] = [];
        for (const trip of mustYield(trips, arc)) {
          branches.push(divert(trip, arc));
          if (meter.pauseIsDue()) yield;
        }
        const extra = branches.sort((a, b) => a.extra - b.extra)[0]?.extra ?? NO_DETOUR;
        if (extra === NO_DETOUR || cost + extra >= cutoff) return;
        if (extra > worst.extra) worst = { arc, branches, extra };
        if (meter.steps > deadline) break;
      }
      const { arc, branches } = worst;
      for (const { trip, banned, path } of branches) {
        if (path) {
          const before = { path: trip.path, banned: trip.banned };
          Object.assign(trip, { path, banned });
          yield* resolve();
          Object.assign(trip, before);
        }
        trip.kept.push(arc);
      }
      for (const { trip } of branches) trip.kept.pop();
    }

    for (const flow of flows) {
      if (flow.from.target === UNPLACED || flow.to.target === UNPLACED) continue;
      const path = flow.forward.cheapestPath(flow.from.target, flow.to.target);
      if (!path) return { best, complete };
      trips.push({ flow, path, banned: [], kept: [] });
      meter.steps += 10;
      if (meter.pauseIsDue()) yield;
    }
    yield* resolve();
    return { best, complete };
  };
}
