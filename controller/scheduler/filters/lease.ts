import { timesOf } from "../../../resources/lease.ts";
import { formatTime } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { REPLACES } from "../../state/moves.ts";
import {
  bookedTargets,
  comingStarts,
  grantsAt,
  grantsInForce,
  isGrantedTo,
  leaseOf,
} from "../../state/reservations.ts";
import type { Check, Filter, NfInfo } from "../framework.ts";
import { isMakingWay } from "../nf-state.ts";
import { createOccupancy, residentsAt } from "../occupancy.ts";

/** Keeps an NF that names a reservation inside it, and every other NF out of what leases have reserved. */
export const lease: Filter = (nf, { fleet }) => {
  const { reservation } = nf.resource.spec;
  return reservation === undefined ? outside(fleet, nf) : inside(fleet, nf, reservation);
};

function outside(fleet: Fleet, nf: NfInfo): Check | undefined {
  const booked = new Set(bookedTargets(fleet));
  if (booked.size === 0) return undefined;
  // An NF that moves, or takes over from another, must not land where it would have to move again.
  const looksAhead = nf.resource.metadata.annotations?.[REPLACES] !== undefined || isMakingWay(nf.resource);
  return (target) => {
    if (!booked.has(target.name)) return undefined;
    let reason = createOccupancy(target, grantsInForce(fleet, target.name), target.residents).obstacle(nf);
    for (const start of looksAhead ? comingStarts(fleet, target.name) : []) {
      const grants = grantsAt(fleet, target.name, start);
      reason ??= createOccupancy(target, grants, residentsAt(fleet, target, start)).obstacle(nf);
    }
    return reason;
  };
}

function inside(fleet: Fleet, nf: NfInfo, id: string): Check {
  const own = leaseOf(fleet, nf.resource);
  if (!own) return () => `is outside reservation ${id}, which no lease has`;
  const reason = `is outside reservation ${id} of lease ${own.metadata.name}`;
  const { start, end } = timesOf(own);
  if (!fleet.hasReached(start)) return () => `${reason}, which starts at ${formatTime(start)}`;
  if (fleet.hasReached(end)) return () => `${reason}, which ended at ${formatTime(end)}`;

  const allocated = new Set(own.status.allocations.map(({ target }) => target));
  return (target) => {
    const grants = allocated.has(target.name) ? grantsInForce(fleet, target.name) : [];
    if (!grants.some((grant) => isGrantedTo(grant, nf.resource))) return reason;
    return createOccupancy(target, grants, target.residents).obstacle(nf);
  };
}
