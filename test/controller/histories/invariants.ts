import { ok } from "node:assert/strict";
import { isServing } from "../../../controller/reconcilers/steering/serving.ts";
import type { Fleet } from "../../../controller/state/fleet.ts";
import { replicasOf } from "../../../controller/state/functions.ts";
import { residents } from "../../../controller/state/indexes.ts";
import { hasToMove } from "../../../controller/state/moves.ts";
import { childrenOf, lineageOf } from "../../../controller/state/owners.ts";
import { conditionOf, isTrue } from "../../../resources/conditions.ts";
import { boundsOf } from "../../../resources/deployment.ts";
import type { AnyResource } from "../../../resources/kinds.ts";
import { timesOf } from "../../../resources/lease.ts";
import { planOf } from "../../../resources/move-plan.ts";
import {
  highestPriority,
  type NetworkFunction,
  type NetworkFunctionSpec,
} from "../../../resources/network-function.ts";
import type { Rig } from "../workloads/rig.ts";

/* These read the stored resources, and do their own arithmetic. */

const KEYS = ["slots", "cpu"] as const;
type Key = (typeof KEYS)[number];

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);
const needOf = ({ spec }: NetworkFunction, key: Key): number =>
  key === "slots" ? 1 : Number(spec.resources?.requests?.cpu ?? 0);

/** An NF that has been edited is still on its target in its old form, until the scheduler has looked at it. */
const settledOn = (fleet: Fleet, target: string): NetworkFunction[] =>
  fleet
    .lookup(residents, target)
    .filter(({ metadata, status }) => status.placement?.generation === metadata.generation);

export function checkTargets(fleet: Fleet): void {
  for (const { metadata, status } of fleet.list("P4Target")) {
    const slots = fleet.lookup(residents, metadata.name).map((nf) => nf.status.placement?.slot);
    ok(new Set(slots).size === slots.length, `two NFs share a slot of ${metadata.name}`);
    ok(slots.length <= Number(status.allocatable?.slots), `${metadata.name} has too many NFs`);
    const cpu = sum(settledOn(fleet, metadata.name).map((nf) => needOf(nf, "cpu")));
    ok(cpu <= Number(status.allocatable?.cpu), `the cpu of ${metadata.name} is overbooked`);
  }
}

export function checkCables(fleet: Fleet): void {
  const paths = fleet.list("ServiceGraph").flatMap(({ status }) => status.paths);
  for (const { metadata, spec } of fleet.list("Link")) {
    const mbps = sum(paths.filter(({ cables }) => cables.includes(metadata.name)).map((path) => path.mbps));
    ok(mbps <= Number(spec.bandwidth) + 1e-6, `cable ${metadata.name} carries ${mbps} Mbps`);
  }
}

/** An NF that can move with its state may stay in a lease's room for 5 s from its warning. */
function isWithinNotice(fleet: Fleet, nf: NetworkFunction): boolean {
  const warnedMs = Date.parse(conditionOf(nf, "DisruptionTarget")?.lastTransitionTime ?? "");
  return nf.status.portable === true && !nf.status.pinned && fleet.now < warnedMs + 5000;
}

