// The paths that a rule would need after a promotion are laid beforehand, so that the promotion is a single flip.
import { groupBy } from "../../../base/group-by.ts";
import { same } from "../../../base/same.ts";
import {
  type AttachmentPoint,
  type Branch,
  type FlowRule,
  laidBranchesOf,
  outputOf,
  type Path,
} from "../../../resources/flow-rule.ts";
import { bookingOf } from "../../routing/bookings.ts";
import { findPath } from "../../routing/router.ts";
import type { Fleet } from "../../state/fleet.ts";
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
  const taken = new Set(laidBranchesOf(status).flatMap(({ legs }) => legs.map(({ path }) => path)));
  const stored = groupBy(status.standbyLegs ?? [], ({ from }) => from.uid);
  const branchFrom = (from: AttachmentPoint, ends: readonly AttachmentPoint[]): Branch[] => {
    const known = stored.get(from.uid)?.find((branch) => same(branch.from, from))?.legs ?? [];
    const legs = ends.flatMap((to): Path[] => {
      const old = known.find((path) => same(path.to, to));
      const laid = old ? [old.crossings] : [];
      const crossings = findPath(fleet, from.target, to.target, {
        ...bookingOf(fleet, rule, from.name, to.name),
        laid,
      });
      if (!crossings) return [];
      return [
        old && same(old.crossings, crossings) ? old : { to, path: newPathId(fleet, rule, crossings, taken), crossings },
      ];
    });
    return legs.length > 0 ? [{ from, legs }] : [];
  };
  const all = [
    ...branches.flatMap(({ from }) => branchFrom(from, receivers)),
    ...senders.flatMap((from) => branchFrom(from, [...destinations.values(), ...receivers])),
  ];
  return all.length > 0 ? all : undefined;
}
