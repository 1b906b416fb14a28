import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import { CHANGE_CAUSE, revisionOf } from "../../../../resources/deployment.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import { isSameVersion, wantedReplicas } from "../../../../resources/replica-set.ts";
import { instancesOf, withinRange } from "../../../../resources/scaling-policy.ts";
import { scaleByHand } from "../../../reconcilers/leases/scaling.ts";
import { historyOf } from "../../../reconcilers/workloads/deployment.ts";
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

/** Gives a Deployment the template of an earlier revision, which is admitted again like any other. */
export function undo(resource: AnyResource, { revision }: EditOf<"undo">, { fleet, warn }: Context): void {
  if (resource.kind !== "NetworkFunctionDeployment") {
    throw invalid(`a ${resource.kind} has no revisions; name a Deployment`);
  }
  const { metadata, spec } = resource;
  const history = historyOf(fleet, resource);
  const chosen = history.find((set) =>
    revision === undefined ? !isSameVersion(set.spec.template, spec.template) : revisionOf(set) === revision,
  );
  if (!chosen) {
    const kept = history.map(revisionOf).reverse().join(", ");
    const missing = revision === undefined ? "earlier revision" : `revision ${revision}`;
    throw new FleetError("not_found", `${metadata.name} has no ${missing}; those that it keeps are: ${kept}`);
  }

  const { [CHANGE_CAUSE]: _, ...others } = metadata.annotations ?? {};
  const cause = chosen.metadata.annotations?.[CHANGE_CAUSE];
  const annotations = cause ? { ...others, [CHANGE_CAUSE]: cause } : metadata.annotations && others;
  const manifest = {
    ...resource,
    metadata: { ...metadata, annotations },
    spec: { ...spec, selector: chosen.spec.selector, template: chosen.spec.template },
  };
  for (const warning of apply(fleet, [manifest]).warnings) warn(warning);
}
