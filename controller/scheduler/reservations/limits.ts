import type { Amounts } from "../../../resources/quantity.ts";
import type { Fleet } from "../../state/fleet.ts";
import { bookedTargets, holdsInForce, isHeldFor } from "../../state/reservations.ts";
import type { NfInfo, TargetInfo } from "../framework.ts";
import { createOccupancy } from "./occupancy.ts";

/** What leases allow, as further resources, for a search that places several NFs at once and only adds up amounts. */
export interface LeaseLimits {
  needsOf(nf: NfInfo): Amounts;
  /** The target with those resources among its `free`. */
  limit(target: TargetInfo): TargetInfo;
}

export function leaseLimits(fleet: Fleet, targets: readonly TargetInfo[]): LeaseLimits {
  const booked = new Set(bookedTargets(fleet));
  const shares = targets
    .filter(({ name }) => booked.has(name))
    .map((target) => {
      const holds = holdsInForce(fleet, target.name);
      return { name: target.name, holds, occupancy: createOccupancy(target, holds, target.residents) };
    });
  const rooms = new Map(shares.map(({ name, occupancy }) => [name, occupancy.room()]));
  return {
    needsOf(nf) {
      const { resource } = nf;
      const open = shares.filter(
        ({ holds }) => resource.spec.reservation === undefined || holds.some((hold) => isHeldFor(hold, resource)),
      );
      return new Map([...nf.needs, ...open.flatMap(({ occupancy }) => [...occupancy.charges(nf)])]);
    },
    limit(target) {
      const room = rooms.get(target.name);
      return room ? { ...target, free: new Map([...target.free, ...room]) } : target;
    },
  };
}
