import { FleetError, invalid, within } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { type Allocation, type Lease, type LeaseSpec, type Times, timesOf } from "../../../resources/lease.ts";
import { formatTime, qualified } from "../../../resources/resource.ts";
import { isNow, parseTime } from "../../../resources/time.ts";
import { book, mostOf, sizeOf } from "../../reconcilers/leases/booking.ts";
import { clash, clashOfExtension } from "../../reconcilers/leases/clash.ts";
import { granteesOf } from "../../scheduler/occupancy.ts";
import type { Window } from "../../state/calendar.ts";
import type { Fleet } from "../../state/fleet.ts";
import { leasesWith } from "../../state/reservations.ts";
import type { Admission } from "./admission.ts";

export const admitLease: Admission<"Lease"> = {
  check(lease, { fleet, warn }, previous) {
    if (previous && same(previous.spec, lease.spec)) return;
    const { name } = lease.metadata;
    const before = previous && timesOf(previous);
    if (before && before.end <= fleet.now) {
      const message = `lease ${name} ended at ${formatTime(before.end)}; delete it first, or choose another name`;
      throw new FleetError("failed_precondition", message, ["metadata", "name"]);
    }
    checkIds(fleet, lease);
    const { start, beforeEnd, end } = within(["spec"], () => resolveTimes(lease.spec, previous, fleet.now));
    if (before && before.beforeEnd <= fleet.now && beforeEnd > fleet.now) {
      warn(`lease ${name} has had its beforeEnd event, so those actions are neither undone nor taken again`);
    }
    const times = { start: formatTime(start), beforeEnd: formatTime(beforeEnd), end: formatTime(end) };
    const allocations = allocate(fleet, lease, { start: Math.max(start, fleet.now), end }, previous);
    fleet.put(withStatus(lease, { times, allocations }));
  },
};

function checkIds(fleet: Fleet, { metadata: { namespace, uid }, spec }: Lease): void {
  for (const [at, { id }] of spec.reservations.entries()) {
    // Of two that come in one request, the later one is refused.
    const other = fleet
      .lookup(leasesWith, qualified({ name: id, namespace }))
      .find(({ metadata, status }) => metadata.uid !== uid && status.times);
    if (!other) continue;
    const message = `lease ${other.metadata.name} has a reservation called ${id}; choose another id, or delete that lease`;
    throw invalid(message, ["spec", "reservations", at, "id"]);
  }
}

function allocate(fleet: Fleet, lease: Lease, window: Window, previous: Lease | undefined): readonly Allocation[] {
  const before = previous && timesOf(previous);
  const isSameRoom = same(previous?.spec.reservations, lease.spec.reservations);
  const allocated = lease.status.allocations;
  if (before && isSameRoom && before.start <= window.start && window.end <= before.end) return allocated;
  if (before && before.start <= fleet.now) return reallocate(fleet, lease, window, isSameRoom ? before.end : undefined);

  const kept = book(fleet, lease, window, allocated);
  const booking = "allocations" in kept || allocated.length === 0 ? kept : book(fleet, lease, window, []);
  if ("allocations" in booking) return booking.allocations;
  throw clash(fleet, lease, window, booking);
}

/** A running lease keeps the room that its NFs are in, and shrinks only if it is asked to. */
function reallocate(
  fleet: Fleet,
  lease: Lease,
  window: Window,
  extendedFrom: number | undefined,
): readonly Allocation[] {
  const running = (allocation: Allocation): number => granteesOf(fleet, lease, allocation).length;
  const allocated = lease.status.allocations.toSorted((a, b) => running(b) - running(a));
  const attempt = (end: number): readonly Allocation[] | FleetError => {
    const booking = book(fleet, lease, { ...window, end }, allocated);
    if (!("allocations" in booking)) return clash(fleet, lease, { ...window, end }, booking);
    return lossOf(fleet, lease, booking.allocations) ?? booking.allocations;
  };
  const outcome = attempt(window.end);
  if (!(outcome instanceof FleetError)) return outcome;
  if (extendedFrom === undefined) throw outcome;
  throw clashOfExtension(
    fleet,
    lease,
    { start: extendedFrom, end: window.end },
    (end) => !(attempt(end) instanceof FleetError),
  );
}

function lossOf(fleet: Fleet, lease: Lease, next: readonly Allocation[]): FleetError | undefined {
  const refusal = (message: string): FleetError =>
    new FleetError("failed_precondition", message, ["spec", "reservations"]);
  for (const before of lease.status.allocations) {
    const after = next.find(
      ({ reservation, target }) => reservation === before.reservation && target === before.target,
    );
    const homeless = granteesOf(fleet, lease, before)[after ? (after.instances ?? Infinity) : 0];
    if (!homeless) continue;
    return refusal(
      `${homeless.metadata.name} runs on ${before.target} in reservation ${before.reservation}, which would lose ` +
        "that room; scale in or delete it first",
    );
  }
  const shrunk = lease.spec.reservations.find(
    (each) => sizeOf(next, each.id) < Math.min(mostOf(each), sizeOf(lease.status.allocations, each.id)),
  );
  return shrunk && refusal(`reservation ${shrunk.id} would lose a target; lower its max if it can do without`);
}

const MAX_DEFAULT_WARNING_MS = 3_600_000;

/** When a new or edited lease's events fall. A refusal points into the spec. */
function resolveTimes(spec: LeaseSpec, previous: Lease | undefined, nowMs: number): Times {
  const before = previous && timesOf(previous);
  const hasStarted = before !== undefined && before.start <= nowMs;
  const written = { start: parseTime(spec.start, nowMs), end: parseTime(spec.end, nowMs) };
  if (hasStarted && written.start > nowMs) {
    throw invalid(`the lease started at ${formatTime(before.start)}; leave its start, or make another lease`, [
      "start",
    ]);
  }
  const start = hasStarted ? before.start : Math.max(written.start, nowMs);
  const end = hasStarted ? Math.max(written.end, nowMs) : written.end;
  const isBackwards = !isNow(spec.start) && !isNow(spec.end) && written.end <= written.start;
  if (isBackwards || (!hasStarted && end <= start)) {
    const problem = isBackwards ? `is not after the start, ${formatTime(written.start)}` : "is not in the future";
    throw invalid(`the end, ${formatTime(written.end)}, ${problem}; make it later`, ["end"]);
  }

  if (spec.beforeEnd === undefined) {
    return { start, beforeEnd: end - Math.min(MAX_DEFAULT_WARNING_MS, Math.floor((end - start) / 10)), end };
  }
  const beforeEnd = parseTime(spec.beforeEnd, nowMs);
  const earliest = Math.min(written.start, start);
  // Ending a lease at once must not need a second field to be edited.
  if (end > nowMs && (beforeEnd < earliest || beforeEnd >= end)) {
    const window = `between ${formatTime(earliest)} and ${formatTime(end)}`;
    throw invalid(`beforeEnd, ${formatTime(beforeEnd)}, is outside the lease; put it ${window}`, ["beforeEnd"]);
  }
  return { start, beforeEnd: Math.min(end, Math.max(start, beforeEnd)), end };
}
