// Whether a workload may evict in other namespaces depends on who wrote it. That is stored on the workload, and not looked
// up among the tokens, so that revoking a tenant's token does not give what it has left behind the rights of an admin.
import type { AnyResource, KindName } from "../../../resources/kinds.ts";
import { preempts } from "../../../resources/network-function.ts";
import { functionSpecsOf } from "../../reconcilers/quotas/usage.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Applied } from "./apply.ts";
import { functionBehind } from "./service-graph.ts";

/** Sets `changedByTenant` on the workloads that preempt, among those that a tenant has just changed or put under a policy. */
export function markTenantsChanges(fleet: Fleet, { results }: Applied): void {
  for (const { reference, outcome } of results) {
    const { kind, name, namespace } = reference;
    const changed = outcome === "unchanged" ? undefined : fleet.get(kind as KindName, name, namespace);
    for (const workload of changed ? workloadsBehind(fleet, changed) : []) {
      if (workload.metadata.changedByTenant || !functionSpecsOf(workload).some(preempts)) continue;
      fleet.put({ ...workload, metadata: { ...workload.metadata, changedByTenant: true } });
    }
  }
}

function workloadsBehind(fleet: Fleet, resource: AnyResource): AnyResource[] {
  if (resource.kind !== "ScalingPolicy") return [resource];
  const { namespace } = resource.metadata;
  return resource.spec.targets.flatMap(
    (name) =>
      functionBehind(fleet, name, namespace)?.graph ?? fleet.get("NetworkFunctionDeployment", name, namespace) ?? [],
  );
}
