import {
  type Conditioned,
  conditionOf,
  fails,
  HOLDS,
  isCurrentlyTrue,
  PROGRESSING,
  SCHEDULED,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import { deploymentName, ROUTED, type ServiceGraph } from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { deploymentFor } from "../../state/graph-deployments.ts";
import { rulesOf } from "../../state/graph-rules.ts";

/** The graph with the phase and the Ready condition that its parts give it. */
export function withReadiness(fleet: Fleet, graph: ServiceGraph): ServiceGraph {
  const { namespace, uid } = graph.metadata;
  const deployments = Object.keys(graph.spec.functions).map((name) => ({
    label: `Deployment ${deploymentName(graph, name)}`,
    part: deploymentFor(fleet, graph, name),
  }));
  const rules = rulesOf(graph).map(({ name }) => {
    const rule = fleet.get("FlowRule", name, namespace);
    return { label: `FlowRule ${name}`, part: rule?.metadata.ownerReferences?.[0]?.uid === uid ? rule : undefined };
  });

  const problem = [
    unmet(graph, SCHEDULED, "it has no place yet"),
    unmet(graph, ROUTED, "it has no paths yet"),
    ...[...deployments, ...rules].map(({ label, part }) => {
      if (!part) return fails("NameTaken", `it cannot make its ${label}; delete whatever has that name`);
      const verdict = unmet(part, "Ready", "it is starting");
      return verdict && { ...verdict, message: `${label}: ${verdict.message}` };
    }),
  ].find((verdict) => verdict !== undefined);
  const isRunning =
    deployments.every(({ part }) => part && part.status.availableReplicas > 0) &&
    rules.every(({ part }) => part?.status.phase === "Active");
  const phased = withStatus(graph, { phase: isRunning ? "Running" : "Pending" });
  return withCondition(phased, "Ready", problem ?? HOLDS, fleet.now);
}

/** Why a condition is not true. What it says of an earlier spec is no reason. */
function unmet(resource: Conditioned, type: string, otherwise: string): Verdict | undefined {
  if (isCurrentlyTrue(resource, type)) return undefined;
  const { reason, message, observedGeneration } = conditionOf(resource, type) ?? {};
  const isCurrent = observedGeneration === resource.metadata.generation;
  return isCurrent && reason && message ? fails(reason, message) : fails(PROGRESSING, otherwise);
}
