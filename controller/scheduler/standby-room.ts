// A standby never keeps a replica of its own Deployment or graph from being placed. If the replica fits only without
// it, the standby is deleted, and the one that its ReplicaSet makes next waits for room.
import type { NetworkFunction } from "../../resources/network-function.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { lineageOf } from "../state/owners.ts";
import { setOf } from "../state/spreads.ts";
import { isStandby } from "../state/standbys.ts";
import type { Check, NfInfo, Snapshot, TargetInfo } from "./framework.ts";
import { checkFor } from "./screen.ts";
import { targetWith } from "./target-info.ts";

/** The uid of the Deployment, graph or ReplicaSet that a user wrote. */
export const workloadOf = (fleet: Fleet, nf: NetworkFunction): string | undefined =>
  lineageOf(fleet, nf).at(-1)?.metadata.uid;

function standbysOn(fleet: Fleet, { residents }: TargetInfo, workload: string | undefined): NfInfo[] {
  return residents.filter(({ resource }) => isStandby(resource) && workloadOf(fleet, resource) === workload);
}

const without = (target: TargetInfo, leaving: readonly NfInfo[]): TargetInfo =>
  targetWith(
    target,
    target.residents.filter((each) => !leaving.includes(each)),
  );

/** The fleet without the standbys that would give way to a replica. It is the same snapshot if there are none. */
export function withoutOwnStandbys(snapshot: Snapshot, replica: NetworkFunction): Snapshot {
  if (isStandby(replica) || !replica.metadata.ownerReferences) return snapshot;
  const workload = workloadOf(snapshot.fleet, replica);
  const targets = snapshot.targets.map((target) => {
    const standbys = standbysOn(snapshot.fleet, target, workload);
    return standbys.length > 0 ? without(target, standbys) : target;
  });
  return targets.some((target, at) => target !== snapshot.targets[at]) ? { ...snapshot, targets } : snapshot;
}

/** As many of those standbys on a target as the replica needs gone to pass `check`, and the target without them. */
export function standbysInTheWay(
  fleet: Fleet,
  replica: NetworkFunction,
  target: TargetInfo,
  check: Check,
): { standbys: NetworkFunction[]; target: TargetInfo } {
  const leaving: NfInfo[] = [];
  for (const standby of standbysOn(fleet, target, workloadOf(fleet, replica))) {
    if (check(without(target, leaving)) === undefined) break;
    leaving.push(standby);
  }
  const standbys = leaving.map(({ resource }) => resource);
  return { standbys, target: leaving.length > 0 ? without(target, leaving) : target };
}

/** Deletes the standbys that are in a replica's way on a target, and returns the target as it then is. */
export function takeStandbysRoom(snapshot: Snapshot, replica: NfInfo, name: string): TargetInfo | undefined {
  const { fleet } = snapshot;
  const present = snapshot.targets.find((each) => each.name === name);
  if (!present) return undefined;
  const check: Check = (target) => checkFor(replica, snapshot)(target);
  const { standbys, target } = standbysInTheWay(fleet, replica.resource, present, check);
  for (const standby of standbys) {
    const message = `it is deleted, because ${replica.resource.metadata.name} fits only in its room on ${name}`;
    recordEvent(fleet, standby, "Warning", "StandbyPreempted", message);
    fleet.delete(standby);
  }
  return target;
}

/** The standbys on a target that stand in for a replica. They are replaced if it comes there, since they would die with it. */
export function standInsOn({ residents }: TargetInfo, replica: NetworkFunction): NetworkFunction[] {
  return residents.flatMap(({ resource }) =>
    isStandby(resource) && setOf(resource) === setOf(replica) ? resource : [],
  );
}
