import {
  conditionOf,
  fails,
  MET,
  PROGRESSING,
  type Verdict,
  withCondition,
  withoutCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import { boundsOf, type Deployment, revisionOf } from "../../../resources/deployment.ts";
import { MAKING_ROOM } from "../../../resources/move-plan.ts";
import { instanceIdOf, type NetworkFunction, STALLED, TRANSFERRING } from "../../../resources/network-function.ts";
import { wantedReplicas } from "../../../resources/replica-set.ts";
import { formatTime } from "../../../resources/resource.ts";
import { STANDBYS_READY } from "../../../resources/standby.ts";
import type { Fleet } from "../../state/fleet.ts";
import { rulesTo } from "../../state/indexes.ts";
import { agentsOf, silentSenders } from "../../state/silence.ts";
import { lacksEntries } from "../steering/serving.ts";
import type { Census } from "./census.ts";
import { judgeStandbys, readyStandbys } from "./standbys.ts";

const DEFAULT_DEADLINE_SECONDS = 600;
/** A replica is unplaced for a moment whenever it waits for the slot of an old one. That is no stall. */
const STALL_MS = 5000;

/** The Deployment with the counts and conditions that its replicas give it. */
export function withProgress(fleet: Fleet, before: Deployment, current: Census, old: readonly Census[]): Deployment {
  const wanted = wantedReplicas(before);
  const total = (count: (census: Census) => number): number =>
    [current, ...old].reduce((sum, census) => sum + count(census), 0);
  const availableReplicas = total(({ available }) => available.size);
  const counts = {
    replicas: total(({ kept }) => kept.length),
    updatedReplicas: current.kept.length,
    readyReplicas: total(({ ready }) => ready.length),
    availableReplicas,
    unavailableReplicas: Math.max(0, wanted - availableReplicas),
    terminatingReplicas: total(({ retiring }) => retiring.length),
    readyStandbys: before.spec.standby ? readyStandbys(current) : undefined,
    desiredReplicas: wanted,
    revision: revisionOf(current.set),
    observedGeneration: before.metadata.generation,
  };
  const isComplete =
    current.available.size === wanted &&
    counts.replicas + counts.terminatingReplicas === wanted &&
    !current.kept.some(({ status }) => status.transfer || status.promotion);
  const hasProgressed =
    counts.observedGeneration !== before.status.observedGeneration ||
    counts.availableReplicas > before.status.availableReplicas ||
    counts.terminatingReplicas !== before.status.terminatingReplicas;
  const progressedMs =
    hasProgressed || !before.status.progressedAt ? fleet.now : Date.parse(before.status.progressedAt);

  const least = wanted - boundsOf(before).maxUnavailable;
  const waiting = isComplete ? undefined : awaited(fleet, before, current, old);
  const standbys = before.spec.standby ? judgeStandbys(current) : undefined;
  // Ready waits for a standby that is on its way, so that `apply --wait` does, and not for one that is stuck.
  const settled = standbys?.reason === PROGRESSING ? fails("Updating", standbys.message ?? "") : MET;
  const verdicts: Record<string, Verdict> = {
    Available:
      availableReplicas >= least
        ? { status: "True", reason: "MinimumReplicasAvailable" }
        : fails("MinimumReplicasUnavailable", `${availableReplicas} replicas are available, and ${least} must be`),
    Progressing: waiting
      ? progressing(fleet, before, waiting, progressedMs)
      : { status: "True", reason: "NewReplicaSetAvailable" },
    Ready: waiting ? fails(waiting.reason, waiting.message) : settled,
    ...(standbys && { [STANDBYS_READY]: standbys }),
  };
  const counted = withStatus(before, { ...counts, progressedAt: isComplete ? undefined : formatTime(progressedMs) });
  return Object.entries(verdicts).reduce(
    (deployment, [type, verdict]) => withCondition(deployment, type, verdict, fleet.now),
    standbys ? counted : withoutCondition(counted, STANDBYS_READY),
  );
}

interface Awaited {
  readonly reason: "Updating" | "Unschedulable" | "ReplicaFailed";
  readonly message: string;
}

/** What an unfinished rollout is waiting for, and what to change if that will not come by itself. */
function awaited(fleet: Fleet, deployment: Deployment, current: Census, old: readonly Census[]): Awaited {
  const wanted = wantedReplicas(deployment);
  const summary = `${Math.min(current.available.size, wanted)} of ${wanted} replicas are up to date and available`;
  const lagging = current.kept.filter((nf) => !current.available.has(nf));
  const isOldServing = old.some(({ kept }) => kept.length > 0);
  const { name, ownerReferences: [graph] = [] } = deployment.metadata;
  const undo = `go back with p4fleet rollout undo ${graph ? `graph/${graph.name}` : `deployment/${name}`}`;

  const failed = lagging.find(isBroken);
  if (failed) {
    const remedy = isOldServing ? `; correct the template, or ${undo}` : "";
    return {
      reason: "ReplicaFailed",
      message: `${summary}; ${failed.metadata.name} does not run${cause(failed)}${remedy}`,
    };
  }
  const unplaced = lagging.find((nf) => !nf.status.placement && conditionOf(nf, "Scheduled")?.status === "False");
  if (unplaced && conditionOf(unplaced, "Scheduled")?.reason === MAKING_ROOM) {
    return { reason: "Updating", message: `${summary}; room is being made for ${unplaced.metadata.name}` };
  }
  if (unplaced) {
    const inPlace = `set strategy.rollingUpdate.maxUnavailable to ${boundsOf(deployment).maxUnavailable + 1}`;
    const remedy = isOldServing ? `. Make room for it, ${inPlace} to free an old replica's room, or ${undo}` : "";
    const message = `${summary}; ${unplaced.metadata.name} has no place${cause(unplaced, "Scheduled")}${remedy}`;
    return { reason: "Unschedulable", message };
  }
  const heirs = [current, ...old]
    .flatMap(({ kept, retiring }) => [...kept, ...retiring])
    .filter(({ status }) => status.transfer || status.promotion);
  const [slow] = [...heirs.filter((nf) => conditionOf(nf, TRANSFERRING)?.reason === STALLED), ...lagging, ...heirs];
  if (slow) {
    const why = cause(slow) || cause(slow, "Serving");
    return { reason: "Updating", message: `${summary}; waiting for ${slow.metadata.name}${why}` };
  }
  const retiring = [current, ...old].flatMap((census) => census.retiring);
  const stuck = retiring.flatMap((nf) => fleet.lookup(rulesTo, instanceIdOf(nf))).find(lacksEntries);
  if (stuck) {
    const why = `FlowRule ${stuck.metadata.name} cannot leave them: ${conditionOf(stuck, "Ready")?.message}`;
    return { reason: "Updating", message: `${summary}; waiting for old replicas to go, and ${why}` };
  }
  const silent = retiring.flatMap((nf) => silentSenders(fleet, nf));
  const why = silent.length > 0 ? `, and for ${agentsOf(silent)} to take the new routes` : "";
  return { reason: "Updating", message: `${summary}; waiting for old replicas to go${why}` };
}

function isBroken(nf: NetworkFunction): boolean {
  const { status, reason } = conditionOf(nf, "Ready") ?? {};
  return nf.status.phase === "Failed" || (status === "False" && reason !== PROGRESSING);
}

function cause(nf: NetworkFunction, type = "Ready"): string {
  const message = conditionOf(nf, type)?.message;
  return message ? `: ${message}` : "";
}

function progressing(fleet: Fleet, { spec }: Deployment, { reason, message }: Awaited, sinceMs: number): Verdict {
  const deadlineMs = (spec.progressDeadlineSeconds ?? DEFAULT_DEADLINE_SECONDS + (spec.minReadySeconds ?? 0)) * 1000;
  if (reason !== "Updating" && fleet.hasReached(sinceMs + Math.min(STALL_MS, deadlineMs)))
    return fails(reason, message);
  if (fleet.hasReached(sinceMs + deadlineMs)) return fails("ProgressDeadlineExceeded", message);
  return { status: "True", reason: "ReplicaSetUpdated" };
}
