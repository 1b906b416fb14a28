import { sortedBy } from "../../../base/sorted-by.ts";
import { ALL_BUCKETS, bucketMask, bucketsIn, hashBuckets } from "../../../p4/fabric/buckets.ts";
import { BUCKETS } from "../../../p4/fabric/constants.ts";
import { conditionOf, SCHEDULED, withStatus } from "../../../resources/conditions.ts";
import { boundsOf, type Deployment } from "../../../resources/deployment.ts";
import { isCommitted, isRunning, type NetworkFunction, parseBuckets } from "../../../resources/network-function.ts";
import { isSameVersion, wantedReplicas } from "../../../resources/replica-set.ts";
import { hasStateToLose, recordStateReset, warnOfLostState } from "../../scheduler/nf-state.ts";
import { heirOf, isOwner, rulesFollowing } from "../../state/buckets.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { hasToMove, REPLACES } from "../../state/moves.ts";
import { knowsState } from "../../state/topology.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { isServing, isStarting } from "../steering/serving.ts";
import { historyOf, isAtRest } from "../workloads/deployment.ts";
import { advanceTransfer, setBuckets, startTransfer, withdrawTransfer } from "./transfer.ts";

/** A replica with no place may be about to get the slot of one that drains, so it has this many drains to find one. */
const PLACING_DRAINS = 4;

/** By the uid of their ReplicaSet. It spares a Deployment without state the work of reading its replicas. */
const statefulReplicas = defineIndex("NetworkFunction", ({ metadata, status }) =>
  status.portable !== undefined || status.buckets !== undefined
    ? (metadata.ownerReferences ?? []).map(({ uid }) => uid)
    : [],
);

/** A Deployment's replicas as they are at the start of one step. */
interface Group {
  readonly fleet: Fleet;
  readonly switches: Switches;
  readonly deployment: Deployment;
  /** Oldest first. */
  readonly replicas: readonly NetworkFunction[];
  /** The replicas that have buckets in their status. A transfer that does not split leaves their number as it is. */
  readonly owners: readonly NetworkFunction[];
  readonly wantedOwners: number;
  isOutdated(nf: NetworkFunction): boolean;
}

type Step = (group: Group) => void;

/** Gives each bucket of a stateful Deployment one owner, and chooses the donor of each replica that has none. */
export const assignBuckets: Reconciler<"NetworkFunctionDeployment"> = {
  kind: "NetworkFunctionDeployment",
  reconcile(deployment, fleet, switches) {
    const sets = historyOf(fleet, deployment);
    if (sets.every(({ metadata }) => fleet.lookup(statefulReplicas, metadata.uid).length === 0)) return;
    const current = sets.find(({ spec }) => isSameVersion(spec.template, deployment.spec.template));
    const replicas = replicasOf(fleet, deployment);
    const group: Group = {
      fleet,
      switches,
      deployment,
      replicas,
      owners: replicas.filter((nf) => bucketsOf(nf) !== 0n),
      wantedOwners: Math.min(BUCKETS, wantedReplicas(deployment)),
      isOutdated: ({ metadata }) => metadata.ownerReferences?.[0]?.uid !== current?.metadata.uid,
    };
    // A step that writes ends the run, and its writes start the next. So no step sees a replica that is out of date.
    const { revision } = fleet;
    for (const step of [advanceTransfers, ...stepsFor(group)]) {
      step(group);
      if (fleet.revision !== revision) return;
    }
  },
};

function stepsFor({ fleet, deployment, replicas }: Group): Step[] {
  if (deployment.spec.template.spec.carryState === false) return [followHash("carryState is false"), forgetOwners];
  if (replicas.every(({ status }) => status.portable === undefined)) return [forgetOwners];
  const source = sourceThatHashes(fleet, deployment, replicas);
  if (source) return [enrol, followHash(`the agent of ${source} is too old to steer flows to their state`)];
  return [enrol, relieveRetiring, releaseRetiring, adoptUnowned, relieveOthers];
}

/**
 * A source of a Deployment's traffic whose agent ignores owners, if there are several to choose from. The owners then
 * have to be what the hash gives, or the two directions of a flow would meet different replicas.
 */
export function sourceThatHashes(
  fleet: Fleet,
  deployment: Deployment,
  replicas: readonly NetworkFunction[],
): string | undefined {
  if (wantedReplicas(deployment) <= 1 && replicas.filter((nf) => bucketsOf(nf) !== 0n).length <= 1) return undefined;
  const rules = new Set(replicas.flatMap((nf) => rulesFollowing(fleet, nf)));
  const sources = [...rules].flatMap(({ status }) => status.route?.branches.map(({ from }) => from.target) ?? []);
  return sources.sort().find((target) => !knowsState(fleet, target));
}

