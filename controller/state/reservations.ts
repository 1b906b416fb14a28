import { cached } from "../../base/cached.ts";
import { same } from "../../base/same.ts";
import { type Allocation, type Lease, type Reservation, timesOf } from "../../resources/lease.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import type { Amounts } from "../../resources/quantity.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { compareText, qualified } from "../../resources/resource.ts";
import { Calendar, type Window } from "./calendar.ts";
import { defineIndex, defineView, derive, type Fleet, type View } from "./fleet.ts";
import type { Tracker } from "./tracker.ts";

/** How long before a lease starts others begin to move off its room. */
const NOTICE_MS = 60_000;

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

/** The lease whose reservation an NF names. */
export function leaseOf(fleet: Fleet, { metadata, spec }: NetworkFunction): Lease | undefined {
  if (spec.reservation === undefined) return undefined;
  return fleet.lookup(leasesWith, qualified({ name: spec.reservation, namespace: metadata.namespace }))[0];
}

export const instanceOf = cached((reservation: Reservation): Amounts => {
  if (reservation.resourceType === "physical_host") return new Map();
  const listed = Object.entries(reservation.resources ?? {});
  const amounts = listed.map(([key, written]): [string, number] => [key, parseQuantity(written)]);
  return new Map(amounts.filter(([, amount]) => amount > 0)).set("slots", 1);
});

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

const BOOKED_TARGETS = "!booked";
const calendarTopic = (target: string): string => `!calendar ${target}`;

/** Each target's grants, now and later. Readers are woken when a target's grants change, and not by a lease's status. */
class Calendars implements View<"Lease"> {
  readonly #calendars = new Map<string, Calendar<Grant>>();
  /** What each lease has in the calendars, by its uid. */
  readonly #entered = new Map<string, readonly (readonly [target: string, grant: Grant])[]>();

  constructor(private readonly tracker: Tracker) {}

  targets(): string[] {
    this.tracker.read(BOOKED_TARGETS);
    return [...this.#calendars.keys()];
  }

  of(target: string): Calendar<Grant> | undefined {
    this.tracker.read(calendarTopic(target));
    return this.#calendars.get(target);
  }

  notice(before: Lease | undefined, after: Lease | undefined): void {
    const old = (before && this.#entered.get(before.metadata.uid)) ?? [];
    const next =
      after && after.status.phase !== "Terminated"
        ? after.status.allocations.flatMap((allocation) =>
            grantsOf(after, timesOf(after), [allocation]).map((grant) => [allocation.target, grant] as const),
          )
        : [];
    if (before?.metadata.uid === after?.metadata.uid && same(old, next)) return;
    if (before) this.#entered.delete(before.metadata.uid);
    if (after) this.#entered.set(after.metadata.uid, next);
    for (const [target, grant] of next) this.#edit(target, (calendar) => calendar.add(grant));
    for (const [target, grant] of old) this.#edit(target, (calendar) => calendar.remove(grant));
  }

  #edit(target: string, edit: (calendar: Calendar<Grant>) => void): void {
    const calendar = this.#calendars.get(target) ?? new Calendar<Grant>();
    const wasEmpty = calendar.isEmpty;
    edit(calendar);
    if (calendar.isEmpty) this.#calendars.delete(target);
    else this.#calendars.set(target, calendar);
    if (wasEmpty !== calendar.isEmpty) this.tracker.touch(BOOKED_TARGETS);
    this.tracker.touch(calendarTopic(target));
  }
}

const calendarsOf = defineView("Lease", (tracker) => new Calendars(tracker));

/** The targets on which anything is booked, now or later, by name. */
export const bookedTargets = derive((fleet): string[] => calendarsOf(fleet).targets().sort());

const NO_GRANTS: readonly Grant[] = [];

/** All that is booked on a target at some time in a window, in no fixed order. */
export const grantsDuring = (fleet: Fleet, target: string, window: Window): readonly Grant[] =>
  calendarsOf(fleet).of(target)?.during(window) ?? NO_GRANTS;

/** What is booked on a target at one moment, by the name of the lease. */
export function grantsAt(fleet: Fleet, target: string, atMs: number): Grant[] {
  const leaseName = ({ lease: name, namespace }: Grant): string => qualified({ name, namespace });
  const grants = grantsDuring(fleet, target, { start: atMs, end: atMs + 1 });
  return grants.toSorted((a, b) => compareText(leaseName(a), leaseName(b)));
}

/** The grants on a target that are in force. The reader is woken when that changes. */
export function grantsInForce(fleet: Fleet, target: string): Grant[] {
  const next = calendarsOf(fleet).of(target)?.startAfter(fleet.now) ?? Infinity;
  if (next < Infinity) fleet.hasReached(next);
  return grantsAt(fleet, target, fleet.now).filter(({ end }) => !fleet.hasReached(end));
}

/** The times at which the grants on a target that are within their notice begin, earliest first. */
export function comingStarts(fleet: Fleet, target: string): number[] {
  const calendar = calendarsOf(fleet).of(target);
  const starts: number[] = [];
  let start = calendar?.startAfter(fleet.now) ?? Infinity;
  while (calendar && start < Infinity && fleet.hasReached(start - NOTICE_MS) && !fleet.hasReached(start)) {
    starts.push(start);
    start = calendar.startAfter(start);
  }
  return starts;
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

/** The most of each resource that grants take together at one time. Whole targets are not counted. */
export const peakOf = cached((grants: readonly Grant[]): Amounts => {
  const steps = grants
    .flatMap(({ start, end, instances = 0, each }) => [
      { atMs: start, instances, each },
      { atMs: end, instances: -instances, each },
    ])
    .sort((a, b) => a.atMs - b.atMs || a.instances - b.instances);
  const [reserved, peak] = [new Map<string, number>(), new Map<string, number>()];
  for (const { instances, each } of steps) {
    for (const [key, amount] of each) {
      const sum = (reserved.get(key) ?? 0) + instances * amount;
      reserved.set(key, sum);
      peak.set(key, Math.max(sum, peak.get(key) ?? 0));
    }
  }
  return peak;
});

/** When an NF must stop because its lease ends, in ms since 1970. Undefined if it runs under none. */
export function leaseEndOf(fleet: Fleet, nf: NetworkFunction): number | undefined {
  const lease = leaseOf(fleet, nf);
  return lease && timesOf(lease).end;
}
