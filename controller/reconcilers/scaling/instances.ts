import { FleetError, invalid } from "../../../base/fleet-error.ts";
import { withStatus } from "../../../resources/conditions.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import { parseDuration } from "../../../resources/quantity.ts";
import { formatTime, qualified } from "../../../resources/resource.ts";
import { instancesOf, type ScalingPolicy, withinRange } from "../../../resources/scaling-policy.ts";
import { hasStateToLose } from "../../scheduler/nf-state.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { policiesScaling } from "../../state/scaling.ts";
import { abandonPlan } from "../moves/follow-plan.ts";
import type { Reconciler } from "../reconciler.ts";

/** Gives a Deployment the replica count of its ScalingPolicy. When the policy goes, the count stays, unless a graph has its own. */
export const followScalingPolicy: Reconciler<"NetworkFunctionDeployment"> = {
  kind: "NetworkFunctionDeployment",
  reconcile(deployment, fleet) {
    const { metadata, spec } = deployment;
    const [policy] = fleet.lookup(policiesScaling, qualified(metadata));
    const replicas = policy ? instancesOf(policy) : spec.replicas;
    const generation = metadata.generation + Number(replicas !== spec.replicas);
    const scaled = { ...deployment, metadata: { ...metadata, generation }, spec: { ...spec, replicas } };
    const stored = fleet.put(withStatus(scaled, { scalingPolicy: policy?.metadata.name }));
    // A rebalance was planned for the replicas that there were.
    if (policy && replicas !== spec.replicas && stored.status.moves)
      abandonPlan(
        fleet,
        stored,
        `ScalingPolicy ${policy.metadata.name} has scaled it from ${spec.replicas} to ${replicas}`,
      );
  },
};

/** The fewest replicas with which a Deployment loses no state. Those that never found a place have none, so they may go. */
export function replicasKeepingState(fleet: Fleet, deployment: Deployment): number {
  const placed = replicasOf(fleet, deployment).filter(({ status }) => status.placement);
  return placed.some((nf) => hasStateToLose(fleet, nf)) ? placed.length : 0;
}

/** Goes as near to `instances` as the policy's range allows. Only a change starts the cooldown. */
export function scaleTo(fleet: Fleet, policy: ScalingPolicy, instances: number, cause: string): void {
  const [before, after] = [instancesOf(policy), withinRange(policy, instances)];
  if (before === after) return;
  fleet.put(withStatus(policy, { instances: after, lastScaleTime: formatTime(fleet.now), surplus: undefined }));
  const reason = after > before ? "ScaledOut" : "ScaledIn";
  recordEvent(fleet, policy, "Normal", reason, `from ${before} to ${after} instances, ${cause}`);
}

/** A user's request. Unlike a lease's event, it has to wait for the cooldown. */
export function scaleByHand(fleet: Fleet, policy: ScalingPolicy, instances: number): void {
  const { metadata, spec, status } = policy;
  if (withinRange(policy, instances) !== instances) {
    throw invalid(
      `ScalingPolicy ${metadata.name} allows ${spec.minInstances} to ${spec.maxInstances} instances; ` +
        "ask for a number in that range, or edit the policy",
    );
  }
  const coolMs = status.lastScaleTime ? Date.parse(status.lastScaleTime) + parseDuration(spec.cooldown, "s") : 0;
  if (fleet.now < coolMs && instances !== instancesOf(policy)) {
    throw new FleetError(
      "failed_precondition",
      `ScalingPolicy ${metadata.name} is in its cooldown until ${formatTime(coolMs)}; ask again then, or lower cooldown`,
    );
  }
  scaleTo(fleet, policy, instances, "by request");
}
