import type { CheckpointState } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { conditionOf, SCHEDULED, withCondition, withStatus } from "../../../resources/conditions.ts";
import { type AttachmentPoint, outputOf } from "../../../resources/flow-rule.ts";
import { instanceIdOf, isRunning, type NetworkFunction, NO_BUCKETS } from "../../../resources/network-function.ts";
import { byName } from "../../../resources/resource.ts";
import { type Active, STANDBY, type StandbyReason } from "../../../resources/standby.ts";
import { findPath } from "../../routing/router.ts";
import { targetOf } from "../../scheduler/movable.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import { hasStateToLose, isCarried } from "../../scheduler/nf-state.ts";
import { isOwner } from "../../state/buckets.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { rulesNaming } from "../../state/functions.ts";
import { childrenOf, lineageOf } from "../../state/owners.ts";
import { agentsOf, isSilent } from "../../state/silence.ts";
import { intervalOf, isStandby } from "../../state/standbys.ts";
import { takesCheckpoints } from "../../state/topology.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { resolvePort } from "../steering/port-bindings.ts";
import { isStarting } from "../steering/serving.ts";

/** A checkpoint is overdue when it is late by its interval, or by this if that is longer. A relink delays one by less. */
const MIN_GRACE_MS = 1000;

interface Finding {
  readonly reason: StandbyReason;
  readonly message: string;
}

/**
 * Keeps a standby's `actives` and its Standby condition true. Both say only whether each checkpoint is on time, and not
 * its age, so a standby that keeps up costs the store nothing.
 */
export const observeStandby: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet, switches) {
    const { standby, placement } = nf.status;
    if (!standby || nf.status.phase === "Failed") return;
    const replicas = placement ? activesOf(fleet, nf) : [];
    const actives = replicas.map((replica) => activeOf(fleet, switches, nf, replica));
    const obstacle = whyNotRunning(fleet, nf) ?? whyUnreached(fleet, nf, replicas);
    const finding = obstacle ?? judgeCheckpoints(fleet, switches, nf, replicas, actives);
    const observed = withStatus(nf, { standby: { actives, promotable: obstacle ? standby.promotable : true } });
    fleet.put(withCondition(observed, STANDBY, { status: "True", ...finding }, fleet.now));
    if (finding.reason === "CheckpointOverdue" && conditionOf(nf, STANDBY)?.reason !== finding.reason)
      recordEvent(fleet, nf, "Warning", finding.reason, finding.message);
  },
};

/** The replicas of a standby's own version that flows rely on, apart from any that would die with it. */
function activesOf(fleet: Fleet, standby: NetworkFunction): NetworkFunction[] {
  const [, set] = lineageOf(fleet, standby);
  const getsFlows = (nf: NetworkFunction): boolean =>
    isOwner(nf) || (nf.status.buckets !== NO_BUCKETS && !nf.metadata.deletionTimestamp);
  return (set ? childrenOf(fleet, set, "NetworkFunction") : [])
    .filter((nf) => !isStandby(nf) && nf.status.placement && targetOf(nf) !== targetOf(standby) && getsFlows(nf))
    .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion);
}

function activeOf(fleet: Fleet, switches: Switches, standby: NetworkFunction, replica: NetworkFunction): Active {
  const active = { name: replica.metadata.name, target: targetOf(replica), uid: instanceIdOf(replica) };
  if (!isCarried(replica) || whyUnfillable(fleet, standby)) return active;
  if (isSilent(fleet, targetOf(standby))) return { ...active, checkpoint: "Overdue" };
  const report = reportOn(switches, standby, active);
  // What a restarted controller has stored stands until the agent reports.
  const stored = standby.status.standby?.actives.find(({ uid }) => uid === active.uid);
  if (!report) return { ...active, checkpoint: stored?.checkpoint ?? "Copying" };
  if (report.ageMs === undefined) return { ...active, checkpoint: report.error ? "Overdue" : "Copying" };
  const intervalMs = intervalOf(fleet, standby);
  const isOverdue = report.ageMs > intervalMs + Math.max(intervalMs, MIN_GRACE_MS);
  return { ...active, checkpoint: isOverdue ? "Overdue" : "Current" };
}

function reportOn(
  switches: Switches,
  standby: NetworkFunction,
  { uid }: Active,
): Pick<CheckpointState, "ageMs" | "error"> | undefined {
  const { transfer } = switches.resident(targetOf(standby), instanceIdOf(standby)) ?? {};
  return transfer?.checkpoints?.find(({ donor }) => donor === uid);
}

