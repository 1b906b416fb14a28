import { sortedBy } from "../../base/sorted-by.ts";
import type { Allocation, Lease } from "../../resources/lease.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { type Amounts, ROUNDING } from "../../resources/quantity.ts";
import { DEFAULT_NAMESPACE } from "../../resources/resource.ts";
import type { Fleet } from "../state/fleet.ts";
import { residents } from "../state/indexes.ts";
import {
  bookedTargets,
  type Grant,
  grantsInForce,
  isGrantedTo,
  leaseEndOf,
  reservedBy,
} from "../state/reservations.ts";
import { isOn, type NfInfo, type TargetInfo } from "./framework.ts";
import { canCarry, wantsStateKept } from "./nf-state.ts";

/** The NFs that run in an allocation. */
export function granteesOf(fleet: Fleet, lease: Lease, { reservation, target }: Allocation): NetworkFunction[] {
  return fleet
    .lookup(residents, target)
    .filter(
      ({ metadata, spec }) => spec.reservation === reservation && metadata.namespace === lease.metadata.namespace,
    );
}

/** The residents of a target whose own lease, if they have one, will not have ended by then. */
export function residentsAt(fleet: Fleet, target: TargetInfo, atMs: number): NfInfo[] {
  return target.residents.filter(({ resource }) => (leaseEndOf(fleet, resource) ?? Infinity) > atMs);
}

/** Divides one target between the grants of one moment and the NFs that are added to it. */
export interface Occupancy {
  /** Why the grants leave no room for one more NF, as said of the target. Undefined if they do. */
  obstacle(nf: NfInfo): string | undefined;
  add(nf: NfInfo): void;
  /** What is left in each reservation, and outside them of what they reserve. The keys are worded to follow "lacks". */
  room(): Amounts;
  /** What an NF would take of `room`. */
  charges(nf: NfInfo): Amounts;
}

/** Names a grant's instances. The name is a key too, so it must differ between namespaces. */
const instanceIn = ({ reservation, lease, namespace }: Grant): string =>
  `an instance in reservation ${reservation} of lease ${lease}${namespace === DEFAULT_NAMESPACE ? "" : ` in ${namespace}`}`;

/** An NF takes from its instance what the reservation lists, and anything else from the unreserved room. */
export function createOccupancy(
  target: TargetInfo,
  grants: readonly Grant[],
  present: readonly NfInfo[] = [],
): Occupancy {
  const taken = reservedBy(grants);
  const leasesOf = (key: string): string[] => [
    ...new Set(grants.flatMap(({ lease, each }) => (each.has(key) ? lease : []))),
  ];
  const shared = new Map([...taken.keys()].map((key) => [key, `${key} outside lease ${leasesOf(key).join(" and ")}`]));
  const vacant = new Map(grants.map((grant) => [grant, grant.instances ?? Infinity]));
  const grantOf = ({ resource }: NfInfo): Grant | undefined => grants.find((grant) => isGrantedTo(grant, resource));
  const unreservedNeeds = (nf: NfInfo): [string, number][] =>
    [...nf.needs].filter(([key]) => !grantOf(nf)?.each.has(key));

  function insideObstacle({ needs }: NfInfo, grant: Grant): string | undefined {
    const [short] = [...grant.each].find(([key, amount]) => (needs.get(key) ?? 0) > amount + ROUNDING) ?? [];
    return short && `has too little ${short} for ${instanceIn(grant)}`;
  }

  /** A leased NF's arrival relinks the switch, which an NF whose registers cannot be carried would forbid. */
  function outsideObstacle(nf: NfInfo): string | undefined {
    const { program, resource } = nf;
    const isPortable = canCarry(target, program) && !(isOn(nf, target) && resource.status.portable === false);
    const isFragile = program.registerBits > 0 && !isPortable && wantsStateKept(resource);
    const grant = grants.find(({ instances }) => instances === undefined || isFragile);
    if (!grant) return undefined;
    if (grant.instances === undefined) return `is held by lease ${grant.lease}`;
    return `is shared with lease ${grant.lease}, whose NFs would clear the registers of one without allowStateReset`;
  }

  function room(): Amounts {
    const instances = grants.map((grant): [string, number] => [instanceIn(grant), vacant.get(grant) ?? 0]);
    const rest = [...shared].map(([key, name]): [string, number] => {
      const limit = (target.free.get(key) ?? Infinity) + (target.requested.get(key) ?? 0);
      return [name, limit - (taken.get(key) ?? 0)];
    });
    return new Map([...instances, ...rest].map(([name, amount]) => [name, Math.max(0, amount)]));
  }

  function charges(nf: NfInfo): Amounts {
    const grant = grantOf(nf);
    const charged = new Map(grant && [[instanceIn(grant), 1]]);
    for (const [key, amount] of unreservedNeeds(nf)) {
      const name = shared.get(key);
      if (name) charged.set(name, amount);
    }
    return charged;
  }

  function crowding(nf: NfInfo): string | undefined {
    const left = room();
    const [lacking] = [...charges(nf)].find(([name, amount]) => amount > (left.get(name) ?? 0) + ROUNDING) ?? [];
    return lacking && `lacks ${lacking}`;
  }

  function add(nf: NfInfo): void {
    const grant = grantOf(nf);
    if (grant) vacant.set(grant, (vacant.get(grant) ?? 0) - 1);
    for (const [key, amount] of unreservedNeeds(nf)) taken.set(key, (taken.get(key) ?? 0) + amount);
  }

  for (const nf of present) add(nf);
  return {
    add,
    room,
    charges,
    obstacle(nf) {
      const grant = grantOf(nf);
      return (grant ? insideObstacle(nf, grant) : outsideObstacle(nf)) ?? crowding(nf);
    },
  };
}

/**
 * The NFs among `present` for which the grants leave no room, by uid, each with the reason. Leased NFs stay before
 * others, then those of higher priority, then those that nothing would make again, then the older.
 */
export function displaced(
  target: TargetInfo,
  grants: readonly Grant[],
  present: readonly NfInfo[],
): Map<string, string> {
  const rank = ({ resource, priority }: NfInfo): number[] => [
    Number(!grants.some((grant) => isGrantedTo(grant, resource))),
    Number(resource.metadata.deletionTimestamp !== undefined),
    -priority,
    Number(resource.metadata.ownerReferences !== undefined),
    resource.metadata.creationVersion,
  ];
  const occupancy = createOccupancy(target, grants);
  const found = new Map<string, string>();
  for (const nf of sortedBy(present, rank)) {
    const obstacle = occupancy.obstacle(nf);
    if (obstacle) found.set(nf.resource.metadata.uid, obstacle);
    else occupancy.add(nf);
  }
  return found;
}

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
      const grants = grantsInForce(fleet, target.name);
      return { name: target.name, grants, occupancy: createOccupancy(target, grants, target.residents) };
    });
  const rooms = new Map(shares.map(({ name, occupancy }) => [name, occupancy.room()]));
  return {
    needsOf(nf) {
      const { resource } = nf;
      const open = shares.filter(
        ({ grants }) => resource.spec.reservation === undefined || grants.some((grant) => isGrantedTo(grant, resource)),
      );
      return new Map([...nf.needs, ...open.flatMap(({ occupancy }) => [...occupancy.charges(nf)])]);
    },
    limit(target) {
      const room = rooms.get(target.name);
      return room ? { ...target, free: new Map([...target.free, ...room]) } : target;
    },
  };
}
