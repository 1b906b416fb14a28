import {
  conditionOf,
  fails,
  MET,
  PROGRESSING,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import { type Allocation, type Lease, type Reservation, timesOf } from "../../../resources/lease.ts";
import type { P4Target } from "../../../resources/p4-target.ts";
import { formatTime } from "../../../resources/resource.ts";
import { granteesOf } from "../../scheduler/occupancy.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { isDraining } from "../../state/moves.ts";
import type { Reconciler } from "../reconciler.ts";
import { type Booking, isSelected, leastOf, ranked, sizeOf, take, takesWork, vacancy } from "./booking.ts";
import { isBeingVacated } from "./handover.ts";

/** Takes a lease through its phases, and keeps its reservations whole until it ends. */
export const runLease: Reconciler<"Lease"> = {
  kind: "Lease",
  reconcile(stored, fleet) {
    if (stored.status.phase === "Terminated") return;
    const lease = advance(stored, fleet);
    if (lease.status.phase === "Terminated") {
      fleet.put(withStatus(lease, { conditions: [] }));
      return;
    }
    const { allocations, shortage } = heal(fleet, lease);
    const verdict = shortage ? fails("Degraded", shortage) : vacancyOf(fleet, lease, allocations);
    const wasDegraded = stored.status.conditions.some(({ reason }) => reason === "Degraded");
    if (shortage && !wasDegraded) recordEvent(fleet, lease, "Warning", "Degraded", shortage);
    fleet.put(withCondition(withStatus(lease, { allocations }), "Ready", verdict, fleet.now));
  },
};

/** A lease that has begun is not Ready while others' NFs are still moving out of its room. */
function vacancyOf(fleet: Fleet, { status }: Lease, allocations: readonly Allocation[]): Verdict {
  const occupied = status.phase === "Active" && allocations.find(({ target }) => isBeingVacated(fleet, target));
  return occupied ? fails(PROGRESSING, `other NFs are moving off ${occupied.target} with their state`) : MET;
}

/** After downtime it passes through every phase that was missed, so that each leaves its Event. */
function advance(lease: Lease, fleet: Fleet): Lease {
  const { start, beforeEnd, end } = timesOf(lease);
  let { phase, warnedOf } = lease.status;
  if (phase === "Pending" && fleet.hasReached(start)) {
    phase = "Active";
    recordEvent(fleet, lease, "Normal", "Started", `it began at ${formatTime(start)}`);
  }
  if (warnedOf !== formatTime(end) && fleet.hasReached(beforeEnd)) {
    warnedOf = formatTime(end);
    recordEvent(fleet, lease, "Warning", "Ending", `at ${warnedOf} it ends, and its NFs are evicted`);
  }
  if (fleet.hasReached(end)) {
    phase = "Terminated";
    recordEvent(fleet, lease, "Normal", "Ended", `it ended at ${formatTime(end)}`);
  }
  return withStatus(lease, { phase, warnedOf });
}

export interface Healed {
  readonly allocations: readonly Allocation[];
  /** What the lease still lacks, if anything. */
  readonly shortage: string | undefined;
}

/** Replaces the allocations that are of no use. One that cannot be replaced is kept, as its target may recover. */
function heal(fleet: Fleet, lease: Lease): Healed {
  const { start, end } = timesOf(lease);
  const window = { start: Math.max(start, fleet.now), end };
  let booking: Booking = { fleet, lease, window, allocations: lease.status.allocations };
  let shortage: string | undefined;

  for (const reservation of lease.spec.reservations) {
    let sound = sizeOf(booking.allocations, reservation.id);
    let cause = "";
    for (const { target } of lease.status.allocations.filter((each) => each.reservation === reservation.id)) {
      const allocation = booking.allocations.find(
        (each) => each.reservation === reservation.id && each.target === target,
      );
      const fault = allocation && faultOf(booking, reservation, allocation);
      if (!fault) continue;
      const replaced = replace(booking, reservation, allocation, fault);
      booking = replaced.booking;
      sound -= replaced.left;
      if (replaced.left > 0) cause = `${target} ${fault}`;
    }
    if (sound >= leastOf(reservation)) continue;
    shortage ??= `reservation ${reservation.id} has ${sound} of ${leastOf(reservation)}: ${cause}, and no other target is free`;
  }
  return { allocations: booking.allocations, shortage };
}

const without = (booking: Booking, allocation: Allocation): Booking => ({
  ...booking,
  allocations: booking.allocations.filter((each) => each !== allocation),
});

/**
 * An allocation in which NFs still run is given up only for a drain. When a switch is lost its NFs are
 * evicted first, so a lease moves no sooner and no more often than replicas do.
 */
function faultOf(booking: Booking, reservation: Reservation, allocation: Allocation): string | undefined {
  const target = booking.fleet.get("P4Target", allocation.target);
  if (!target) return "has been deleted";
  if (isDraining(target)) return "is being drained";
  const fault = unfitness(booking, reservation, allocation, target);
  return fault && granteesOf(booking.fleet, booking.lease, allocation).length === 0 ? fault : undefined;
}

function unfitness(
  booking: Booking,
  reservation: Reservation,
  allocation: Allocation,
  target: P4Target,
): string | undefined {
  if (conditionOf(target, "Ready")?.status === "False") return "is not Ready";
  if (!takesWork(target)) return "is cordoned or tainted";
  if (!isSelected(reservation, target)) return "no longer matches its selector";
  const fits = (): boolean => vacancy(without(booking, allocation), reservation, target) >= (allocation.instances ?? 1);
  // No lease is given room that another has, so one that fits need not be woken when others come and go.
  return booking.fleet.tracker.track(undefined, fits) || fits() ? undefined : "has less room than is booked";
}

function replace(
  booking: Booking,
  reservation: Reservation,
  allocation: Allocation,
  fault: string,
): { booking: Booking; left: number } {
  const { id } = reservation;
  const rest = without(booking, allocation);
  const others = [...ranked(rest, reservation)].filter(({ metadata }) => metadata.name !== allocation.target);
  const refilled = take(rest, reservation, others, allocation.instances ?? 1);
  const left = sizeOf(booking.allocations, id) - sizeOf(refilled.allocations, id);
  if (left === (allocation.instances ?? 1)) return { booking, left };

  const gained = refilled.allocations.filter((each) => !rest.allocations.includes(each)).map(({ target }) => target);
  const message = `reservation ${id} moves to ${gained.join(", ")}, because ${allocation.target} ${fault}`;
  recordEvent(booking.fleet, booking.lease, "Warning", "Reallocated", message);
  const remainder = left > 0 ? [{ ...allocation, instances: left }] : [];
  return { booking: { ...refilled, allocations: [...refilled.allocations, ...remainder] }, left };
}