const bucketsOf = ({ status }: NetworkFunction): bigint => parseBuckets(status.buckets);
const sizeOf = (nf: NetworkFunction): number => bucketsIn(bucketsOf(nf)).length;
const isRetiring = ({ metadata }: NetworkFunction): boolean => metadata.deletionTimestamp !== undefined;
const isStaying = (nf: NetworkFunction): boolean => isServing(nf) && !isRetiring(nf);

function advanceTransfers({ fleet, switches, replicas, owners }: Group): void {
  for (const heir of replicas.filter(({ status }) => status.transfer)) {
    const donor = owners.find(({ metadata }) => metadata.name === heir.status.transfer?.donor);
    advanceTransfer(fleet, switches, heir, donor);
  }
}

/** Marks new replicas as owning nothing, which says that nothing is lost with them. */
function enrol({ fleet, replicas }: Group): void {
  for (const nf of replicas) {
    if (nf.status.buckets === undefined && nf.status.placement && !isRetiring(nf)) setBuckets(fleet, nf, 0n);
  }
}

function forgetOwners({ fleet, replicas }: Group): void {
  if (replicas.some(({ status }) => status.transfer)) return;
  for (const nf of replicas) fleet.put(withStatus(nf, { buckets: undefined }));
}

/** Makes the owners those that the hash gives, once the transfers that are committed are done. */
function followHash(cause: string): Step {
  return ({ fleet, deployment, replicas, owners }) => {
    const heirs = replicas.filter(({ status }) => status.transfer);
    for (const heir of heirs) if (!isCommitted(heir)) withdrawTransfer(fleet, heir);
    if (heirs.length > 0 || (owners.length === 0 && deployment.spec.template.spec.carryState === false)) return;
    const shares = sharesByHash(replicas.filter(isStaying), ALL_BUCKETS);
    for (const nf of new Set([...owners, ...shares.keys()])) {
      const share = shares.get(nf) ?? 0n;
      setBuckets(fleet, nf, share);
      if ((bucketsOf(nf) & ~share) === 0n || !hasStateToLose(fleet, nf)) continue;
      recordStateReset(fleet, nf, `flows go from it to other replicas without their state, because ${cause}`);
    }
  };
}

function sharesByHash(replicas: readonly NetworkFunction[], buckets: bigint): Map<NetworkFunction, bigint> {
  const shares = new Map<NetworkFunction, bigint>();
  if (replicas.length === 0) return shares;
  for (const [bucket, nf] of hashBuckets(replicas, ({ metadata }) => metadata.name).entries()) {
    if (buckets & bucketMask(bucket)) shares.set(nf, (shares.get(nf) ?? 0n) | bucketMask(bucket));
  }
  return shares;
}

/** The replicas that could take buckets now. Those that will stay longest come first. */
function idleHeirs({ fleet, replicas, isOutdated }: Group): NetworkFunction[] {
  const idle = replicas.filter((nf) => isStaying(nf) && !isOwner(nf) && !nf.status.transfer);
  return sortedBy(idle, (nf) => [Number(hasToMove(fleet, nf)), Number(isOutdated(nf))]);
}

/** Removes from `donors` the one that the heir was made to replace, or else the first. */
function takeDonor(donors: NetworkFunction[], { metadata }: NetworkFunction): NetworkFunction | undefined {
  const replaced = donors.findIndex((donor) => donor.metadata.name === metadata.annotations?.[REPLACES]);
  return donors.splice(Math.max(0, replaced), 1)[0];
}

/** The retiring owners that have no heir, largest first. */
function heirless({ fleet, owners }: Group): NetworkFunction[] {
  const waiting = owners.filter((nf) => isRetiring(nf) && !heirOf(fleet, nf));
  return sortedBy(waiting, (nf) => [-sizeOf(nf)]);
}

function relieveRetiring(group: Group): void {
  const donors = heirless(group).filter(isRunning);
  for (const heir of donors.length > 0 ? idleHeirs(group) : []) {
    const donor = takeDonor(donors, heir);
    if (donor) startTransfer(group.fleet, donor, heir, bucketsOf(donor));
  }
}

/** Takes their buckets from the retiring owners for which no heir can come. The others go on serving. */
function releaseRetiring(group: Group): void {
  const { fleet, deployment, owners, wantedOwners, isOutdated } = group;
  const waiting = heirless(group).reverse();
  if (waiting.length === 0) return;
  const release = (some: readonly NetworkFunction[], cause: string): boolean => {
    for (const nf of some) {
      warnOfLostState(fleet, nf, cause);
      setBuckets(fleet, nf, 0n);
    }
    return some.length > 0;
  };
  const stopped = waiting.filter((nf) => !isRunning(nf));
  const recreated = deployment.spec.strategy?.type === "Recreate" ? waiting.filter(isOutdated) : [];
  const surplus = waiting.slice(0, Math.max(0, owners.length - wantedOwners));
  if (release(stopped, "it was retired while it did not run")) return;
  if (release(recreated, "the strategy Recreate stops it before its successor starts")) return;
  if (release(surplus, `${deployment.metadata.name} has shrunk, and the states of replicas cannot be merged`)) return;
  release(inTheWay(group, waiting).slice(0, 1), "no replica can start and take them over while it is there");
}

