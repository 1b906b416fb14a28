import { type Allocation, type Lease, type Reservation, timesOf } from "../../resources/lease.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import type { Amounts } from "../../resources/quantity.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { byName, qualified } from "../../resources/resource.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";

/** How long before a lease starts others begin to move off its room. */
const NOTICE_MS = 60_000;

/** A span of time, in ms since 1970. The end is not included. */
export interface Window {
  readonly start: number;
  readonly end: number;
}

/** The room that one reservation has on one target, for the time of its lease. */
export interface Grant extends Window {
  readonly lease: string;
  readonly namespace: string | undefined;
  readonly reservation: string;
  /** Undefined when it has the whole target. */
  readonly instances: number | undefined;
  /** What each instance has. */
  readonly each: Amounts;
}

/** Leases, by NAMESPACE/ID of each of their reservations. */
export const leasesWith = defineIndex("Lease", ({ metadata: { namespace }, spec }) =>
  spec.reservations.map(({ id }) => qualified({ name: id, namespace })),
);

const targetsOf = ({ status }: Lease): string[] =>
  status.phase === "Terminated" ? [] : status.allocations.map(({ target }) => target);

const leasesOn = defineIndex("Lease", targetsOf);

/** The lease whose reservation an NF names. */
export function leaseOf(fleet: Fleet, { metadata, spec }: NetworkFunction): Lease | undefined {
  if (spec.reservation === undefined) return undefined;
  return fleet.lookup(leasesWith, qualified({ name: spec.reservation, namespace: metadata.namespace }))[0];
}

export function instanceOf(reservation: Reservation): Amounts {
  if (reservation.resourceType === "physical_host") return new Map();
  const listed = Object.entries(reservation.resources ?? {});
  const amounts = listed.map(([key, written]): [string, number] => [key, parseQuantity(written)]);
  return new Map(amounts.filter(([, amount]) => amount > 0)).set("slots", 1);
}

export function grantsOf(
  { metadata, spec }: Lease,
  { start, end }: Window,
  allocations: readonly Allocation[],
): Grant[] {
  return allocations.flatMap(({ reservation, instances }) => {
    const written = spec.reservations.find(({ id }) => id === reservation);
    const { name: lease, namespace } = metadata;
    return written ? [{ lease, namespace, reservation, start, end, instances, each: instanceOf(written) }] : [];
  });
}

/** The targets on which anything is booked, now or later, by name. */
export const bookedTargets = derive((fleet): string[] => [...new Set(fleet.list("Lease").flatMap(targetsOf))].sort());

/** All that is booked on a target, now and later. */
export const grantsOn = derive((fleet, target: string): Grant[] =>
  fleet
    .lookup(leasesOn, target)
    .sort(byName)
    .flatMap((lease) => {
      const here = lease.status.allocations.filter((allocation) => allocation.target === target);
      return grantsOf(lease, timesOf(lease), here);
    }),
);

export const grantsAt = (grants: readonly Grant[], atMs: number): Grant[] =>
  grants.filter(({ start, end }) => start <= atMs && atMs < end);

/** The grants on a target that are in force. The reader is woken when that changes. */
export function grantsInForce(fleet: Fleet, target: string): Grant[] {
  return grantsOn(fleet, target).filter(({ start, end }) => fleet.hasReached(start) && !fleet.hasReached(end));
}

/** The times at which the grants on a target that are within their notice begin. */
export function comingStarts(fleet: Fleet, target: string): number[] {
  const starts = new Set(grantsOn(fleet, target).map(({ start }) => start));
  return [...starts].filter((start) => fleet.hasReached(start - NOTICE_MS) && !fleet.hasReached(start));
}

export function isGrantedTo({ namespace, reservation }: Grant, { metadata, spec }: NetworkFunction): boolean {
  return reservation === spec.reservation && namespace === metadata.namespace;
}

/** The room that grants take together. Whole targets are not counted. */
export function reservedBy(grants: readonly Grant[]): Map<string, number> {
  const reserved = new Map<string, number>();
  for (const { instances = 0, each } of grants) {
    for (const [key, amount] of each) reserved.set(key, (reserved.get(key) ?? 0) + instances * amount);
  }
  return reserved;
}

/** When an NF must stop because its lease ends, in ms since 1970. Undefined if it runs under none. */
export function leaseEndOf(fleet: Fleet, nf: NetworkFunction): number | undefined {
  const lease = leaseOf(fleet, nf);
  return lease && timesOf(lease).end;
}
