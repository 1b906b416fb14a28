// The paths that a rule would need after a promotion are laid beforehand, so that the promotion is a single flip.

import { groupBy } from "../../../base/group-by.ts";
import { same } from "../../../base/same.ts";
import {
  type AttachmentPoint,
  type Branch,
  type FlowRule,
  type Hop,
  laidBranchesOf,
  outputOf,
  type Path,
} from "../../../resources/flow-rule.ts";
import { bookingOf } from "../../routing/bookings.ts";
import { arcsFrom, findPath, hopOf, search } from "../../routing/router.ts";
import type { Fleet } from "../../state/fleet.ts";
import { isReachable } from "../../state/topology.ts";
import { resolvePort } from "./port-bindings.ts";
import { newPathId } from "./wanted-route.ts";

/**
 * The `standbyLegs` that go with a rule's route: from its sources to the standbys of its output, and from the standbys
 * of its ingress port to its destinations and to their standbys. A pair that no working Links join is left out.
 */
export function standbyPaths(fleet: Fleet, rule: FlowRule): Branch[] | undefined {
  const { metadata, spec, status } = rule;
  const output = outputOf(spec.actions);
  if (!status.route || output === undefined) return undefined;
  const standbysAt = (port: string): readonly AttachmentPoint[] =>
    resolvePort(fleet, metadata.namespace ?? "", port).standbys;
  const [senders, receivers] = [standbysAt(spec.ingressPort), standbysAt(output)];
  if (senders.length + receivers.length === 0) return undefined;

  const { branches } = status.route;
  const destinations = new Map(branches.flatMap(({ legs }) => legs.map(({ to }) => [to.uid, to])));
  const sending = branches.map(({ from }) => from.target);
  const receiving = [...destinations.values()].map(({ target }) => target);
  const taken = new Set(laidBranchesOf(status).flatMap(({ legs }) => legs.map(({ path }) => path)));
  const stored = groupBy(status.standbyLegs ?? [], ({ from }) => from.uid);
  const branchFrom = (from: AttachmentPoint, ends: readonly AttachmentPoint[]): Branch[] => {
    const known = stored.get(from.uid)?.find((branch) => same(branch.from, from))?.legs ?? [];
    const legs = ends.flatMap((to): Path[] => {
      const old = known.find((path) => same(path.to, to));
      const booking = bookingOf(fleet, rule, from.name, to.name);
      const cheapest = findPath(fleet, from.target, to.target, { ...booking, laid: old ? [old.crossings] : [] });
      if (!cheapest) return [];
      // The path is needed when an active replica's switch has died, so it had better not cross one.
      const avoided = [...(senders.includes(from) ? sending : []), ...(receivers.includes(to) ? receiving : [])];
      const crossings = around(fleet, from.target, cheapest, new Set(avoided)) ?? cheapest;
      if (old && same(old.crossings, crossings)) return [old];
      return [{ to, path: newPathId(fleet, rule, crossings, taken), crossings }];
    });
    return legs.length > 0 ? [{ from, legs }] : [];
  };
  const all = [
    ...branches.flatMap(({ from }) => branchFrom(from, receivers)),
    ...senders.flatMap((from) => branchFrom(from, [...destinations.values(), ...receivers])),
  ];
  return all.length > 0 ? all : undefined;
}

/** A path between the ends of `hops` that crosses none of the `avoided` targets: that one, or else the cheapest. */
function around(
  fleet: Fleet,
  from: string,
  hops: readonly Hop[],
  avoided: ReadonlySet<string>,
): readonly Hop[] | undefined {
  const end = hops.at(-1)?.to;
  if (end === undefined || hops.every(({ to }) => to === end || !avoided.has(to))) return hops;
  const isOpen = ({ to }: Hop): boolean => to === end || (!avoided.has(to) && isReachable(fleet, to));
  return search(from, end, (target) => arcsFrom(fleet, target)?.filter(isOpen) ?? [])?.map(hopOf);
}
