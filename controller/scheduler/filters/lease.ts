import { timesOf } from "../../../resources/lease.ts";
import { formatTime } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { REPLACES } from "../../state/moves.ts";
import {
  bookedTargets,
  comingStarts,
  holdsAt,
  holdsInForce,
  holdsOn,
  isHeldFor,
  leaseOf,
} from "../../state/reservations.ts";
import type { Check, Filter, NfInfo } from "../framework.ts";
import { createOccupancy, residentsAt } from "../reservations/occupancy.ts";

/** Keeps an NF that names a reservation inside it, and every other NF out of what leases hold. */
export const lease: Filter = (nf, { fleet }) => {
  const { reservation } = nf.resource.spec;
  return reservation === undefined ? outside(fleet, nf) : inside(fleet, nf, reservation);
};

function outside(fleet: Fleet, nf: NfInfo): Check | undefined {
  const booked = new Set(bookedTargets(fleet));
  if (booked.size === 0) return undefined;
  // A replica that takes over from another must not land where it would have to move again.
  const looksAhead = nf.resource.metadata.annotations?.[REPLACES] !== undefined;
  return (target) => {
    if (!booked.has(target.name)) return undefined;
    let refusal = createOccupancy(target, holdsInForce(fleet, target.name), target.residents).obstacle(nf);
    for (const start of looksAhead ? comingStarts(fleet, target.name) : []) {
      const holds = holdsAt(holdsOn(fleet, target.name), start);
      refusal ??= createOccupancy(target, holds, residentsAt(fleet, target, start)).obstacle(nf);
    }
    return refusal;
  };
}

function inside(fleet: Fleet, nf: NfInfo, id: string): Check {
  const own = leaseOf(fleet, nf.resource);
  if (!own) return () => `is outside reservation ${id}, which no lease has`;
  const refusal = `is outside reservation ${id} of lease ${own.metadata.name}`;
  const { start, end } = timesOf(own);
  if (!fleet.hasReached(start)) return () => `${refusal}, which starts at ${formatTime(start)}`;
  if (fleet.hasReached(end)) return () => `${refusal}, which ended at ${formatTime(end)}`;

  const allocated = new Set(own.status.allocations.map(({ target }) => target));
  return (target) => {
    const holds = allocated.has(target.name) ? holdsInForce(fleet, target.name) : [];
    if (!holds.some((hold) => isHeldFor(hold, nf.resource))) return refusal;
    return createOccupancy(target, holds, target.residents).obstacle(nf);
  };
}
