import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import { wantedReplicas } from "../../../../resources/replica-set.ts";
import { instancesOf, withinRange } from "../../../../resources/scaling-policy.ts";
import { deploymentName } from "../../../../resources/service-graph.ts";
import { scaleByHand } from "../../../reconcilers/scaling/instances.ts";
import type { EditContext } from "../admission.ts";
import { apply } from "../apply.ts";
import { functionBehind } from "../service-graph.ts";

export function scale(resource: AnyResource, { to, from }: EditOf<"scale">, { fleet, alsoChanged }: EditContext): void {
  const { name, namespace } = resource.metadata;
  const expect = (count: number): void => {
    if (from === undefined || from === count) return;
    throw new FleetError("failed_precondition", `${name} has ${count} replicas, and not ${from}; look at it again`);
  };

  if (resource.kind === "ScalingPolicy") {
    const count = instancesOf(resource);
    expect(count);
    const stepped = withinRange(resource, count + (to === "out" ? 1 : -1) * resource.spec.increment);
    scaleByHand(fleet, resource, typeof to === "number" ? to : stepped);
    return;
  }
  if (resource.kind === "ServiceGraph") {
    const functions = Object.keys(resource.spec.functions).map(
      (each) => `deployment/${deploymentName(resource, each)}`,
    );
    throw invalid(`a ServiceGraph has no replicas; scale ${functions.join(" or ") || "one of its functions"}`);
  }
  if (resource.kind !== "NetworkFunctionDeployment" && resource.kind !== "NetworkFunctionReplicaSet") {
    throw invalid(`a ${resource.kind} has no replicas; scale a Deployment or a ScalingPolicy`);
  }
  const policy = resource.kind === "NetworkFunctionDeployment" && resource.status.scalingPolicy;
  if (policy) {
    const remedy = `run p4fleet scale scalingpolicy/${policy}, or take ${name} out of its targets`;
    throw new FleetError("failed_precondition", `ScalingPolicy ${policy} owns the replica count of ${name}; ${remedy}`);
  }
  if (typeof to !== "number") throw invalid("only a ScalingPolicy has an increment; give a number of replicas");
  expect(wantedReplicas(resource));
  const found = resource.kind === "NetworkFunctionDeployment" && functionBehind(fleet, name, namespace);
  if (!found) {
    apply(fleet, [{ ...resource, spec: { ...resource.spec, replicas: to } }]);
    return;
  }
  // A graph keeps its Deployments as its spec says, so the count is changed there.
  const { graph, written } = found;
  if ((written.replicas ?? 1) === to) return;
  const functions = { ...graph.spec.functions, [found.name]: { ...written, replicas: to } };
  apply(fleet, [{ ...graph, spec: { ...graph.spec, functions } }]);
  alsoChanged(graph);
}