export function checkLeases(fleet: Fleet): void {
  const grants = fleet.list("Lease").flatMap((lease) =>
    lease.status.allocations.map((allocation) => {
      const written = lease.spec.reservations.find(({ id }) => id === allocation.reservation);
      const cpu = written?.resourceType === "virtual_instance" ? Number(written.resources?.cpu ?? 0) : 0;
      return { ...allocation, ...timesOf(lease), each: { slots: 1, cpu } };
    }),
  );
  for (const { spec, status } of fleet.list("Lease")) {
    for (const written of spec.reservations) {
      const sizes = status.allocations.flatMap((each) =>
        each.reservation === written.id ? (each.instances ?? 1) : [],
      );
      const isWhole = written.resourceType === "physical_host";
      ok(isWhole ? sizes.length >= written.min : sum(sizes) === written.amount, `${written.id} has ${sizes}`);
      ok(isWhole || written.affinity !== true || sizes.length === 1, `${written.id} is not on one target`);
      ok(isWhole || written.affinity !== false || sizes.length === sum(sizes), `${written.id} shares a target`);
    }
  }

  for (const { metadata, spec, status } of fleet.list("P4Target")) {
    const { name } = metadata;
    const at = (ms: number) => grants.filter(({ target, start, end }) => target === name && start <= ms && ms < end);
    const reserved = (ms: number, key: Key): number =>
      sum(at(ms).map(({ instances = 0, each }) => instances * each[key]));
    for (const ms of grants.map(({ start }) => Math.max(start, fleet.now))) {
      ok(at(ms).length < 2 || at(ms).every(({ instances }) => instances), `${name} is booked whole, and again`);
      for (const key of KEYS) ok(reserved(ms, key) <= Number(status.allocatable?.[key]), `leases overbook ${name}`);
    }

    const [active, present] = [at(fleet.now), settledOn(fleet, name).filter((nf) => !isWithinNotice(fleet, nf))];
    const grantOf = (nf: NetworkFunction) => active.find(({ reservation }) => reservation === nf.spec.reservation);
    for (const nf of present.filter((each) => !grantOf(each))) {
      ok(
        active.every(({ instances }) => instances),
        `${nf.metadata.name} is on ${name}, which is held whole`,
      );
      const { reservation } = nf.spec;
      const isRunning = grants.some((each) => each.reservation === reservation && each.end > fleet.now);
      ok(!reservation || (spec.unschedulable && isRunning), `${nf.metadata.name} is outside its reservation`);
    }
    for (const grant of active) {
      const grantees = present.filter((nf) => grantOf(nf) === grant);
      ok(grantees.length <= (grant.instances ?? grantees.length), `${grant.reservation} is overfull on ${name}`);
    }
    for (const key of KEYS) {
      const others = sum(present.filter((nf) => !grantOf(nf)?.each[key]).map((nf) => needOf(nf, key)));
      ok(others + reserved(fleet.now, key) <= Number(status.allocatable?.[key]), `reserved ${key} on ${name} is taken`);
    }
  }
}

/**
 * Failures and users may put a Deployment outside its bounds. The controller may not: it makes no replica above
 * the surge, but for those that take over from one that moves, and retires none that availability needs.
 */
export function watchRollouts(rig: Rig): () => void {
  const previous = new Map<string, NetworkFunction[]>();
  let shares = new Map<string, number>();
  const uidOf = ({ metadata }: NetworkFunction) => metadata.uid;
  const setOf = ({ metadata }: NetworkFunction) => metadata.ownerReferences?.[0]?.uid;
  const isKept = ({ metadata }: NetworkFunction) => !metadata.deletionTimestamp;
  return () => {
    const { fleet } = rig;
    for (const deployment of fleet.list("NetworkFunctionDeployment")) {
      const { metadata, spec } = deployment;
      const [wanted, { maxSurge, maxUnavailable }] = [spec.replicas ?? 1, boundsOf(deployment)];
      const [before, all] = [previous.get(metadata.uid) ?? [], replicasOf(fleet, deployment)];
      previous.set(metadata.uid, all);
      const staying = all.filter((nf) => isKept(nf) && !hasToMove(fleet, nf));
      ok(staying.length <= wanted + maxSurge, `${metadata.name} has ${staying.length} replicas for ${wanted}`);

      if (spec.strategy?.type === "Recreate") {
        const hasStarted = all.some((nf) => !before.map(setOf).includes(setOf(nf)));
        ok(!hasStarted || new Set(all.map(setOf)).size === 1, `${metadata.name} has started a version beside another`);
        continue;
      }
      const serving = all.filter((nf) => isServing(nf));
      const served = before.filter((nf) => isKept(nf) && isServing(nf)).map(uidOf);
      // In mid-move a set has more than its share, and may give that up.
      const unharmed = sum(
        childrenOf(fleet, deployment, "NetworkFunctionReplicaSet").map(({ metadata: { uid } }) => {
          const own = serving.filter((nf) => setOf(nf) === uid && served.includes(uidOf(nf)));
          return Math.min(own.length, shares.get(uid) ?? 0);
        }),
      );
      const left = serving.filter(isKept).length;
      ok(left >= Math.min(unharmed, wanted - maxUnavailable), `${metadata.name} has retired all but ${left} replicas`);
    }
    shares = new Map(fleet.list("NetworkFunctionReplicaSet").map((set) => [set.metadata.uid, set.spec.replicas ?? 0]));
  };
}

