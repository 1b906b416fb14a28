import type { GraphPath } from "../../resources/service-graph.ts";
import { defineIndex, derive, type Fleet } from "../state/fleet.ts";
import type { Pair } from "../state/graph-members.ts";
import { cables, type LiveLink } from "../state/topology.ts";

/** Absorbs the rounding in sums of shares and of latencies. */
const SLACK = 1e-6;

const graphsBooking = defineIndex("ServiceGraph", ({ status }) =>
  status.paths.flatMap((path) => (path.mbps > 0 ? path.cables : [])),
);

export const liveLinksByName = derive(
  (fleet): ReadonlyMap<string, LiveLink> => new Map(cables(fleet).map((cable) => [cable.name, cable])),
);

type BothWays = [forward: number, backward: number];

/** What all graphs but the one with this uid have left of a cable, from `a` to `b` and back. It is not tracked. */
export function leftOn(fleet: Fleet, cable: LiveLink, uid: string): BothWays {
  const left: BothWays = [cable.mbps, cable.mbps];
  for (const { metadata, status } of fleet.tracker.track(undefined, () => fleet.lookup(graphsBooking, cable.name))) {
    if (metadata.uid !== uid) for (const path of status.paths) subtract(left, cable, path);
  }
  return left;
}

function subtract(left: BothWays, cable: LiveLink, path: GraphPath): void {
  const at = path.cables.indexOf(cable.name);
  if (at < 0) return;
  const isForward = path.targets[at] === cable.a.target;
  if (isForward || !path.oneWay) left[0] -= path.mbps;
  if (!isForward || !path.oneWay) left[1] -= path.mbps;
}

/**
 * What paths cost now, if they still serve these pairs, one each and in order: between the right targets,
 * over cables that work, and within every limit. Undefined if they do not.
 */
export function costOf(
  fleet: Fleet,
  uid: string,
  pairs: readonly Pair[],
  paths: readonly GraphPath[],
): number | undefined {
  if (pairs.length !== paths.length) return undefined;
  const network = liveLinksByName(fleet);
  const room = new Map<LiveLink, BothWays>();
  let cost = 0;
  for (const [index, pair] of pairs.entries()) {
    const path = paths[index];
    if (!path || !joins(path, pair)) return undefined;
    let latencyMs = 0;
    for (const [at, name] of path.cables.entries()) {
      const cable = network.get(name);
      const hop = path.targets.slice(at, at + 2);
      if (!cable || !hop.includes(cable.a.target) || !hop.includes(cable.b.target)) return undefined;
      latencyMs += cable.latencyMs;
      cost += (pair.weight * 1000) / cable.mbps;
      if (path.mbps === 0) continue;
      const left = room.get(cable) ?? leftOn(fleet, cable, uid);
      room.set(cable, left);
      subtract(left, cable, path);
      const leftMbps = path.oneWay ? left[Number(hop[0] !== cable.a.target)] : Math.min(...left);
      if ((leftMbps ?? 0) < -SLACK) return undefined;
    }
    if (latencyMs > (pair.maxLatencyMs ?? Number.POSITIVE_INFINITY) + SLACK) return undefined;
  }
  return Number(cost.toPrecision(12));
}

function joins(path: GraphPath, { link, written, from, to, mbps }: Pair): boolean {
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
