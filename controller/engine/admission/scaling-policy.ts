import { FleetError, invalid, within } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { LEASE_EVENTS } from "../../../resources/lease.ts";
import type { NetworkFunctionSpec } from "../../../resources/network-function.ts";
import { wantedReplicas } from "../../../resources/replica-set.ts";
import { PLAIN_ACTIONS } from "../../../resources/reservation-policy.ts";
import { qualified } from "../../../resources/resource.ts";
import { followsTraffic, instancesOf, type ScalingPolicy, withinRange } from "../../../resources/scaling-policy.ts";
import { deploymentName, type ServiceGraph } from "../../../resources/service-graph.ts";
import { replicasKeepingState } from "../../reconcilers/scaling/instances.ts";
import { reservationPoliciesIn } from "../../reconcilers/scaling/leased.ts";
import type { Fleet } from "../../state/fleet.ts";
import { policiesScaling } from "../../state/scaling.ts";
import { type Admission, type Context, namesIn } from "./admission.ts";
import { checkScalable } from "./check-function.ts";
import { checkPathCount, functionBehind } from "./service-graph.ts";

/** A Deployment as its user has written it: by itself, or as a graph's function, whose Deployment may be yet to come. */
interface Scaled {
  readonly name: string;
  readonly spec: NetworkFunctionSpec;
  readonly replicas: number;
  readonly graph?: ServiceGraph;
}

export const admitScalingPolicy: Admission<"ScalingPolicy"> = {
  check(policy, context, previous) {
    const { fleet } = context;
    const { metadata, spec } = policy;
    if (PLAIN_ACTIONS.includes(metadata.name)) {
      const message = `${metadata.name} is an action of every ReservationPolicy; choose another name`;
      throw invalid(message, ["metadata", "name"]);
    }
    const targets = spec.targets.map((name, at) =>
      within(["spec", "targets", at], () => checkTarget(fleet, policy, name)),
    );
    if (previous) within(["spec", "targets"], () => checkReleased(fleet, previous));
    if (!followsTraffic(policy)) return;
    warnOfIdleness(fleet.put(withFirstCount(policy, targets)), targets, context);
  },

  checkDeletion(policy, fleet) {
    const { name, namespace = "" } = policy.metadata;
    checkReleased(fleet, policy);
    const user = fleet
      .lookup(reservationPoliciesIn, namespace)
      .find(({ spec }) => LEASE_EVENTS.some((event) => spec[`${event}Actions`].includes(name)));
    if (!user) return;
    throw new FleetError(
      "failed_precondition",
      `ReservationPolicy ${user.metadata.name} uses ScalingPolicy ${name}; delete that too, or remove the action first`,
    );
  },
};

function checkTarget(fleet: Fleet, policy: ScalingPolicy, name: string): Scaled {
  const { namespace, uid } = policy.metadata;
  const target = findTarget(fleet, name, namespace);
  if (!target)
    throw invalid(`there is no NetworkFunctionDeployment called ${name}; ${remedyFor(fleet, name, namespace)}`);
  const rival = fleet.lookup(policiesScaling, qualified({ name, namespace })).find((each) => each.metadata.uid !== uid);
  if (rival) throw invalid(`ScalingPolicy ${rival.metadata.name} scales ${name} already; keep it in one of the two`);
  checkScalable(name, target.spec, policy);
  if (target.graph) checkPathCount(fleet, target.graph);
  return target;
}

