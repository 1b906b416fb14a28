import {
  type Conditioned,
  conditionOf,
  fails,
  isCurrentlyTrue,
  MET,
  PROGRESSING,
  SCHEDULED,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import { MAKING_ROOM } from "../../../resources/move-plan.ts";
import { isSameVersion } from "../../../resources/replica-set.ts";
import { deploymentName, ROUTED, type ServiceGraph, type ServiceGraphSpec } from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { deploymentFor } from "../../state/graph-members.ts";
import { rulesOf, type WantedRule } from "../../state/graph-rules.ts";
import { childrenOf } from "../../state/owners.ts";
import { historyOf } from "../workloads/deployment.ts";

/** A graph has this condition only while it is false: the rollout of one of its functions has stalled. */
const ROLLOUT = "Progressing";

/** Whether a function has a replica of its latest version that can take traffic, or is to have none. */
export function hasStarted(fleet: Fleet, deployment: Deployment | undefined): boolean {
  if (!deployment) return false;
  const { replicas, template } = deployment.spec;
  const sets = historyOf(fleet, deployment).filter(({ spec }) => isSameVersion(spec.template, template));
  return replicas === 0 || sets.some(({ status }) => status.availableReplicas > 0);
}

/** Whether a function has started, and no replica of an earlier version is left on a switch. */
export function hasRolledOut(fleet: Fleet, deployment: Deployment | undefined): boolean {
  if (!deployment || !hasStarted(fleet, deployment)) return false;
  return historyOf(fleet, deployment)
    .filter(({ spec }) => !isSameVersion(spec.template, deployment.spec.template))
    .every((set) => childrenOf(fleet, set, "NetworkFunction").every(({ status }) => !status.placement));
}

/** The remedy where old and new cannot run side by side, as on a fleet's only Dedicated target. */
const OR_RECREATE = ", give it the strategy Recreate if it needs the room of what it replaces";

/** Why the functions that an edit brings are not in effect, and what goes on meanwhile. */
export function whyNotStarted(
  fleet: Fleet,
  graph: ServiceGraph,
  late: readonly string[],
  mayRecreate: boolean,
): Verdict {
  const causes = late.map((name) => causeIn(fleet, deploymentFor(fleet, graph, name)));
  const { reason = PROGRESSING, message } = causes.find((each) => each.reason !== PROGRESSING) ?? causes[0] ?? {};
  const { observedGeneration } = graph.status;
  const recreate = mayRecreate && reason === "Unschedulable" ? OR_RECREATE : "";
  const undo = `p4fleet rollout undo graph/${graph.metadata.name} --to-revision ${observedGeneration}`;
  const remedy =
    reason === PROGRESSING || reason === MAKING_ROOM ? "" : `. Correct that${recreate}, or go back with ${undo}`;
  return fails(reason, `${notInEffect(late)}, and revision ${observedGeneration} goes on running: ${message}${remedy}`);
}

const notInEffect = (names: readonly string[]): string =>
  names.length > 1 ? `functions ${names.join(", ")} are not in effect` : `function ${names[0]} is not in effect`;

function causeIn(fleet: Fleet, deployment: Deployment | undefined): Verdict {
  const refusal = (deployment ? replicasOf(fleet, deployment) : [])
    .map((nf) => conditionOf(nf, SCHEDULED))
    .findLast((condition) => condition?.status === "False");
  const verdict = refusal ?? (deployment && unmet(deployment, "Ready", "it is starting"));
  const { reason = PROGRESSING, message = "it is starting" } = verdict ?? {};
  return fails(reason === "Updating" ? PROGRESSING : reason, message);
}

/** The graph with the phase of the version that runs, and as its Ready condition, why the next does not. */
export function withObstacle(
  fleet: Fleet,
  graph: ServiceGraph,
  running: ServiceGraphSpec,
  rules: readonly WantedRule[],
  obstacle: Verdict,
): ServiceGraph {
  return withVerdict(fleet, withPhase(graph, partsOf(fleet, graph, running, rules)), obstacle);
}

/** The graph with the phase and the Ready condition that its parts give it. */
export function withReadiness(fleet: Fleet, graph: ServiceGraph): ServiceGraph {
  const parts = partsOf(fleet, graph, graph.spec, rulesOf(graph));
  const problem = [
    whyUnplaced(fleet, graph),
    unmet(graph, ROUTED, "it has no paths yet"),
    ...[...parts.deployments, ...parts.rules].map(({ label, part }) => {
      if (!part) return fails("NameTaken", `it cannot make its ${label}; delete whatever has that name`);
      const verdict = unmet(part, "Ready", "it is starting");
      return verdict && { ...verdict, message: `${label}: ${verdict.message}` };
    }),
  ].find((verdict) => verdict !== undefined);
  return withVerdict(fleet, withPhase(graph, parts), problem ?? MET);
}

/** It names the functions of a running graph whose new version has no place at all. */
function whyUnplaced(fleet: Fleet, graph: ServiceGraph): Verdict | undefined {
  const verdict = unmet(graph, SCHEDULED, "it has no place yet");
  if (!verdict || verdict.reason === PROGRESSING || verdict.reason === MAKING_ROOM) return verdict;
  const late = Object.keys(graph.spec.functions).filter((name) => {
    const deployment = deploymentFor(fleet, graph, name);
    return deployment && deployment.status.availableReplicas > 0 && !hasStarted(fleet, deployment);
  });
  if (late.length === 0) return verdict;
  const remedy = `Correct that${OR_RECREATE}, or go back with p4fleet rollout undo graph/${graph.metadata.name}`;
  return { ...verdict, message: `${notInEffect(late)} as edited: ${verdict.message}. ${remedy}` };
}

function partsOf(fleet: Fleet, graph: ServiceGraph, { functions }: ServiceGraphSpec, rules: readonly WantedRule[]) {
  const { namespace, uid } = graph.metadata;
  return {
    deployments: Object.keys(functions).map((name) => ({
      label: `Deployment ${deploymentName(graph, name)}`,
      part: deploymentFor(fleet, graph, name),
    })),
    rules: rules.map(({ name }) => {
      const rule = fleet.get("FlowRule", name, namespace);
      return { label: `FlowRule ${name}`, part: rule?.metadata.ownerReferences?.[0]?.uid === uid ? rule : undefined };
    }),
  };
}

function withPhase(graph: ServiceGraph, { deployments, rules }: ReturnType<typeof partsOf>): ServiceGraph {
  const isRunning =
    deployments.every(({ part }) => part && part.status.availableReplicas > 0) &&
    rules.every(({ part }) => part?.status.phase === "Active");
  return withStatus(graph, { phase: isRunning ? "Running" : "Pending" });
}

function withVerdict(fleet: Fleet, graph: ServiceGraph, ready: Verdict): ServiceGraph {
  const judged = withCondition(graph, "Ready", ready, fleet.now);
  const stall = Object.keys(graph.spec.functions)
    .flatMap((name) => deploymentFor(fleet, graph, name) ?? [])
    .map((deployment) => conditionOf(deployment, ROLLOUT))
    .find((condition) => condition?.status === "False");
  if (stall) return withCondition(judged, ROLLOUT, { ...ready, status: "False" }, fleet.now);
  if (!conditionOf(judged, ROLLOUT)) return judged;
  return withStatus(judged, { conditions: judged.status.conditions.filter(({ type }) => type !== ROLLOUT) });
}

/** Why a condition is not true. What it says of an earlier spec is no reason. */
function unmet(resource: Conditioned, type: string, otherwise: string): Verdict | undefined {
  if (isCurrentlyTrue(resource, type)) return undefined;
  const { reason, message, observedGeneration } = conditionOf(resource, type) ?? {};
  const isCurrent = observedGeneration === resource.metadata.generation;
  return isCurrent && reason && message ? fails(reason, message) : fails(PROGRESSING, otherwise);
}
