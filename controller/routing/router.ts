// Every path that follows a change in the network comes from `cheapest`. A rule takes it at once, by `findPath`, and
// a graph then books the same one, by `routePairs`, so traffic moves once. Only a path that breaks one of the graph's
// limits, or ends on a Dedicated target, is left to the solver.
import TinyQueue from "tinyqueue";
import { groupBy } from "../../base/group-by.ts";
import { same } from "../../base/same.ts";
import { isTrue } from "../../resources/conditions.ts";
import type { Hop } from "../../resources/flow-rule.ts";
import type { GraphPath } from "../../resources/service-graph.ts";
import { defineIndex, derive, type Fleet } from "../state/fleet.ts";
import type { Pair } from "../state/graph-members.ts";
import { liveLinks, liveMode } from "../state/topology.ts";
import { type Booking, joins, pathFor } from "./bookings.ts";

/** One direction of a Link. */
export interface Arc extends Hop {
  readonly link: string;
  readonly mtu: number;
  readonly cost: number;
}

/** Absorbs the rounding in sums of costs. */
const TOLERANCE = 1e-9;

/** The arcs out of each Shared target, over links to other Shared targets. */
const arcs = derive((fleet): ReadonlyMap<string, readonly Arc[]> => {
  const all = liveLinks(fleet)
    .filter(({ a, b }) => liveMode(fleet, a.target) === "Shared" && liveMode(fleet, b.target) === "Shared")
    .flatMap(({ name: link, a, b, mbps, mtu = Infinity }) => [
      { link, from: a.target, out: a.port, to: b.target, in: b.port, cost: 1000 / mbps, mtu },
      { link, from: b.target, out: b.port, to: a.target, in: a.port, cost: 1000 / mbps, mtu },
    ]);
  return groupBy(all, ({ from }) => from);
});

/** The arcs out of one target, so that a rule is not woken by a link that is far from its path. */
export const arcsFrom = derive((fleet, target: string) => arcs(fleet).get(target));

const notReady = defineIndex("P4Target", (target) => (isTrue(target, "Ready") ? [] : [target.metadata.name]));

/** The targets that cannot be told of a new path just now. */
const unready = derive((fleet): ReadonlyMap<string, true> => {
  const names = fleet.survey(notReady).map(({ metadata }) => metadata.name);
  return new Map(names.sort().map((name) => [name, true]));
});

interface Reach {
  readonly target: string;
  readonly cost: number;
  readonly via?: { readonly arc: Arc; readonly before: Reach };
}

/** Dijkstra's search, over the arcs that `arcsOut` gives. */
export function search(from: string, to: string, arcsOut: (target: string) => readonly Arc[]): Arc[] | undefined {
  const best = new Map([[from, 0]]);
  const frontier = new TinyQueue<Reach>([{ target: from, cost: 0 }], (a, b) => a.cost - b.cost);
  for (let here = frontier.pop(); here; here = frontier.pop()) {
    if (here.target === to) {
      const path: Arc[] = [];
      for (let step = here.via; step; step = step.before.via) path.unshift(step.arc);
      return path;
    }
    if (here.cost > (best.get(here.target) ?? 0)) continue;
    for (const arc of arcsOut(here.target)) {
      const cost = here.cost + arc.cost;
      if (cost + TOLERANCE >= (best.get(arc.to) ?? Infinity)) continue;
      best.set(arc.to, cost);
      frontier.push({ target: arc.to, cost, via: { arc, before: here } });
    }
  }
  return undefined;
}

/** The cheapest path that goes around unready targets. It is proved `optimal` if the search met none. */
const cheapest = derive((fleet, from: string, to: string): { links: string[]; optimal: boolean } | undefined => {
  const [network, avoided] = [arcs(fleet), unready(fleet)];
  const isOpen = (arc: Arc): boolean => arc.to === to || arc.to === from || !avoided.has(arc.to);
  let optimal = true;
  const path = search(from, to, (target) => {
    const all = network.get(target) ?? [];
    if (all.every(isOpen)) return all;
    optimal = false;
    return all.filter(isOpen);
  });
  return path && { links: path.map(({ link }) => link), optimal };
});

