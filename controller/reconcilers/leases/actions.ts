import { withStatus } from "../../../resources/conditions.ts";
import { LEASE_EVENTS, type Lease, type LeaseEvent, timesOf } from "../../../resources/lease.ts";
import type { ReservationPolicy } from "../../../resources/reservation-policy.ts";
import { byName, formatTime } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { instancesAfter } from "../scaling/autoscale.ts";
import { scaleTo } from "../scaling/instances.ts";
import { doneFor, reservationPoliciesIn } from "../scaling/leased.ts";

interface Due {
  readonly policy: ReservationPolicy;
  readonly lease: Lease;
  readonly event: LeaseEvent;
  readonly atMs: number;
}

/**
 * Takes a policy's actions for each event of its lease. The actions and the note that they are done are one
 * write, so each happens exactly once, however late. Policies may share a ScalingPolicy, whose range makes
 * the order matter, so all that is due in the namespace is done together, in the order in which it fell due.
 */
export const takeActions: Reconciler<"ReservationPolicy"> = {
  kind: "ReservationPolicy",
  reconcile(policy, fleet, switches) {
    if (dueFor(fleet, policy).length === 0) return;
    const due = fleet
      .lookup(reservationPoliciesIn, policy.metadata.namespace ?? "")
      .sort(byName)
      .flatMap((each) => dueFor(fleet, each))
      // Of two leases that meet, the earlier one ends before the later one starts.
      .sort((a, b) => a.atMs - b.atMs || timesOf(a.lease).start - timesOf(b.lease).start);
    for (const each of due) act(fleet, switches, each);
  },
};

/** A policy that comes in mid-lease catches up. One that comes after the end has nothing to do. */
function dueFor(fleet: Fleet, policy: ReservationPolicy): Due[] {
  const lease = fleet.get("Lease", policy.spec.lease, policy.metadata.namespace);
  if (!lease) return [];
  const times = timesOf(lease);
  const done = doneFor(policy, lease);
  if (done.length === 0 && Date.parse(policy.metadata.creationTimestamp) >= times.end) return [];
  return LEASE_EVENTS.filter((event) => !done.includes(event) && fleet.hasReached(times[event])).map((event) => ({
    policy,
    lease,
    event,
    atMs: times[event],
  }));
}

function act(fleet: Fleet, switches: Switches, { policy: { metadata }, lease, event, atMs }: Due): void {
  const policy = fleet.get("ReservationPolicy", metadata.name, metadata.namespace);
  if (!policy) return;
  fleet.put(withStatus(policy, { leaseUid: lease.metadata.uid, done: [...doneFor(policy, lease), event] }));
  const cause = `at the ${event} event of lease ${lease.metadata.name}, due ${formatTime(atMs)}`;
  for (const action of policy.spec[`${event}Actions`]) {
    if (action === "log") recordEvent(fleet, policy, "Normal", "Logged", cause);
    const scaling = fleet.get("ScalingPolicy", action, metadata.namespace);
    if (scaling) scaleTo(fleet, scaling, instancesAfter(fleet, switches, scaling, event), cause);
  }
}