/** Why a standby cannot be given any state. */
function whyUnfillable(fleet: Fleet, standby: NetworkFunction): string | undefined {
  const target = targetOf(standby);
  if (!takesCheckpoints(fleet, target)) return `the agent of ${target} is too old to take checkpoints; upgrade it`;
  if (standby.status.portable || placedProgramOf(fleet, standby).registerBits === 0) return undefined;
  return `its registers cannot be written on ${target}`;
}

function whyNotRunning(fleet: Fleet, nf: NetworkFunction): Finding | undefined {
  const scheduled = conditionOf(nf, SCHEDULED);
  if (scheduled?.status === "False")
    return { reason: "Unschedulable", message: `it has no other target to go to: ${scheduled.message}` };
  if (nf.status.placement && isSilent(fleet, targetOf(nf)))
    return { reason: "AwaitingAgent", message: `it cannot be promoted without ${agentsOf([targetOf(nf)])}` };
  if (isRunning(nf)) return undefined;
  const message = conditionOf(nf, "Ready")?.message ?? "it has no target yet";
  return { reason: isStarting(nf) ? "Starting" : "NotRunning", message };
}

/** Whether some source of a standby's Deployment lacks a path to it. One that would die with the actives needs none. */
function whyUnreached(
  fleet: Fleet,
  standby: NetworkFunction,
  actives: readonly NetworkFunction[],
): Finding | undefined {
  const outlives = ({ target }: AttachmentPoint): boolean => actives.some((active) => targetOf(active) !== target);
  const { namespace = "" } = standby.metadata;
  let isLaying = false;
  for (const { metadata, spec, status } of rulesNaming(fleet, standby).sort(byName)) {
    const { standbys, bindings } = resolvePort(fleet, namespace, outputOf(spec.actions) ?? "");
    const port = standbys.find(({ uid }) => uid === instanceIdOf(standby));
    // A port that its version lacks is none of its business.
    if (!port && !bindings.some(({ point }) => actives.some((active) => instanceIdOf(active) === point?.uid))) continue;
    const leading = status.standbyLegs?.filter(({ legs }) => legs.some(({ to }) => to.uid === port?.uid));
    const reached = new Set(leading?.map(({ from }) => from.uid));
    for (const { from } of status.route?.branches ?? []) {
      if (reached.has(from.uid) || !outlives(from)) continue;
      if (!port || !findPath(fleet, from.target, port.target, { laid: [] }))
        return {
          reason: "NoPath",
          message: `no working Links lead to it from ${from.target}, for FlowRule ${metadata.name}`,
        };
      if (status.standbyLegs?.length === 0)
        return {
          reason: "NoPath",
          message: `some fabric has no room for the paths of FlowRule ${metadata.name} to it`,
        };
      isLaying = true;
    }
  }
  return isLaying ? { reason: "Starting", message: "its paths are being laid" } : undefined;
}

function judgeCheckpoints(
  fleet: Fleet,
  switches: Switches,
  standby: NetworkFunction,
  replicas: readonly NetworkFunction[],
  actives: readonly Active[],
): Finding {
  const uncopied = replicas.find(
    (nf, at) => !actives[at]?.checkpoint && nf.spec.carryState !== false && hasStateToLose(fleet, nf),
  );
  if (uncopied) {
    const cause = whyUnfillable(fleet, standby) ?? `that cannot be read on ${targetOf(uncopied)}`;
    const message = `it would start without the state of ${uncopied.metadata.name}, because ${cause}`;
    return { reason: "StateNotCopied", message };
  }
  const overdue = actives.find(({ checkpoint }) => checkpoint === "Overdue");
  if (overdue) {
    const cause = reportOn(switches, standby, overdue)?.error || "it takes longer than checkpointInterval";
    return { reason: "CheckpointOverdue", message: `its checkpoint of ${overdue.name} is overdue: ${cause}` };
  }
  const copying = actives.find(({ checkpoint }) => checkpoint === "Copying");
  if (copying) return { reason: "Copying", message: `it is taking its first checkpoint of ${copying.name}` };
  const [first, ...others] = actives;
  const whom = others.length > 0 ? `${actives.length} replicas` : (first?.name ?? "no replica just now");
  return { reason: "InSync", message: `it stands in for ${whom}` };
}
