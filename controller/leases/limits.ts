import type { Amounts, Claim, Host } from "../scheduler/framework.ts";
import type { Fleet } from "../state/fleet.ts";
import { bookedTargets, holdsInForce, isHeldFor } from "./holds.ts";
import { createOccupancy } from "./occupancy.ts";

/** What leases allow, as further resources, for a search that places several NFs at once and only adds up amounts. */
export interface LeaseLimits {
  needsOf(nf: Claim): Amounts;
  /** The target with those resources among its `free`. */
  limit(target: Host): Host;
}

export function leaseLimits(fleet: Fleet, hosts: readonly Host[]): LeaseLimits {
  const booked = new Set(bookedTargets(fleet));
  const shares = hosts
    .filter(({ name }) => booked.has(name))
    .map((host) => {
      const holds = holdsInForce(fleet, host.name);
      return { name: host.name, holds, occupancy: createOccupancy(host, holds, host.residents) };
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
