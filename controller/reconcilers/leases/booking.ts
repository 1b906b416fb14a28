import { cached } from "../../../base/cached.ts";
import { sortedBy } from "../../../base/sorted-by.ts";
import { isTrue } from "../../../resources/conditions.ts";
import type { Allocation, Lease, Reservation } from "../../../resources/lease.ts";
import type { P4Target } from "../../../resources/p4-target.ts";
import { type Amounts, ROUNDING } from "../../../resources/quantity.ts";
import { byName } from "../../../resources/resource.ts";
import { requirementsOf, targetMeets } from "../../../resources/selector.ts";
import { activePolicy, settingsFor } from "../../scheduler/policy.ts";
import { factsOf, targetWith } from "../../scheduler/target-info.ts";
import type { Window } from "../../state/calendar.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { type Grant, grantsDuring, grantsOf, instanceOf, peakOf } from "../../state/reservations.ts";

/** The room that a lease gets for one window, as it is put together. */
export interface Booking {
  readonly fleet: Fleet;
  readonly lease: Lease;
  readonly window: Window;
  readonly allocations: readonly Allocation[];
}

/** A reservation that cannot have what it asks for. */
export interface Shortfall {
  readonly reservation: Reservation;
  readonly found: number;
}

export const leastOf = (each: Reservation): number => (each.resourceType === "physical_host" ? each.min : each.amount);
export const mostOf = (each: Reservation): number =>
  each.resourceType === "physical_host" ? (each.max ?? each.min) : each.amount;

/** How many targets or instances a reservation has among these allocations. */
export function sizeOf(allocations: readonly Allocation[], id: string): number {
  return allocations.reduce((sum, { reservation, instances = 1 }) => sum + (reservation === id ? instances : 0), 0);
}

export function isSelected({ targetSelector }: Reservation, target: P4Target): boolean {
  const { labels } = factsOf(target);
  return requirementsOf(targetSelector).every((requirement) => targetMeets(labels, requirement));
}

/** Whether a target would take new NFs, if its agent is in touch. */
export function takesWork({ spec }: P4Target): boolean {
  return !spec.unschedulable && (spec.taints ?? []).every(({ effect }) => effect === "PreferNoSchedule");
}

/** The targets that a namespace may book, by name. A tenant cannot book what it may not use. */
const bookable = derive((fleet, namespace: string): P4Target[] => {
  const bindings = settingsFor(activePolicy(fleet), namespace, "label");
  return fleet
    .list("P4Target")
    .filter((target) => isTrue(target, "Ready") && takesWork(target))
    .filter((target) => bindings.every(({ key, value }) => target.metadata.labels?.[key] === value))
    .sort(byName);
});

/** The targets on which a reservation may be given room, by name. */
export function candidatesFor(fleet: Fleet, { metadata }: Lease, reservation: Reservation): readonly P4Target[] {
  const targets = bookable(fleet, metadata.namespace ?? "");
  return reservation.targetSelector ? targets.filter((target) => isSelected(reservation, target)) : targets;
}

/** What other leases have of a target during the booking's window. */
export function rivalsOn({ fleet, lease: { metadata, status }, window }: Booking, target: string): readonly Grant[] {
  const grants = grantsDuring(fleet, target, window);
  if (!status.allocations.some((allocation) => allocation.target === target)) return grants;
  return grants.filter(({ lease, namespace }) => lease !== metadata.name || namespace !== metadata.namespace);
}

/** The rivals' grants, and the booking's own. Without any of its own it is the calendar's list, whose peak is cached. */
function grantsWith(booking: Booking, target: string): readonly Grant[] {
  const own = booking.allocations.filter((allocation) => allocation.target === target);
  const rivals = rivalsOn(booking, target);
  return own.length === 0 ? rivals : [...rivals, ...grantsOf(booking.lease, booking.window, own)];
}

const roomOf = cached((target: P4Target): Amounts => targetWith(factsOf(target), []).free);

/** How much more a reservation could have of a target, beside the peak of all else that is booked there. */
export function vacancy(booking: Booking, reservation: Reservation, target: P4Target): number {
  const grants = grantsWith(booking, target.metadata.name);
  if (reservation.resourceType === "physical_host") return grants.length === 0 ? 1 : 0;
  if (grants.some(({ instances }) => instances === undefined)) return 0;

  const [room, reserved] = [roomOf(target), peakOf(grants)];
  let most = Infinity;
  for (const [key, amount] of instanceOf(reservation)) {
    most = Math.min(most, Math.floor(((room.get(key) ?? Infinity) - (reserved.get(key) ?? 0)) / amount + ROUNDING));
  }
  return Math.max(0, most);
}

