import { isTrue } from "../../resources/conditions.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import type { P4Target, Taint } from "../../resources/p4-target.ts";
import { derive, type Fleet } from "./fleet.ts";

/** With a cordon, it asks for a target's replicas to be moved. `drain` sets it and `uncordon` removes it. */
export const DRAIN_TAINT: Taint = { key: "p4fleet/drain", effect: "NoSchedule" };

/** On a replica that was made to take over from one that has to move, or was promoted in the place of one: that one's name. */
export const REPLACES = "p4fleet/replaces";

/** The condition of an NF whose room a lease is about to take, or that a MovePlan is moving. */
export const DISRUPTION_TARGET = "DisruptionTarget";

export function isDraining({ spec }: P4Target): boolean {
  return spec.unschedulable === true && (spec.taints ?? []).some(({ key }) => key === DRAIN_TAINT.key);
}

export const isDrainingNamed = derive((fleet, name: string): boolean => {
  const target = fleet.get("P4Target", name);
  return target !== undefined && isDraining(target);
});

/** Whether a replica should hand over to one on another target. One that its template pins has nowhere to go. */
export function hasToMove(fleet: Fleet, nf: NetworkFunction): boolean {
  const { placement, pinned } = nf.status;
  if (!placement || pinned) return false;
  return isTrue(nf, DISRUPTION_TARGET) || isDrainingNamed(fleet, placement.target);
}