const maskOf = (hex: string | undefined): bigint => BigInt(`0x${hex ?? 0}`);

/** The NFs of each Deployment, and each stand-alone NF with its predecessor. */
function functionsIn(fleet: Fleet): Map<string, NetworkFunction[]> {
  const deployments = fleet.list("NetworkFunctionDeployment").map((each) => [each, replicasOf(fleet, each)] as const);
  const lone = fleet
    .list("NetworkFunction")
    .filter(({ metadata }) => !metadata.ownerReferences)
    .map((nf) => [nf, [nf, ...childrenOf(fleet, nf, "NetworkFunction")]] as const);
  return new Map([...deployments, ...lone].map(([{ metadata }, nfs]) => [metadata.uid, [...nfs]]));
}

/** No bucket has two owners, none lacks one while an owner serves, and a transfer moves only what its donor has. */
export function checkBuckets(fleet: Fleet): void {
  for (const nfs of functionsIn(fleet).values()) {
    let owned = 0n;
    for (const { metadata, status } of nfs) {
      ok((owned & maskOf(status.buckets)) === 0n, `${metadata.name} shares a bucket`);
      owned |= maskOf(status.buckets);
      if (!status.transfer) continue;
      const { donor, buckets } = status.transfer;
      const donated = maskOf(nfs.find((nf) => nf.metadata.name === donor)?.status.buckets);
      ok((maskOf(buckets) & ~donated) === 0n, `${metadata.name} takes buckets that ${donor} does not have`);
      ok(nfs.filter((nf) => nf.status.transfer?.donor === donor).length === 1, `${donor} has two heirs`);
    }
    const isSteady =
      nfs.some((nf) => isServing(nf) && maskOf(nf.status.buckets)) && !nfs.some((nf) => nf.status.transfer);
    ok(!isSteady || owned === (1n << 61n) - 1n, `some buckets of ${nfs[0]?.metadata.name} have no owner`);
  }
}

/** An NF with registers gives up buckets only to a transfer that is done, with a StateReset Event, or to a delete. */
export function watchOwners(rig: Rig): { check(): void; excuse(): void } {
  let before = new Map<string, NetworkFunction[]>();
  const uidOf = ({ metadata, status }: NetworkFunction) => status.placement?.instance ?? metadata.uid;
  return {
    excuse() {
      before = new Map();
    },
    check() {
      const after = functionsIn(rig.fleet);
      const isSaid = (reason: string, names: readonly (string | undefined)[], since: number): boolean =>
        rig
          .events(reason)
          .some(
            ({ involvedObject, metadata }) => names.includes(involvedObject.name) && metadata.resourceVersion > since,
          );
      for (const [uid, earlier] of before) {
        const now = after.get(uid) ?? [];
        for (const nf of earlier.filter((each) => isServing(each) && each.status.portable)) {
          const kept = now.find((each) => each.status.placement && uidOf(each) === uidOf(nf));
          // A function whose buckets are no longer stored keeps its flows where they are.
          const lost = maskOf(nf.status.buckets) & ~(kept && !kept.status.buckets ? -1n : maskOf(kept?.status.buckets));
          const { name, ownerReferences, resourceVersion } = nf.metadata;
          const heir = earlier.find(
            ({ status }) => status.transfer?.donor === name && status.transfer.stage === "Flipped",
          );
          const isCarried = heir && isSaid("StateCarried", [heir.metadata.name], resourceVersion);
          const isReset = isSaid("StateReset", [name, ownerReferences?.[0]?.name], resourceVersion);
          ok(lost === 0n || isCarried || isReset, `${name} has lost buckets in silence`);
        }
      }
      before = after;
    },
  };
}

/**
 * A plan moves only replicas that are neither pinned nor leased, and for room, only those of no higher priority that have
 * not been moved for it in the last minute. It evicts only what has a lower priority and no lease, and only if asked to.
 */
