import { LEASE_EVENTS, type Lease, type LeaseEvent } from "../../../resources/lease.ts";
import type { ReservationPolicy } from "../../../resources/reservation-policy.ts";
import { defaultInstancesOf, type ScalingPolicy, withinRange } from "../../../resources/scaling-policy.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";

export const reservationPoliciesIn = defineIndex("ReservationPolicy", ({ metadata }) => [metadata.namespace ?? ""]);

/** The events of a lease whose actions a ReservationPolicy has taken. */
export function doneFor({ status }: ReservationPolicy, lease: Lease): readonly LeaseEvent[] {
  return status.leaseUid === lease.metadata.uid ? status.done : [];
}

/** How many increments an event's action adds. */
export const stepAt = (event: LeaseEvent): number => (event === "start" ? 1 : -1);

export interface Leased {
  readonly instances: number;
  readonly leases: readonly string[];
}

/** The count that running leases' actions would have given a policy with no traffic. Undefined if none has scaled it out. */
export function leasedCountOf(fleet: Fleet, policy: ScalingPolicy): Leased | undefined {
  const { name, namespace } = policy.metadata;
  const holders = fleet.lookup(reservationPoliciesIn, namespace ?? "").flatMap((holder) => {
    const lease = fleet.get("Lease", holder.spec.lease, namespace);
    const done = lease ? doneFor(holder, lease) : [];
    const steps = LEASE_EVENTS.filter((event) => done.includes(event))
      .flatMap((event) => holder.spec[`${event}Actions`].flatMap((action) => (action === name ? stepAt(event) : [])))
      .reduce((sum, step) => sum + step, 0);
    return steps > 0 && !done.includes("end") ? { lease: holder.spec.lease, steps } : [];
  });
  if (holders.length === 0) return undefined;
  const added = holders.reduce((sum, { steps }) => sum + steps * policy.spec.increment, 0);
  const leases = [...new Set(holders.map(({ lease }) => lease))].sort();
  return { instances: withinRange(policy, defaultInstancesOf(policy) + added), leases };
}

/** Whether a policy is to have no replicas between leases: it says so, or its targets can run only in reservations. */
export function isOnlyForLeases(fleet: Fleet, { metadata, spec }: ScalingPolicy): boolean {
  const isReserved = (name: string): boolean =>
    fleet.get("NetworkFunctionDeployment", name, metadata.namespace)?.spec.template.spec.reservation !== undefined;
  return spec.defaultInstances === undefined ? spec.targets.every(isReserved) : spec.defaultInstances === 0;
}
