// An edit of a running graph takes effect in two steps. First only its new functions are started, while the running
// version keeps its Deployments and rules. When each of them has an available replica, all the rest follows.
import { same } from "../../../base/same.ts";
import {
  fails,
  isCurrentlyTrue,
  PROGRESSING,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import { type Deployment, type DeploymentSpec, deployment } from "../../../resources/deployment.ts";
import { branchesOf, type FlowRule, flowRule, outputOf } from "../../../resources/flow-rule.ts";
import { instanceIdOf } from "../../../resources/network-function.ts";
import { parseNamedPort } from "../../../resources/port.ts";
import { isSameVersion } from "../../../resources/replica-set.ts";
import { ownedBy } from "../../../resources/resource.ts";
import {
  deploymentName,
  functionOf,
  type GraphFunction,
  type ServiceGraph,
  type ServiceGraphSpec,
} from "../../../resources/service-graph.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { deploymentFor, deploymentSpecOf } from "../../state/graph-members.ts";
import { rulesOf, type WantedRule } from "../../state/graph-rules.ts";
import { lacksPort, newcomersOf, runningSpecOf, successorsOf } from "../../state/graph-versions.ts";
import { childrenOf, deleteWithChildren } from "../../state/owners.ts";
import { asScaled } from "../../state/scaling.ts";
import { AWAITING_AGENT, agentsOf, isSilent } from "../../state/silence.ts";
import type { Reconciler } from "../reconciler.ts";
import { opensBypass } from "./bypass.ts";
import { CLOSED, interimRules } from "./interim-rules.ts";
import { hasRolledOut, hasStarted, whyNotStarted, withObstacle, withReadiness } from "./readiness.ts";

const CLOSING = "its old rules must leave the switches first, or packets could skip a function";

/** Keeps a graph's Deployments and FlowRules as its spec says, and reports how far they have got. */
export const expandGraph: Reconciler<"ServiceGraph"> = {
  kind: "ServiceGraph",
  reconcile(graph, fleet) {
    const { generation } = graph.metadata;
    const running = runningSpecOf(fleet, graph);
    const obstacle = running && startNewcomers(fleet, graph, running);
    if (running && obstacle) {
      keepRunning(fleet, graph, running, obstacle);
      return;
    }

    for (const [name, written] of Object.entries(graph.spec.functions)) putDeployment(fleet, graph, name, written);
    const closing = graph.status.observedGeneration === generation ? undefined : closeOldRules(fleet, graph, running);
    if (closing) {
      fleet.put(withCondition(graph, "Ready", closing, fleet.now));
      return;
    }
    putRules(fleet, graph, rulesOf(graph));
    removeLeftovers(fleet, graph, Object.keys(graph.spec.functions), rulesOf(graph));
    fleet.put(withReadiness(fleet, withStatus(graph, { observedGeneration: generation })));
  },
};

/** Makes the Deployments of the functions that an edit brings. Returns why the new version cannot run yet, if it cannot. */
function startNewcomers(fleet: Fleet, graph: ServiceGraph, running: ServiceGraphSpec): Verdict | undefined {
  const replaces = Object.keys(running.functions).some((name) => !functionOf(graph.spec, name));
  const newcomers = newcomersOf(running, graph.spec);
  const successors = successorsOf(running, graph.spec);
  const late = Object.entries(graph.spec.functions).flatMap(([name, written]) => {
    if (!newcomers.includes(name)) return [];
    putDeployment(fleet, graph, name, written);
    const takesOldRoom = replaces && written.strategy?.type === "Recreate";
    const isInEffect = successors.includes(name) ? hasRolledOut : hasStarted;
    return takesOldRoom || isInEffect(fleet, deploymentFor(fleet, graph, name)) ? [] : name;
  });
  if (late.length > 0) return whyNotStarted(fleet, graph, late, replaces);

  // Rules that are closed stay so until every switch has answered, so closing does not begin while one cannot.
  const rules = childrenOf(fleet, graph, "FlowRule");
  const sources = rules.flatMap(({ status }) => branchesOf(status).map(({ from }) => from.target));
  const silent = [...new Set(sources)].filter((target) => isSilent(fleet, target));
  if (silent.length === 0 || !mayBypass(rules, rulesOf(graph))) return undefined;
  return fails(
    AWAITING_AGENT,
    `its functions cannot change places without ${agentsOf(silent)}, so the old order goes on`,
  );
}

/** Of an edit, the running version takes only deleted links and changed numbers of replicas, which may make room. */
function keepRunning(fleet: Fleet, graph: ServiceGraph, running: ServiceGraphSpec, obstacle: Verdict): void {
  const newcomers = newcomersOf(running, graph.spec);
  for (const [name, written] of Object.entries(running.functions)) {
    if (newcomers.includes(name)) continue;
    const next = functionOf(graph.spec, name);
    const replicas = (next && (next.replicas ?? 1)) || (written.replicas ?? 1);
    putDeployment(fleet, graph, name, { ...written, replicas });
  }
  const rules = interimRules(graph, running);
  putRules(fleet, graph, rules);
  removeLeftovers(fleet, graph, [...Object.keys(running.functions), ...newcomers], rules);
  const carrying = rules.filter(({ edge }) => !lacksPort(running, edge.from));
  fleet.put(withObstacle(fleet, graph, running, carrying, obstacle));
}

function putDeployment(fleet: Fleet, graph: ServiceGraph, functionName: string, written: GraphFunction): void {
  const spec = deploymentSpecOf(asScaled(fleet, graph, functionName, written));
  const [name, { namespace }] = [deploymentName(graph, functionName), graph.metadata];
  const own = deploymentFor(fleet, graph, functionName);
  if (own && startsOver(fleet, own, spec)) deleteWithChildren(fleet, own);
  else if (own) fleet.put(withSpec(own, spec));
  if (fleet.get("NetworkFunctionDeployment", name, namespace)) return;
  const metadata = { name, namespace, ownerReferences: ownedBy(graph) };
  fleet.create<Deployment>({ kind: "NetworkFunctionDeployment", metadata, spec, status: deployment.status });
}

/** A rollout would keep the old version's replicas, and a graph is placed only if all of its replicas fit. */
function startsOver(fleet: Fleet, made: Deployment, spec: DeploymentSpec): boolean {
  return (
    !isSameVersion(made.spec.template, spec.template) &&
    replicasOf(fleet, made).every(({ status }) => !status.placement)
  );
}

function putRules(fleet: Fleet, graph: ServiceGraph, wanted: readonly WantedRule[]): void {
  const { namespace } = graph.metadata;
  const own = new Map(childrenOf(fleet, graph, "FlowRule").map((rule) => [rule.metadata.name, rule]));
  for (const { name, annotations, spec } of wanted) {
    const rule = own.get(name);
    if (rule) {
      fleet.put(withSpec({ ...rule, metadata: { ...rule.metadata, annotations } }, spec));
    } else if (!fleet.get("FlowRule", name, namespace)) {
      const metadata = { name, namespace, annotations, ownerReferences: ownedBy(graph) };
      fleet.create<FlowRule>({ kind: "FlowRule", metadata, spec, status: flowRule.status });
    }
  }
}

function withSpec<R extends Deployment | FlowRule>(resource: R, spec: R["spec"]): R {
  if (same(resource.spec, spec)) return resource;
  return { ...resource, metadata: { ...resource.metadata, generation: resource.metadata.generation + 1 }, spec };
}

type Rules = readonly Pick<FlowRule, "spec">[];

function mayBypass(before: Rules, after: Rules): boolean {
  const edgesIn = (rules: Rules) =>
    rules.flatMap(({ spec }) => {
      const to = outputOf(spec.actions);
      return to === undefined ? [] : { from: spec.ingressPort, to };
    });
  return opensBypass(edgesIn(before), edgesIn(after));
}

/** Breaks before it makes, if old and new rules together would let packets skip a function. Says so until that is done. */
function closeOldRules(fleet: Fleet, graph: ServiceGraph, running: ServiceGraphSpec | undefined): Verdict | undefined {
  const actionsOf = (some: readonly WantedRule[]) => new Map(some.map(({ name, spec }) => [name, spec.actions]));
  const [next, interim] = [actionsOf(rulesOf(graph)), actionsOf(running ? interimRules(graph, running) : [])];
  const rules = childrenOf(fleet, graph, "FlowRule");
  const outdated = rules.filter(({ metadata, spec }) => spec.actions !== next.get(metadata.name));
  const isClosing = outdated.some(
    ({ metadata, spec }) => spec.actions === CLOSED && interim.get(metadata.name) !== CLOSED,
  );
  if (outdated.length === 0 || !(isClosing || mayBypass(rules, rulesOf(graph)))) return undefined;
  for (const rule of outdated) fleet.put(withSpec(rule, { ...rule.spec, actions: CLOSED }));

  const open = outdated.flatMap(({ status }) => [
    ...branchesOf(status).flatMap(({ from, legs }) => (legs.length > 0 ? from.target : [])),
    ...(status.awaited ?? []).flatMap(({ target }) => (isSilent(fleet, target) ? target : [])),
  ]);
  return open.length > 0 ? fails(PROGRESSING, `${CLOSING}; waiting for ${agentsOf(open)}`) : undefined;
}

/** A link that was removed stops at once. Removed functions keep their own rules, and go when no traffic is left. */
function removeLeftovers(
  fleet: Fleet,
  graph: ServiceGraph,
  functions: readonly string[],
  wantedRules: readonly WantedRule[],
): void {
  const wanted = new Set(wantedRules.map(({ name }) => name));
  const current = new Set(functions.map((name) => deploymentName(graph, name)));
  const removed = childrenOf(fleet, graph, "NetworkFunctionDeployment").filter(
    ({ metadata }) => !current.has(metadata.name),
  );
  const rules = childrenOf(fleet, graph, "FlowRule");
  const staying = rules.filter(({ metadata }) => wanted.has(metadata.name));
  const replicas = new Set(removed.flatMap((each) => replicasOf(fleet, each)).map(instanceIdOf));
  const isInUse = staying.some(({ status }) =>
    branchesOf(status).some(({ legs }) => legs.some(({ to }) => replicas.has(to.uid))),
  );
  const lingering = new Set(isInUse ? removed.map(({ metadata }) => metadata.name) : []);
  // A closed rule keeps its packets from the other rules of its port, for as long as those may have their old routes.
  const changing = new Set(staying.flatMap((rule) => (isCurrentlyTrue(rule, "Ready") ? [] : rule.spec.ingressPort)));
  for (const rule of rules) {
    const { ingressPort, actions } = rule.spec;
    const isNeeded =
      lingering.has(parseNamedPort(ingressPort).name) || (actions === CLOSED && changing.has(ingressPort));
    if (!wanted.has(rule.metadata.name) && !isNeeded) fleet.delete(rule);
  }
  if (!isInUse) for (const each of removed) deleteWithChildren(fleet, each);
}