export function watchPlans(rig: Rig): () => void {
  const [seen, movedAtMs] = [new Set<string>(), new Map<string, number>()];
  const specsOf = (resource: AnyResource | undefined): NetworkFunctionSpec[] =>
    resource?.kind === "ServiceGraph"
      ? Object.values(resource.spec.functions)
      : resource?.kind === "NetworkFunction"
        ? [resource.spec]
        : [];
  const priorityOf = (resource: AnyResource): number =>
    highestPriority(specsOf(lineageOf(rig.fleet, resource).find(({ kind }) => kind === "ServiceGraph") ?? resource));
  return () => {
    const { fleet } = rig;
    for (const owner of fleet.everything()) {
      const plan = planOf(owner);
      for (const { name, namespace, uid, to } of plan?.steps[0] ?? []) {
        const nf = fleet.get("NetworkFunction", name, namespace);
        const heirs = fleet
          .list("NetworkFunction")
          .filter(({ metadata }) => metadata.annotations?.["p4fleet/replaces"] === name)
          .filter(({ status }) => status.placement?.target === to);
        const isForRoom = plan?.purpose === "MakingRoom";
        for (const { metadata } of isForRoom && to ? heirs : [])
          movedAtMs.set(metadata.uid, movedAtMs.get(metadata.uid) ?? fleet.now);
        if (!nf || seen.has(`${uid} ${plan?.stepStartedAt}`)) continue;
        seen.add(`${uid} ${plan?.stepStartedAt}`);
        ok(nf.spec.reservation === undefined, `${name} is taken out of its lease`);
        if (to === undefined) {
          ok(
            specsOf(owner).some((spec) => spec.preemptionPolicy),
            `${name} is evicted unasked`,
          );
          ok(priorityOf(nf) < priorityOf(owner), `${name} is evicted for no higher a priority`);
          continue;
        }
        ok(!nf.status.pinned && nf.metadata.ownerReferences, `${name} is pinned or alone, and is moved`);
        ok(!isForRoom || priorityOf(nf) <= priorityOf(owner), `${name} is moved for a lower priority`);
        ok(!isForRoom || fleet.now >= (movedAtMs.get(uid) ?? 0) + 60_000, `${name} is moved twice in a minute`);
      }
    }
  };
}

/** Long after the last fault, everything is done or says why it is not. */
export function checkRest(fleet: Fleet): void {
  for (const each of fleet.everything()) ok(!planOf(each), `the moves for ${each.metadata.name} do not end`);
  for (const { metadata, status } of fleet.list("Lease")) ok(status.phase === "Terminated", `${metadata.name} goes on`);
  for (const nf of fleet.list("NetworkFunction")) {
    const { name, deletionTimestamp, ownerReferences } = nf.metadata;
    // An owner serves on until it has an heir, which a Failed NF or a stuck rollout does not give it.
    const root = lineageOf(fleet, nf).findLast(({ kind }) => kind !== "ServiceGraph");
    const isStuck =
      root?.kind === "NetworkFunctionDeployment"
        ? conditionOf(root, "Progressing")?.reason === "ReplicaFailed"
        : root?.kind === "NetworkFunction" && root.status.phase === "Failed";
    ok(!deletionTimestamp || (maskOf(nf.status.buckets) && isStuck), `${name} is still being retired`);
    const { reason, message } = conditionOf(nf, "Transferring") ?? {};
    ok(!nf.status.transfer || reason === "Stalled", `the transfer to ${name} does not end: ${message}`);
    ok(nf.status.phase !== "Failed" || !ownerReferences, `${name} has not been replaced`);
    const isExplained = nf.status.placement || nf.status.phase === "Failed" || conditionOf(nf, "Scheduled")?.message;
    ok(isExplained, `${name} is Pending and does not say why`);
  }
  for (const deployment of fleet.list("NetworkFunctionDeployment")) {
    const { reason = "", message } = conditionOf(deployment, "Progressing") ?? {};
    const isStalled = /cannot take over the state/.test(message ?? "");
    const isExplained = isTrue(deployment, "Ready") || isStalled || ["Unschedulable", "ReplicaFailed"].includes(reason);
    ok(isExplained, `${deployment.metadata.name} is stuck: ${reason}, ${message}`);
  }
}
