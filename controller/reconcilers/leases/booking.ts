import { sortedBy } from "../../../base/sorted-by.ts";
import { isTrue } from "../../../resources/conditions.ts";
import type { Allocation, Lease, Reservation } from "../../../resources/lease.ts";
import type { P4Target } from "../../../resources/p4-target.ts";
import { ROUNDING } from "../../../resources/quantity.ts";
import { byName } from "../../../resources/resource.ts";
import { meets, requirementsOf } from "../../../resources/selector.ts";
import { activePolicy, settingsFor } from "../../scheduler/policy.ts";
import { factsOf, targetWith } from "../../scheduler/target-info.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import {
  type Grant,
  grantsAt,
  grantsOf,
  grantsOn,
  instanceOf,
  reservedBy,
  type Window,
} from "../../state/reservations.ts";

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
  return requirementsOf(targetSelector).every((requirement) => meets(labels, requirement));
}

/** Whether a target would take new NFs, if its agent is in touch. */
export function takesWork({ spec }: P4Target): boolean {
  return !spec.unschedulable && (spec.taints ?? []).every(({ effect }) => effect === "PreferNoSchedule");
}

/** The targets on which a reservation may be given room, by name. A tenant cannot book what it may not use. */
export function candidatesFor(fleet: Fleet, { metadata }: Lease, reservation: Reservation): P4Target[] {
  const bindings = settingsFor(activePolicy(fleet), metadata.namespace ?? "", "label");
  return fleet
    .list("P4Target")
    .filter((target) => isTrue(target, "Ready") && takesWork(target) && isSelected(reservation, target))
    .filter((target) => bindings.every(({ key, value }) => target.metadata.labels?.[key] === value))
    .sort(byName);
}

/** What other leases have of a target during the booking's window. */
export function rivalsOn({ fleet, lease: { metadata }, window }: Booking, target: string): Grant[] {
  return grantsOn(fleet, target).filter(
    ({ lease, namespace, start, end }) =>
      start < window.end && window.start < end && (lease !== metadata.name || namespace !== metadata.namespace),
  );
}

function grantsDuring(booking: Booking, target: string): Grant[] {
  const own = booking.allocations.filter((allocation) => allocation.target === target);
  return [...rivalsOn(booking, target), ...grantsOf(booking.lease, booking.window, own)];
}

/** How much more a reservation could have of a target, beside the peak of all else that is booked there. */
export function vacancy(booking: Booking, reservation: Reservation, target: P4Target): number {
  const grants = grantsDuring(booking, target.metadata.name);
  if (reservation.resourceType === "physical_host") return grants.length === 0 ? 1 : 0;
  if (grants.some(({ instances }) => instances === undefined)) return 0;

  const [room, each] = [targetWith(factsOf(target), []).free, instanceOf(reservation)];
  const rises = new Set([booking.window, ...grants].map(({ start }) => Math.max(start, booking.window.start)));
  let most = Infinity;
  for (const atMs of rises) {
    const reserved = reservedBy(grantsAt(grants, atMs));
    for (const [key, limit] of room) {
      const amount = each.get(key);
      if (amount) most = Math.min(most, Math.floor((limit - (reserved.get(key) ?? 0)) / amount + ROUNDING));
    }
  }
  return Math.max(0, most);
}

/** The booking with up to `count` more for a reservation, taken from `targets` in their order. */
export function take(booking: Booking, reservation: Reservation, targets: readonly P4Target[], count: number): Booking {
  const { id } = reservation;
  const affinity = reservation.resourceType === "physical_host" ? false : reservation.affinity;
  let { allocations } = booking;
  let missing = count;
  for (const target of targets) {
    if (missing <= 0) break;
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
  }
  return { ...booking, allocations };
}

/**
 * A reservation's candidates, best first. It leaves what the lease's other reservations want, then moves as
 * few NFs as it can, and packs instances so that whole targets stay free for other leases.
 */
export function ranked(booking: Booking, reservation: Reservation): P4Target[] {
  const { fleet, lease, allocations } = booking;
  const unserved = lease.spec.reservations.filter(
    (other) => other !== reservation && sizeOf(allocations, other.id) < leastOf(other),
  );
  const costsOf = (target: P4Target): number[] => {
    const { name } = target.metadata;
    const wanted = unserved.filter((other) => isSelected(other, target)).length;
    const tenants = fleet.lookup(residents, name).filter(({ spec }) => spec.reservation === undefined).length;
    if (reservation.resourceType === "physical_host") return [wanted, tenants];
    const free = vacancy(booking, reservation, target);
    const moved = Math.max(0, tenants + Math.min(free, reservation.amount) - free);
    return [
      wanted,
      Number(target.status.mode === "Dedicated"),
      moved,
      Number(grantsDuring(booking, name).length === 0),
    ];
  };
  return sortedBy(candidatesFor(fleet, lease, reservation), costsOf);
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
