import { NEEDED_MTU } from "../../p4/fabric/constants.ts";
import type { Detour, Link } from "../../resources/link.ts";
import { parseSwitchPort } from "../../resources/port.ts";
import { parseBandwidth } from "../../resources/quantity.ts";
import type { Fleet } from "../state/fleet.ts";
import { hasDetours, isReachable } from "../state/topology.ts";
import { bookedFrom, SLACK } from "./bookings.ts";
import { type Arc, arcsFrom, cheaperOf, hopOf, search, walk } from "./router.ts";

type Way = Pick<Detour, "hops" | "links">;

/**
 * The cheapest way from a Link's end `a` to its end `b` that avoids the Link and takes every frame that it does. The
 * detour that it has is kept for as long as it works, unless the Link is Up and both its ends can be told of a better.
 */
export function findDetour(fleet: Fleet, { metadata, spec, status }: Link): Way | undefined {
  const [from, to] = [parseSwitchPort(spec.a).target, parseSwitchPort(spec.b).target];
  if (!hasDetours(fleet, from)) return undefined;
  const suits = (arc: Arc): boolean =>
    arc.link !== metadata.name && arc.mtu >= (spec.mtu ?? NEEDED_MTU) && hasDetours(fleet, arc.to);
  const walked = walk(fleet, from, status.detour?.hops);
  const laid = walked?.every(suits) ? walked : undefined;
  const isNeeded = status.phase === "Down" || status.detour?.phase === "InUse";
  const isFixed = laid && (isNeeded || !isReachable(fleet, from) || !isReachable(fleet, to));
  const arcsOut = (target: string): Arc[] =>
    arcsFrom(fleet, target)?.filter((arc) => suits(arc) && (arc.to === to || isReachable(fleet, arc.to))) ?? [];
  const best = isFixed ? laid : cheaperOf(laid, search(from, to, arcsOut));
  return best && { hops: best.map(hopOf), links: best.map(({ link }) => link) };
}

/** The Links of a detour that have no room, in either direction, for what graphs have booked on the Link itself. */
export function overloadedBy(fleet: Fleet, { metadata, spec }: Link, { hops, links }: Way): string[] {
  const targets = [parseSwitchPort(spec.a).target, ...hops.map(({ to }) => to)];
  const [forward = 0, backward = 0] = [targets[0], targets.at(-1)].map((end = "") =>
    bookedFrom(fleet, metadata.name, end),
  );
  if (forward + backward === 0) return [];
  return links.filter((name, at) => {
    const mbps = parseBandwidth(fleet.get("Link", name)?.spec.bandwidth ?? 0);
    const overflows = (added: number, end = ""): boolean =>
      added > 0 && added + bookedFrom(fleet, name, end) > mbps + SLACK;
    return overflows(forward, targets[at]) || overflows(backward, targets[at + 1]);
  });
}
