import { sortedBy } from "../../../base/sorted-by.ts";
import type { Allocation, Lease } from "../../../resources/lease.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Amounts } from "../../../resources/quantity.ts";
import { ROUNDING } from "../../../resources/quantity.ts";
import { DEFAULT_NAMESPACE } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { type Hold, isHeldFor, leaseEndOf, reservedBy } from "../../state/reservations.ts";
import type { NfInfo, TargetInfo } from "../framework.ts";

/** The NFs that run in an allocation. */
export function holdersOf(fleet: Fleet, lease: Lease, { reservation, target }: Allocation): NetworkFunction[] {
  return fleet
    .lookup(residents, target)
    .filter(
      ({ metadata, spec }) => spec.reservation === reservation && metadata.namespace === lease.metadata.namespace,
    );
}

/** The residents of a target whose own lease, if they have one, will not have ended by then. */
export function residentsAt(fleet: Fleet, target: TargetInfo, atMs: number): NfInfo[] {
  return target.residents.filter(({ resource }) => (leaseEndOf(fleet, resource) ?? Number.POSITIVE_INFINITY) > atMs);
}

/** Divides one target between the holds of one moment and the NFs that are added to it. */
export interface Occupancy {
  /** Why the holds leave no room for one more NF, as said of the target. Undefined if they do. */
  obstacle(nf: NfInfo): string | undefined;
  add(nf: NfInfo): void;
  /** What is left in each reservation, and outside them of what they reserve. The keys are worded to follow "lacks". */
  room(): Amounts;
  /** What an NF would take of that. */
  charges(nf: NfInfo): Amounts;
}

/** It is a key too, so it must differ for namesakes in two namespaces. */
const instanceIn = ({ reservation, lease, namespace }: Hold): string =>
  `an instance in reservation ${reservation} of lease ${lease}${namespace === DEFAULT_NAMESPACE ? "" : ` in ${namespace}`}`;

/** An NF takes from its instance what the reservation lists, and anything else from the unreserved room. */
export function createOccupancy(
  target: TargetInfo,
  holds: readonly Hold[],
  present: readonly NfInfo[] = [],
): Occupancy {
  const taken = reservedBy(holds);
  const leasesOf = (key: string): string[] => [
    ...new Set(holds.flatMap(({ lease, each }) => (each.has(key) ? lease : []))),
  ];
  const shared = new Map([...taken.keys()].map((key) => [key, `${key} outside lease ${leasesOf(key).join(" and ")}`]));
  const vacant = new Map(holds.map((hold) => [hold, hold.instances ?? Number.POSITIVE_INFINITY]));
  const holdOf = ({ resource }: NfInfo): Hold | undefined => holds.find((hold) => isHeldFor(hold, resource));
  const unreservedNeeds = (nf: NfInfo): [string, number][] =>
    [...nf.needs].filter(([key]) => !holdOf(nf)?.each.has(key));

  function insideObstacle({ needs }: NfInfo, hold: Hold): string | undefined {
    const [short] = [...hold.each].find(([key, amount]) => (needs.get(key) ?? 0) > amount + ROUNDING) ?? [];
    return short && `has too little ${short} for ${instanceIn(hold)}`;
  }

  /** A holder's arrival relinks the switch, which an NF that must keep its registers would forbid. */
  function outsideObstacle({ program, resource }: NfInfo): string | undefined {
    const isFragile = program.registerBits > 0 && !resource.spec.allowStateReset;
    const hold = holds.find(({ instances }) => instances === undefined || isFragile);
    if (!hold) return undefined;
    if (hold.instances === undefined) return `is held by lease ${hold.lease}`;
    return `is shared with lease ${hold.lease}, whose NFs would clear the registers of one without allowStateReset`;
  }

  function room(): Amounts {
    const instances = holds.map((hold): [string, number] => [instanceIn(hold), vacant.get(hold) ?? 0]);
    const rest = [...shared].map(([key, name]): [string, number] => {
      const limit = (target.free.get(key) ?? Number.POSITIVE_INFINITY) + (target.requested.get(key) ?? 0);
      return [name, limit - (taken.get(key) ?? 0)];
    });
    return new Map([...instances, ...rest].map(([name, amount]) => [name, Math.max(0, amount)]));
  }

  function charges(nf: NfInfo): Amounts {
    const hold = holdOf(nf);
    const charged = new Map(hold && [[instanceIn(hold), 1]]);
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
    const hold = holdOf(nf);
    if (hold) vacant.set(hold, (vacant.get(hold) ?? 0) - 1);
    for (const [key, amount] of unreservedNeeds(nf)) taken.set(key, (taken.get(key) ?? 0) + amount);
  }

  for (const nf of present) add(nf);
  return {
    add,
    room,
    charges,
    obstacle(nf) {
      const hold = holdOf(nf);
      return (hold ? insideObstacle(nf, hold) : outsideObstacle(nf)) ?? crowding(nf);
    },
  };
}

/**
 * The NFs among `present` for which the holds leave no room, by uid, each with the reason. Holders stay before
 * others, then those of higher priority, then those that nothing would make again, then the older.
 */
export function displaced(target: TargetInfo, holds: readonly Hold[], present: readonly NfInfo[]): Map<string, string> {
  const rank = ({ resource, priority }: NfInfo): number[] => [
    Number(!holds.some((hold) => isHeldFor(hold, resource))),
    Number(resource.metadata.deletionTimestamp !== undefined),
    -priority,
    Number(resource.metadata.ownerReferences !== undefined),
    resource.metadata.creationVersion,
  ];
  const occupancy = createOccupancy(target, holds);
  const found = new Map<string, string>();
  for (const nf of sortedBy(present, rank)) {
    const obstacle = occupancy.obstacle(nf);
    if (obstacle) found.set(nf.resource.metadata.uid, obstacle);
    else occupancy.add(nf);
  }
  return found;
}
