import { groupBy } from "../../base/group-by.ts";
import type { FlowRule } from "../../resources/flow-rule.ts";
import type { BookedPath } from "../../resources/move-plan.ts";
import { parseNamedPort } from "../../resources/port.ts";
import type { GraphPath } from "../../resources/service-graph.ts";
import { defineIndex, derive, type Fleet } from "../state/fleet.ts";
import type { Pair } from "../state/graph-members.ts";
import { rulesOf } from "../state/graph-rules.ts";
import { runningSpecOf } from "../state/graph-versions.ts";
import { plansUnderWay } from "../state/move-plans.ts";
import { type LiveLink, liveLinks, liveMode } from "../state/topology.ts";

/** Absorbs the rounding in sums of shares and of latencies. */
export const SLACK = 1e-6;

const graphsBooking = defineIndex("ServiceGraph", ({ status }) =>
  status.paths.flatMap((path) => (path.mbps > 0 ? path.cables : [])),
);

export const liveLinksByName = derive(
  (fleet): ReadonlyMap<string, LiveLink> => new Map(liveLinks(fleet).map((link) => [link.name, link])),
);

/** For each rule of a graph: its direction, and the paths that are booked for its link, by their first end. */
const bookingsByRule = derive((fleet, namespace: string, name: string) => {
  const graph = fleet.get("ServiceGraph", name, namespace);
  if (!graph) return undefined;
  const isShared = (target = ""): boolean => liveMode(fleet, target) !== "Dedicated";
  const paths = graph.status.paths.map(({ link, from, to, targets, cables }) => ({
    link,
    from: parseNamedPort(from).name,
    to: parseNamedPort(to).name,
    links: cables.filter((_, at) => isShared(targets[at]) && isShared(targets[at + 1])),
  }));
  const byLink = groupBy(paths, ({ link }) => link);
  return new Map(
    rulesOf(graph, runningSpecOf(fleet, graph)).map(({ name, edge: { link, isBack } }) => [
      name,
      { isBack, paths: groupBy(byLink.get(link) ?? [], ({ from }) => from) },
    ]),
  );
});

export interface Booking {
  /** Whether the rule is for the reverse direction of its graph's link. */
  readonly isBack?: boolean;
  /** Link names, in the rule's direction. One may have gone down since they were booked. */
  readonly booked?: readonly string[] | undefined;
}

/**
 * What a rule's graph, if it has one, has booked from the replica or Endpoint `from` to `to`.
 * The Link into a Dedicated target is left out, since the fabric ends at that target's Shared neighbour.
 */
export function bookingOf(fleet: Fleet, { metadata }: FlowRule, from: string, to: string): Booking {
  const [owner] = metadata.ownerReferences ?? [];
  const own = owner && bookingsByRule(fleet, metadata.namespace ?? "", owner.name)?.get(metadata.name);
  if (!own) return {};
  const [first, last] = own.isBack ? [to, from] : [from, to];
  const links = own.paths.get(first)?.find((path) => path.to === last)?.links;
  return { isBack: own.isBack, booked: own.isBack ? links?.toReversed() : links };
}

type Duplex = [forward: number, backward: number];

/**
 * What all graphs but the one with this uid have left of a link, from `a` to `b` and back. It is not tracked.
 * The graph may not grow into bandwidth that a MovePlan holds for another, but it may go on with the paths that it `keeps`.
 */
