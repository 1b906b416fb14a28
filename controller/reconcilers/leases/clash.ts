import { FleetError } from "../../../base/fleet-error.ts";
import type { Lease } from "../../../resources/lease.ts";
import { formatTime } from "../../../resources/resource.ts";
import { formatRequirement, requirementsOf } from "../../../resources/selector.ts";
import type { Window } from "../../state/calendar.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Grant } from "../../state/reservations.ts";
import { book, candidatesFor, leastOf, rivalsOn, type Shortfall } from "./booking.ts";

const MAX_NAMED = 3;

/** The refusal of a lease that does not fit its window: what is in the way, and when it would fit. */
export function clash(fleet: Fleet, lease: Lease, window: Window, { reservation, found }: Shortfall): FleetError {
  const unit = reservation.resourceType === "physical_host" ? "target" : "instance";
  const least = leastOf(reservation);
  const selector = requirementsOf(reservation.targetSelector).map(formatRequirement).join(",");
  const affinity = reservation.resourceType === "physical_host" ? undefined : (reservation.affinity ?? undefined);
  const spread = affinity === undefined ? "" : affinity ? " on one target" : " on separate targets";
  const need =
    `lease ${lease.metadata.name} does not fit from ${formatTime(window.start)} to ${formatTime(window.end)}: ` +
    `reservation ${reservation.id} needs ${least} ${unit}${least === 1 ? "" : "s"}${spread}` +
    `${selector && ` where ${selector}`}, and ${found} can be had`;
  const path = ["spec", "reservations", lease.spec.reservations.indexOf(reservation)];

  const rivals = rivalsOf(fleet, lease, { start: window.start, end: Infinity });
  const free = [...new Set(rivals.map(({ end }) => end))]
    .sort((a, b) => a - b)
    .find((start) => "allocations" in book(fleet, lease, { start, end: start + window.end - window.start }, []));
  if (free === undefined) {
    const remedy =
      "no other time would do either, so ask for less, or add targets that are Ready, uncordoned and untainted";
    return new FleetError("resource_exhausted", `${need}; ${remedy}`, path);
  }
  const blocking = rivals.filter(({ start }) => start < window.end);
  return new FleetError(
    "resource_exhausted",
    `${need}, because of ${named(blocking)}; the earliest free time is ${formatTime(free)}`,
    path,
  );
}

/** The refusal to extend a running lease, which cannot leave the targets that it has. */
export function clashOfExtension(
  fleet: Fleet,
  lease: Lease,
  gained: Window,
  fitsUntil: (end: number) => boolean,
): FleetError {
  const booking = { fleet, lease, window: gained, allocations: [] };
  const rivals = lease.status.allocations.flatMap(({ target }) => rivalsOn(booking, target));
  const starts = rivals.map(({ start }) => Math.max(start, gained.start)).sort((a, b) => b - a);
  const latest = starts.find(fitsUntil) ?? gained.start;
  const blocking = rivals.filter(({ start }) => start <= latest);
  const cause = blocking.length > 0 ? `its room goes to ${named(blocking)}` : "its targets no longer have that room";
  const free =
    blocking.length > 0
      ? `, and the earliest free time after that is ${formatTime(Math.min(...blocking.map(({ end }) => end)))}`
      : "";
  return new FleetError(
    "resource_exhausted",
    `lease ${lease.metadata.name} cannot be extended to ${formatTime(gained.end)}, because ${cause}; ` +
      `the latest end that fits is ${formatTime(latest)}${free}`,
    ["spec", "end"],
  );
}

function rivalsOf(fleet: Fleet, lease: Lease, window: Window): Grant[] {
  const targets = new Set(lease.spec.reservations.flatMap((reservation) => candidatesFor(fleet, lease, reservation)));
  return [...targets].flatMap(({ metadata }) => rivalsOn({ fleet, lease, window, allocations: [] }, metadata.name));
}

function named(grants: readonly Grant[]): string {
  const names = [...new Set(grants.map(({ lease }) => lease))].sort();
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return `lease${names.length === 1 ? "" : "s"} ${names.slice(0, MAX_NAMED).join(", ")}${more}`;
}
