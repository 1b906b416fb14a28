import { same } from "../../../base/same.ts";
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
import { type Deployment, deployment } from "../../../resources/deployment.ts";
import { branchesOf, type FlowRule, flowRule } from "../../../resources/flow-rule.ts";
import { parseNamedPort } from "../../../resources/port.ts";
import { isSameVersion } from "../../../resources/replica-set.ts";
import { ownedBy } from "../../../resources/resource.ts";
import { deploymentName, ROUTED, type ServiceGraph } from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { deploymentFor, deploymentSpecOf } from "../../state/graph-members.ts";
import { rulesOf, type WantedRule } from "../../state/graph-rules.ts";
import { childrenOf, deleteWithChildren } from "../../state/owners.ts";
import type { Reconciler } from "../reconciler.ts";
import { opensBypass } from "./bypass.ts";

const CLOSED = "DROP";
const CLOSING = fails(PROGRESSING, "its old rules must leave the switches first, or packets could skip a function");

/** Keeps a graph's Deployments and FlowRules as its spec says, and reports how far they have got. */
export const expandGraph: Reconciler<"ServiceGraph"> = {
  kind: "ServiceGraph",
  reconcile(graph, fleet) {
    const { namespace, generation } = graph.metadata;
    const ownerReferences = ownedBy(graph);
    for (const [each, written] of Object.entries(graph.spec.functions)) {
      const [name, spec] = [deploymentName(graph, each), deploymentSpecOf(written)];
      const own = deploymentFor(fleet, graph, each);
      if (own && startsOver(fleet, own, spec)) deleteWithChildren(fleet, own);
      else if (own) fleet.put(withSpec(own, spec));
      if (!fleet.get("NetworkFunctionDeployment", name, namespace)) {
        const metadata = { name, namespace, ownerReferences };
        fleet.create<Deployment>({ kind: "NetworkFunctionDeployment", metadata, spec, status: deployment.status });
      }
    }

    const wanted = rulesOf(graph);
    const isEdited = graph.status.observedGeneration !== generation;
    if (isEdited && closeOldRules(fleet, graph, wanted)) {
      fleet.put(withCondition(graph, "Ready", CLOSING, fleet.now));
      return;
    }
    const own = new Map(childrenOf(fleet, graph, "FlowRule").map((rule) => [rule.metadata.name, rule]));
    const due = wanted.filter((rule) => hasDestination(fleet, graph, rule));
    for (const { name, annotations, spec } of due) {
      const rule = own.get(name);
      if (rule) {
        fleet.put(withSpec({ ...rule, metadata: { ...rule.metadata, annotations } }, spec));
      } else if (!fleet.get("FlowRule", name, namespace)) {
        const metadata = { name, namespace, annotations, ownerReferences };
        fleet.create<FlowRule>({ kind: "FlowRule", metadata, spec, status: flowRule.status });
      }
    }
    if (due.length < wanted.length) {
      fleet.put(withReadiness(fleet, graph));
      return;
    }
    removeLeftovers(fleet, graph, new Set(wanted.map(({ name }) => name)));
    fleet.put(withReadiness(fleet, withStatus(graph, { observedGeneration: generation })));
  },
};

/** Breaks before it makes, if old and new rules together would let packets skip a function. True until that is done. */
function closeOldRules(fleet: Fleet, graph: ServiceGraph, wanted: readonly WantedRule[]): boolean {
  const actions = new Map(wanted.map(({ name, spec }) => [name, spec.actions]));
  const rules = childrenOf(fleet, graph, "FlowRule");
  const outdated = rules.filter(({ metadata, spec }) => spec.actions !== actions.get(metadata.name));
  const specsOf = (some: readonly Pick<FlowRule, "spec">[]): FlowRule["spec"][] => some.map(({ spec }) => spec);
  const isClosing = outdated.some(({ spec }) => spec.actions === CLOSED);
  if (outdated.length === 0 || !(isClosing || opensBypass(specsOf(rules), specsOf(wanted)))) return false;
  for (const rule of outdated) fleet.put(withSpec(rule, { ...rule.spec, actions: CLOSED }));
  return outdated.some(({ status }) => branchesOf(status).some(({ legs }) => legs.length > 0));
}

/** A rollout would keep the old version's replicas, and a graph is placed only if all of its replicas fit. */
function startsOver(fleet: Fleet, made: Deployment, spec: Deployment["spec"]): boolean {
  return (
    !isSameVersion(made.spec.template, spec.template) &&
    replicasOf(fleet, made).every(({ status }) => !status.placement)
  );
}

function withSpec<R extends Deployment | FlowRule>(resource: R, spec: R["spec"]): R {
  if (same(resource.spec, spec)) return resource;
  return { ...resource, metadata: { ...resource.metadata, generation: resource.metadata.generation + 1 }, spec };
}

/** Steering keeps traffic on its old path while a new function starts, but only if that has replicas to wait for. */
function hasDestination(fleet: Fleet, graph: ServiceGraph, { destination }: WantedRule): boolean {
  if (destination === undefined || graph.status.observedGeneration === graph.metadata.generation) return true;
  const made = deploymentFor(fleet, graph, destination);
  return made !== undefined && (made.spec.replicas === 0 || replicasOf(fleet, made).length > 0);
}

/** A link that was removed stops at once. Removed functions keep their own rules, and go when no traffic is left. */
function removeLeftovers(fleet: Fleet, graph: ServiceGraph, wanted: ReadonlySet<string>): void {
  const current = new Set(Object.keys(graph.spec.functions).map((name) => deploymentName(graph, name)));
  const removed = childrenOf(fleet, graph, "NetworkFunctionDeployment").filter(
    ({ metadata }) => !current.has(metadata.name),
  );
  const rules = childrenOf(fleet, graph, "FlowRule");
  const replicas = new Set(removed.flatMap((each) => replicasOf(fleet, each)).map(({ metadata }) => metadata.uid));
  const isInUse = rules.some(
    ({ metadata, status }) =>
      wanted.has(metadata.name) && branchesOf(status).some(({ legs }) => legs.some(({ to }) => replicas.has(to.uid))),
  );
  const lingering = new Set(isInUse ? removed.map(({ metadata }) => metadata.name) : []);
  for (const rule of rules) {
    const isNeeded = wanted.has(rule.metadata.name) || lingering.has(parseNamedPort(rule.spec.ingressPort).name);
    if (!isNeeded) fleet.delete(rule);
  }
  if (!isInUse) for (const each of removed) deleteWithChildren(fleet, each);
}

/** The graph with the phase and the Ready condition that its parts give it. */
function withReadiness(fleet: Fleet, graph: ServiceGraph): ServiceGraph {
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
  return withCondition(phased, "Ready", problem ?? MET, fleet.now);
}

/** Why a condition is not true. What it says of an earlier spec is no reason. */
function unmet(resource: Conditioned, type: string, otherwise: string): Verdict | undefined {
  if (isCurrentlyTrue(resource, type)) return undefined;
  const { reason, message, observedGeneration } = conditionOf(resource, type) ?? {};
  const isCurrent = observedGeneration === resource.metadata.generation;
  return isCurrent && reason && message ? fails(reason, message) : fails(PROGRESSING, otherwise);
}