/** The booking with up to `count` more for a reservation, taken from `targets` in their order. */
export function take(booking: Booking, reservation: Reservation, targets: Iterable<P4Target>, count: number): Booking {
  const { id } = reservation;
  const affinity = reservation.resourceType === "physical_host" ? false : reservation.affinity;
  let { allocations } = booking;
  let missing = count;
  for (const target of missing > 0 ? targets : []) {
    const { name } = target.metadata;
    const own = allocations.filter((allocation) => allocation.reservation === id);
    const here = own.find((allocation) => allocation.target === name);
    if (affinity === false ? here : affinity && own.length > 0 && !here) continue;
    const free = vacancy({ ...booking, allocations }, reservation, target);
    const taken = Math.min(free, missing, affinity === false ? 1 : free);
    if (taken === 0 || (affinity && taken < missing)) continue;
    const instances = reservation.resourceType === "physical_host" ? undefined : (here?.instances ?? 0) + taken;
    allocations = [...allocations.filter((each) => each !== here), { reservation: id, target: name, instances }];
    missing -= taken;
    if (missing <= 0) break;
  }
  return { ...booking, allocations };
}

/**
 * A reservation's candidates that have room, best first. It leaves what the lease's other reservations want, then moves
 * as few NFs as it can, and packs instances so that whole targets stay free for other leases. A target that costs
 * nothing cannot be bettered, so it is given out before the rest are looked at.
 */
export function* ranked(booking: Booking, reservation: Reservation): Generator<P4Target> {
  const { fleet, lease, allocations } = booking;
  const unserved = lease.spec.reservations.filter(
    (other) => other !== reservation && sizeOf(allocations, other.id) < leastOf(other),
  );
  const costsOf = (target: P4Target, free: number): number[] => {
    const { name } = target.metadata;
    const wanted = unserved.filter((other) => isSelected(other, target)).length;
    const tenants = fleet.lookup(residents, name).filter(({ spec }) => spec.reservation === undefined).length;
    if (reservation.resourceType === "physical_host") return [wanted, tenants];
    const moved = Math.max(0, tenants + Math.min(free, reservation.amount) - free);
    return [wanted, Number(target.status.mode === "Dedicated"), moved, Number(grantsWith(booking, name).length === 0)];
  };
  const costly: { target: P4Target; costs: number[] }[] = [];
  for (const target of candidatesFor(fleet, lease, reservation)) {
    const free = vacancy(booking, reservation, target);
    if (free === 0) continue;
    const costs = costsOf(target, free);
    if (costs.some((cost) => cost > 0)) costly.push({ target, costs });
    else yield target;
  }
  for (const { target } of sortedBy(costly, ({ costs }) => costs)) yield target;
}

/** Finds room for all of a lease's reservations for the whole window, keeping of `held` what it can. */
export function book(
  fleet: Fleet,
  lease: Lease,
  window: Window,
  allocated: readonly Allocation[],
): Booking | Shortfall {
  const { reservations } = lease.spec;
  let booking: Booking = { fleet, lease, window, allocations: [] };
  const lack = (reservation: Reservation, size: number): number => size - sizeOf(booking.allocations, reservation.id);

  for (const { reservation: id, target: name, instances = 1 } of allocated) {
    const [reservation, target] = [reservations.find((each) => each.id === id), fleet.get("P4Target", name)];
    if (!reservation || !target || !isSelected(reservation, target)) continue;
    const isIndivisible = reservation.resourceType === "virtual_instance" && reservation.affinity;
    const missing = lack(reservation, mostOf(reservation));
    booking = take(booking, reservation, [target], isIndivisible ? missing : Math.min(instances, missing));
  }

  for (const reservation of sortedBy(reservations, (each) => [candidatesFor(fleet, lease, each).length])) {
    booking = take(booking, reservation, ranked(booking, reservation), lack(reservation, leastOf(reservation)));
    const found = sizeOf(booking.allocations, reservation.id);
    if (found < leastOf(reservation)) return { reservation, found };
  }
  for (const reservation of reservations) {
    const missing = lack(reservation, mostOf(reservation));
    if (missing > 0) booking = take(booking, reservation, ranked(booking, reservation), missing);
  }
  return booking;
}