export function leftOn(fleet: Fleet, link: LiveLink, uid: string, keeps = (_path: GraphPath): boolean => true): Duplex {
  const [graphs, plans] = fleet.tracker.track(
    undefined,
    () => [fleet.lookup(graphsBooking, link.name), plansUnderWay(fleet)] as const,
  );
  const left: Duplex = [link.mbps, link.mbps];
  for (const { metadata, status } of graphs) {
    if (metadata.uid !== uid) for (const path of status.paths) subtract(left, link, path);
  }
  if (plans.length === 0) return left;

  const [unheld, unused]: [Duplex, Duplex] = [[...left], [...left]];
  for (const each of plans) if (each.uid !== uid) for (const path of each.plan.paths) subtract(unheld, link, path);
  const own = graphs.find(({ metadata }) => metadata.uid === uid)?.status.paths ?? [];
  for (const path of own.filter(keeps)) subtract(unused, link, path);
  const usable = (way: 0 | 1): number => Math.min(left[way], Math.max(unheld[way], left[way] - unused[way]));
  return [usable(0), usable(1)];
}

/** What graphs have booked on a link, in the direction that leaves `target`. */
export const bookedFrom = derive((fleet, link: string, target: string): number => {
  const leaves = ({ cables, targets, oneWay }: GraphPath): boolean =>
    cables.includes(link) && (!oneWay || targets[cables.indexOf(link)] === target);
  const paths = fleet.lookup(graphsBooking, link).flatMap(({ status }) => status.paths.filter(leaves));
  return paths.reduce((sum, { mbps }) => sum + mbps, 0);
});

export function subtract(left: Duplex, link: LiveLink, path: BookedPath): void {
  const at = path.cables.indexOf(link.name);
  if (at < 0) return;
  const isForward = path.targets[at] === link.a.target;
  if (isForward || !path.oneWay) left[0] -= path.mbps;
  if (!isForward || !path.oneWay) left[1] -= path.mbps;
}

/**
 * What paths cost now, if they still serve these pairs, one each and in order: between the right targets,
 * over links that work, and within every limit. Undefined if they do not.
 */
export function costOf(
  fleet: Fleet,
  uid: string,
  pairs: readonly Pair[],
  paths: readonly GraphPath[],
): number | undefined {
  if (pairs.length !== paths.length) return undefined;
  const network = liveLinksByName(fleet);
  const room = new Map<LiveLink, Duplex>();
  for (const [index, pair] of pairs.entries()) {
    const path = paths[index];
    if (!path || !joins(path, pair)) return undefined;
    let latencyMs = 0;
    for (const [at, name] of path.cables.entries()) {
      const link = network.get(name);
      const hop = path.targets.slice(at, at + 2);
      if (!link || !hop.includes(link.a.target) || !hop.includes(link.b.target)) return undefined;
      latencyMs += link.latencyMs;
      if (path.mbps === 0) continue;
      const left = room.get(link) ?? leftOn(fleet, link, uid);
      room.set(link, left);
      subtract(left, link, path);
      const leftMbps = path.oneWay ? left[Number(hop[0] !== link.a.target)] : Math.min(...left);
      if ((leftMbps ?? 0) < -SLACK) return undefined;
    }
    if (latencyMs > (pair.maxLatencyMs ?? Infinity) + SLACK) return undefined;
  }
  return priceOf(fleet, pairs, paths);
}

/** What paths cost, one for each pair, whether or not they keep the limits. */
export function priceOf(fleet: Fleet, pairs: readonly Pair[], paths: readonly GraphPath[]): number {
  const network = liveLinksByName(fleet);
  let cost = 0;
  for (const [index, { weight }] of pairs.entries()) {
    for (const name of paths[index]?.cables ?? []) cost += (weight * 1000) / (network.get(name)?.mbps ?? 0);
  }
  return Number(cost.toPrecision(12));
}

export function pathFor({ link, from, to, mbps, written }: Pair, targets: string[], links: string[]): GraphPath {
  return { link, from: from.label, to: to.label, targets, cables: links, mbps, oneWay: written.oneWay };
}

export function joins(path: GraphPath, { link, written, from, to, mbps }: Pair): boolean {
  return (
    path.link === link &&
    path.mbps === mbps &&
    path.oneWay === written.oneWay &&
    path.from === from.label &&
    path.to === to.label &&
    path.targets[0] === from.target &&
    path.targets.at(-1) === to.target
  );
}