/** The waiting owners of which one must go before an heir can come. None while anything else may still happen. */
function inTheWay(group: Group, waiting: readonly NetworkFunction[]): readonly NetworkFunction[] {
  const { fleet, switches, deployment, replicas, isOutdated } = group;
  const others = replicas.filter((nf) => bucketsOf(nf) === 0n);
  const isChanging = (nf: NetworkFunction): boolean =>
    isRetiring(nf) || isStarting(nf) || isRunning(nf) || nf.status.phase === "Failed";
  if (others.some(isChanging) || !isAtRest(fleet, deployment)) return [];
  // Room does not help a version that the switches refuse, and the state is still there when that is undone.
  if (others.some((nf) => nf.status.placement && !isOutdated(nf))) return waiting.filter((nf) => hasToMove(fleet, nf));

  const refusals = others.flatMap((nf) => (nf.status.placement ? [] : conditionOf(nf, SCHEDULED)?.lastTransitionTime));
  if (refusals.length === 0) return waiting;
  const sinceMs = Math.max(...[...refusals, deployment.status.progressedAt].map((time) => Date.parse(time ?? "") || 0));
  return fleet.hasReached(sinceMs + PLACING_DRAINS * switches.drainMs) ? waiting : [];
}

/** Finds owners for the buckets that have none: all of them at first, and later those whose state was lost. */
function adoptUnowned(group: Group): void {
  const { fleet, replicas, owners, wantedOwners } = group;
  const unowned = owners.reduce((rest, nf) => rest & ~bucketsOf(nf), ALL_BUCKETS);
  if (unowned === 0n) return;
  const heirs = idleHeirs(group);
  // A donor that hands over all that it has must be left with nothing.
  const lasting = owners.filter(
    (nf) => isServing(nf) && (heirOf(fleet, nf)?.status.transfer ?? { splits: true }).splits,
  );
  const choices = [
    owners.length === 0 ? replicas.filter(isStaying) : [],
    owners.length < wantedOwners ? heirs.slice(0, 1) : [],
    lasting.filter(isStaying),
    lasting,
  ];
  const shares = sharesByHash(choices.find((some) => some.length > 0) ?? [], unowned);
  for (const [nf, share] of shares) setBuckets(fleet, nf, bucketsOf(nf) | share);
}

/** Has idle replicas take over from owners that are going to be retired, or else split the largest. */
function relieveOthers(group: Group): void {
  const { fleet, deployment, replicas, owners, wantedOwners, isOutdated } = group;
  const heirs = idleHeirs(group).filter((nf) => !hasToMove(fleet, nf));
  if (heirs.length === 0) return;
  const free = owners.filter((nf) => isStaying(nf) && !heirOf(fleet, nf));
  const moving = free.filter((nf) => hasToMove(fleet, nf));
  const hasEnough = owners.length + replicas.filter(({ status }) => status.transfer?.splits).length >= wantedOwners;
  // With no surge, a replica that owns nothing is the only room that a rollout has for its next transfer.
  const replaces = hasEnough || boundsOf(deployment).maxSurge === 0;
  const outdated = replaces ? free.filter((nf) => isOutdated(nf) && !moving.includes(nf)) : [];

  const { revision } = fleet;
  for (const heir of heirs) {
    const donor = takeDonor(moving, heir) ?? (isOutdated(heir) ? undefined : outdated.shift());
    if (donor) startTransfer(fleet, donor, heir, bucketsOf(donor));
  }
  if (hasEnough || fleet.revision !== revision) return;

  // If the largest is busy, the heir waits for it. A split of a smaller one would leave the shares uneven for good.
  const candidates = owners.filter(isServing);
  const [largest] = sortedBy(candidates, (nf) => [-sizeOf(nf), Number(!free.includes(nf))]);
  const [heir] = heirs;
  if (!largest || !heir || !free.includes(largest)) return;
  const count = Math.min(Math.floor(sizeOf(largest) / 2), Math.ceil(BUCKETS / wantedOwners));
  const share = bucketsIn(bucketsOf(largest))
    .slice(0, count)
    .reduce((mask, bucket) => mask | bucketMask(bucket), 0n);
  if (share !== 0n) startTransfer(fleet, largest, heir, share);
}