/** The arcs that hops or Link names stand for, starting at a target. Undefined if one of them does not work. */
export function walk(fleet: Fleet, from: string, steps: readonly (Hop | string)[] | undefined): Arc[] | undefined {
  if (!steps) return undefined;
  const walked: Arc[] = [];
  for (const step of steps) {
    const arc = arcsFrom(fleet, walked.at(-1)?.to ?? from)?.find((each) =>
      typeof step === "string" ? each.link === step : same(hopOf(each), step),
    );
    if (!arc) return undefined;
    walked.push(arc);
  }
  return walked;
}

export const hopOf = ({ out, to, in: port }: Arc): Hop => ({ out, to, in: port });

/** Whether every Link of a path works. */
export const isUp = (fleet: Fleet, from: string, hops: readonly Hop[]): boolean =>
  walk(fleet, from, hops) !== undefined;

const lengthOf = (path: Arc[] | undefined): number => path?.reduce((sum, arc) => sum + arc.cost, 0) ?? Infinity;

/** The path in use wins a tie, so that traffic is not moved for nothing. */
export const cheaperOf = (current: Arc[] | undefined, other: Arc[] | undefined): Arc[] | undefined =>
  lengthOf(current) <= lengthOf(other) + TOLERANCE ? current : other;

interface Known extends Booking {
  /** The paths that the switches have been given: the one in use, and then the spares. */
  readonly laid: readonly (readonly Hop[])[];
}

/** A rule's path from one Shared target to another: the booked one if all of its links work, or else the cheapest. */
export function findPath(fleet: Fleet, from: string, to: string, known: Known): readonly Hop[] | undefined {
  if (from === to) return [];
  const [inUse, ...spares] = known.laid;
  const current = walk(fleet, from, inUse);
  // While packets are being lost, a spare that works is taken first, since a better path would be a round later.
  const canBeTold = (path: readonly Hop[]): boolean => path.every((step) => !unready(fleet).has(step.to));
  const rescue = current ? undefined : spares.find((spare) => walk(fleet, from, spare) && canBeTold(spare));
  if (rescue) return rescue;

  const booked = walk(fleet, from, known.booked);
  if (booked?.at(-1)?.to === to) return booked.map(hopOf);

  // A graph books one path for both directions, so its reverse rule must break ties as the forward one does.
  const links = known.isBack ? cheapest(fleet, to, from)?.links.toReversed() : cheapest(fleet, from, to)?.links;
  return cheaperOf(current, walk(fleet, from, links))?.map(hopOf);
}

/** The cheapest path for each of a graph's pairs, whatever its limits. Undefined if the fabric does not join one. */
export function routePairs(
  fleet: Fleet,
  pairs: readonly Pair[],
  booked: readonly GraphPath[],
): { paths: GraphPath[]; optimal: boolean } | undefined {
  const bookedFrom = groupBy(booked, ({ from }) => from);
  const routed = { paths: [] as GraphPath[], optimal: true };
  for (const pair of pairs) {
    const [from = "", to = ""] = [pair.from.target, pair.to.target];
    const best = liveMode(fleet, from) === "Shared" ? cheapest(fleet, from, to) : undefined;
    const current = bookedFrom.get(pair.from.label)?.find((path) => joins(path, pair));
    const kept = walk(fleet, from, current?.cables);
    const path = best && cheaperOf(kept?.at(-1)?.to === to ? kept : undefined, walk(fleet, from, best.links));
    if (!path) return undefined;
    const [targets, links] = [path.map((arc) => arc.to), path.map((arc) => arc.link)];
    routed.paths.push(pathFor(pair, [from, ...targets], links));
    routed.optimal &&= best.optimal;
  }
  return routed;
}
