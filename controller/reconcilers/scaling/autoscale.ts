/*
 * Scaling by traffic. A policy grows as soon as one whole measurement asks for it. When one asks for fewer instances, the
 * policy notes that as its `surplus`, with the most that any measurement has asked for since. It shrinks to that number
 * after a whole cooldown, and starts over if the traffic comes back or the rates stop.
 */
import {
  conditionOf,
  fails,
  SCHEDULED,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import type { LeaseEvent } from "../../../resources/lease.ts";
import { parseDuration } from "../../../resources/quantity.ts";
import { formatTime } from "../../../resources/resource.ts";
import {
  followsTraffic,
  instancesOf,
  SCALING_ACTIVE,
  SCALING_LIMITED,
  type ScalingPolicy,
} from "../../../resources/scaling-policy.ts";
import { UNSCHEDULABLE } from "../../scheduler/bind.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { type Demand, demandOf } from "./demand.ts";
import { type Inflow, measure } from "./inflow.ts";
import { replicasKeepingState, scaleTo } from "./instances.ts";
import { isOnlyForLeases, leasedCountOf, stepAt } from "./leased.ts";

/** The first rates after a fall still have some of the traffic from before it, so the cooldown starts this much later. */
const SETTLING_MS = 3000;

const ACTIVE: Verdict = { status: "True", reason: "RatesAvailable" };
const UNLIMITED: Verdict = { status: "False", reason: "DesiredWithinRange" };
const SCALED_TO_ZERO = fails(
  "ScaledToZero",
  "it has 0 instances, and traffic starts none; a lease's action or p4fleet scale does",
);
const limited = (reason: string, message: string): Verdict => ({ status: "True", reason, message });

export const autoscale: Reconciler<"ScalingPolicy"> = {
  kind: "ScalingPolicy",
  reconcile(policy, fleet, switches) {
    if (!followsTraffic(policy)) {
      const { conditions, surplus: _surplus, ...status } = policy.status;
      if (conditions) fleet.put({ ...policy, status });
      return;
    }
    const instances = instancesOf(policy);
    const measurement = instances === 0 ? undefined : measure(fleet, switches, policy);
    if (measurement?.kind !== "measured") {
      report(fleet, withStatus(policy, { surplus: undefined }), measurement?.verdict ?? SCALED_TO_ZERO);
      return;
    }

    const { inflows, atMs, isWhole, isLowerBound } = measurement;
    if (!isWhole) return;
    const demand = demandOf(policy, inflows, instances);
    if (demand.min > instances) grow(fleet, policy, demand, inflows);
    else if (!isLowerBound) shrink(fleet, policy, demand, floorOf(fleet, policy, inflows), atMs);
  },
};

function grow(fleet: Fleet, policy: ScalingPolicy, { min, figures }: Demand, inflows: readonly Inflow[]): void {
  const { maxInstances } = policy.spec;
  if (instancesOf(policy) < maxInstances) {
    scaleTo(
      fleet,
      policy,
      min,
      `because ${figures}${min > maxInstances ? `; that needs ${min}, above maxInstances` : ""}`,
    );
    return;
  }
  const limit =
    inflows.map(({ deployment }) => lackOfRoom(fleet, deployment)).find(Boolean) ??
    limited("TooManyReplicas", `its traffic needs more than maxInstances, ${maxInstances}; raise that`);
  report(fleet, withStatus(policy, { surplus: undefined }), ACTIVE, limit);
}

/** While some replicas have no place, a higher `maxInstances` would only add more of those. */
function lackOfRoom(fleet: Fleet, deployment: Deployment): Verdict | undefined {
  const refusal = replicasOf(fleet, deployment)
    .map((nf) => conditionOf(nf, SCHEDULED))
    .find((condition) => condition?.reason === UNSCHEDULABLE);
  const lack = `its traffic needs more replicas, and some of ${deployment.metadata.name} have no place`;
  return refusal && limited(UNSCHEDULABLE, `${lack}: ${refusal.message}`);
}

/** The clock here is `atMs`, the time of the rates, so a cooldown cannot run out on rates from before its end. */
function shrink(fleet: Fleet, policy: ScalingPolicy, demand: Demand, floor: Floor, atMs: number): void {
  const { surplus: earlier, lastScaleTime } = policy.status;
  const latest = Math.max(demand.max, floor.instances);
  if (latest >= instancesOf(policy)) {
    const limit = demand.max < instancesOf(policy) ? floor.limit : UNLIMITED;
    report(fleet, withStatus(policy, { surplus: undefined }), ACTIVE, limit);
    return;
  }

  const since = earlier?.since ?? formatTime(Math.max(atMs, Date.parse(lastScaleTime ?? "") || 0));
  const settledMs = Date.parse(since) + SETTLING_MS;
  const needed = earlier && atMs > settledMs ? Math.max(earlier.needed, latest) : latest;
  const dueMs = settledMs + parseDuration(policy.spec.cooldown, "s");
  if (atMs >= dueMs && needed < instancesOf(policy)) {
    scaleTo(fleet, policy, needed, `because no more were needed for the whole cooldown: ${demand.figures}`);
    return;
  }
  const limit = limited(
    "Cooldown",
    `it shrinks to ${needed} after ${formatTime(dueMs)}, if its traffic stays this low`,
  );
  report(fleet, withStatus(policy, { surplus: { since, needed } }), ACTIVE, limit);
}

/** The fewest instances that traffic may leave, and the condition that says why. */
interface Floor {
  readonly instances: number;
  readonly limit: Verdict;
}

function floorOf(fleet: Fleet, policy: ScalingPolicy, inflows: readonly Inflow[]): Floor {
  const { minInstances } = policy.spec;
  const message = `its traffic needs fewer than minInstances, ${minInstances}`;
  const floors: Floor[] = [
    { instances: 1, limit: UNLIMITED },
    { instances: minInstances, limit: limited("TooFewReplicas", message) },
    ...inflows.flatMap(({ deployment }) => stateFloorOf(fleet, deployment) ?? []),
  ];
  const leased = leasedCountOf(fleet, policy);
  if (leased) {
    const message = `its traffic needs fewer, but lease ${leased.leases.join(" and ")} has scaled it to ${leased.instances}`;
    floors.push({ instances: leased.instances, limit: limited("Leased", message) });
  }
  return floors.reduce((highest, each) => (each.instances > highest.instances ? each : highest));
}

function stateFloorOf(fleet: Fleet, deployment: Deployment): Floor | undefined {
  const instances = deployment.spec.template.spec.allowStateReset ? 0 : replicasKeepingState(fleet, deployment);
  if (instances === 0) return undefined;
  const message =
    `its traffic needs fewer, but ${deployment.metadata.name} would lose the state of each replica that goes; ` +
    "set allowStateReset on it to let it shrink";
  return { instances, limit: limited("StateWouldBeLost", message) };
}

/** Without rates, nothing is known of its limits. */
function report(fleet: Fleet, policy: ScalingPolicy, active: Verdict, limit?: Verdict): void {
  const conditions = (policy.status.conditions ?? []).filter(({ type }) => limit || type !== SCALING_LIMITED);
  const judged = withCondition(
    { ...policy, status: { ...policy.status, conditions } },
    SCALING_ACTIVE,
    active,
    fleet.now,
  );
  fleet.put(limit ? withCondition(judged, SCALING_LIMITED, limit, fleet.now) : judged);
}

/**
 * The count that a lease's action gives a policy, once its event is marked as done. Where the policy follows traffic, the
 * action adds nothing that traffic has added already, and takes away nothing that traffic still needs.
 */
export function instancesAfter(fleet: Fleet, switches: Switches, policy: ScalingPolicy, event: LeaseEvent): number {
  const instances = instancesOf(policy);
  const stepped = instances + stepAt(event) * policy.spec.increment;
  if (!followsTraffic(policy)) return stepped;
  const leased = leasedCountOf(fleet, policy)?.instances;
  if (event === "start") return Math.max(instances, leased ?? 0);
  if (leased === undefined && isOnlyForLeases(fleet, policy)) return 0;
  const measurement = measure(fleet, switches, policy);
  const needed = measurement.kind === "measured" ? demandOf(policy, measurement.inflows, instances).max : 0;
  return Math.min(instances, Math.max(stepped, leased ?? 1, needed));
}
