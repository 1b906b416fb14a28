// Finds standbys and promotions in the fleet. resources/standby.ts has the terms.
import { conditionOf } from "../../resources/conditions.ts";
import { instanceIdOf, type NetworkFunction } from "../../resources/network-function.ts";
import { checkpointIntervalMs, STANDBY, STANDBY_REASONS, type StandbyReason } from "../../resources/standby.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";

/** A relink takes longer than a promotion, and delays it if it is on the same switch. So healing waits, but only so long. */
const RIGHT_OF_WAY_MS = 500;

export const isStandby = ({ status }: NetworkFunction): boolean => status.standby !== undefined;

export function standbyReasonOf(nf: NetworkFunction): StandbyReason {
  const reason = conditionOf(nf, STANDBY)?.reason;
  return STANDBY_REASONS.find((each) => each === reason) ?? "Starting";
}

/** 0 for a standby that is in sync, and higher the less it would be of use. */
export const shortfallOf = (nf: NetworkFunction): number => STANDBY_REASONS.indexOf(standbyReasonOf(nf));

/** Whether a standby will get further with no one's help. */
export const isCatchingUp = (nf: NetworkFunction): boolean => ["Starting", "Copying"].includes(standbyReasonOf(nf));

const byActive = defineIndex("NetworkFunction", ({ status }) => status.standby?.actives.map(({ uid }) => uid) ?? []);

/** The standbys that stand in for a replica. */
export const standbysFor = (fleet: Fleet, active: NetworkFunction): NetworkFunction[] =>
  fleet.lookup(byActive, instanceIdOf(active));

const byActiveTarget = defineIndex("NetworkFunction", ({ status }) => [
  ...new Set(status.standby?.actives.map(({ target }) => target)),
]);

/** Whether a target has a replica that has a standby, so that its death must show quickly. */
export const isWatched = (fleet: Fleet, target: string): boolean => fleet.has(byActiveTarget, target);

const promoted = defineIndex("NetworkFunction", ({ status }) => (status.promotion ? [""] : []));

/** Whether some promotion has just begun, for which replacements of replicas and standbys are to wait. */
export const isPromoting = derive((fleet): boolean =>
  fleet
    .lookup(promoted, "")
    .some(({ status }) => !fleet.hasReached(Date.parse(status.promotion?.startedAt ?? "") + RIGHT_OF_WAY_MS)),
);

const intervalOfSet = derive((fleet, namespace: string, name: string): number =>
  checkpointIntervalMs(fleet.get("NetworkFunctionReplicaSet", name, namespace)?.spec ?? {}),
);

/** The `checkpointInterval` of a standby's ReplicaSet, in ms. */
export const intervalOf = (fleet: Fleet, { metadata }: NetworkFunction): number =>
  intervalOfSet(fleet, metadata.namespace ?? "", metadata.ownerReferences?.[0]?.name ?? "");