/** A graph's function that no policy scales any more has its own `replicas` again. That must not clear state unasked. */
function checkReleased(fleet: Fleet, policy: ScalingPolicy): void {
  const { namespace } = policy.metadata;
  for (const name of policy.spec.targets) {
    const found = functionBehind(fleet, name, namespace);
    const deployment = fleet.get("NetworkFunctionDeployment", name, namespace);
    if (!found || !deployment || fleet.has(policiesScaling, qualified({ name, namespace }))) continue;
    const { replicas = 1, allowStateReset } = found.written;
    const needed = Math.min(instancesOf(policy), replicasKeepingState(fleet, deployment));
    if (allowStateReset || replicas >= needed) continue;
    throw new FleetError(
      "failed_precondition",
      `without ScalingPolicy ${policy.metadata.name}, function ${found.name} of graph ${found.graph.metadata.name} would ` +
        `shrink from ${needed} replicas to ${replicas}, and lose the state of each that goes; ` +
        `first give it replicas: ${needed} in the graph, or allowStateReset`,
    );
  }
}

function findTarget(fleet: Fleet, name: string, namespace: string | undefined): Scaled | undefined {
  const deployment = fleet.get("NetworkFunctionDeployment", name, namespace);
  const found = functionBehind(fleet, name, namespace);
  if (!found) return deployment && { name, spec: deployment.spec.template.spec, replicas: wantedReplicas(deployment) };
  return { name, spec: found.written, replicas: found.written.replicas ?? 1, graph: found.graph };
}

/** A graph's name, or a function's, is an easy mistake for that of the Deployment. */
function remedyFor(fleet: Fleet, name: string, namespace: string | undefined): string {
  const graphs = fleet.list("ServiceGraph").filter(({ metadata }) => metadata.namespace === namespace);
  const functions = graphs.flatMap((graph) =>
    Object.keys(graph.spec.functions).map((each) => ({
      made: deploymentName(graph, each),
      isMeant: name === each || name === graph.metadata.name,
    })),
  );
  const meant = functions.flatMap(({ made, isMeant }) => (isMeant ? made : []));
  if (meant.length > 0) return `a graph's Deployments are called GRAPH-FUNCTION, so write ${meant.join(" or ")}`;
  const known = [...namesIn(fleet, "NetworkFunctionDeployment", namespace), ...functions.map(({ made }) => made)];
  return suggest(name, [...new Set(known)]);
}

/** Unless it is told otherwise, a policy that follows traffic takes its targets as they are, and so cuts no service off. */
function withFirstCount(policy: ScalingPolicy, targets: readonly Scaled[]): ScalingPolicy {
  if (policy.status.instances !== undefined || policy.spec.defaultInstances !== undefined) return policy;
  // What runs in a reservation is started by its lease.
  const counts = targets.map(({ spec, replicas }) => (spec.reservation ? 0 : Math.max(1, replicas)));
  return withStatus(policy, { instances: withinRange(policy, Math.max(...counts)) });
}

/** Says why a policy that follows traffic will not do all that its user may expect. */
function warnOfIdleness(policy: ScalingPolicy, targets: readonly Scaled[], { fleet, warn }: Context): void {
  const { name, namespace = "" } = policy.metadata;
  const { minInstances, maxInstances } = policy.spec;
  if (Math.max(1, minInstances) === maxInstances) {
    warn(
      `ScalingPolicy ${name} has no room to follow traffic, which stops at ${maxInstances} both ways; raise maxInstances`,
    );
    return;
  }
  const isStartedByLease = fleet
    .lookup(reservationPoliciesIn, namespace)
    .some(({ spec }) => spec.startActions.includes(name));
  if (instancesOf(policy) === 0 && !isStartedByLease)
    warn(`ScalingPolicy ${name} has 0 instances, and traffic starts none; set minInstances to 1`);
  for (const target of targets) {
    if (target.spec.allowStateReset || !hasRegisters(fleet, target.spec)) continue;
    warn(
      `${target.name} has registers, so ScalingPolicy ${name} grows it and never shrinks it; set allowStateReset on it to allow that`,
    );
  }
}

/** A bad program is refused at its own line, which may come later. */
function hasRegisters(fleet: Fleet, { p4File }: NetworkFunctionSpec): boolean {
  try {
    return fleet.programs.resolve(p4File).registerBits > 0;
  } catch (error) {
    if (error instanceof FleetError) return false;
    throw error;
  }
}
