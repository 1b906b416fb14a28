import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import { wantedReplicas } from "../../../../resources/replica-set.ts";
import { instancesOf, withinRange } from "../../../../resources/scaling-policy.ts";
import { scaleByHand } from "../../../reconcilers/leases/scaling.ts";
import type { Context } from "../admission.ts";
import { apply } from "../apply.ts";

export function scale(resource: AnyResource, { to, from }: EditOf<"scale">, { fleet }: Context): void {
  const { name } = resource.metadata;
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
  apply(fleet, [{ ...resource, spec: { ...resource.spec, replicas: to } }]);
}
