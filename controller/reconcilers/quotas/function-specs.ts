import type { AnyResource, KindName } from "../../../resources/kinds.ts";
import type { NetworkFunctionSpec } from "../../../resources/network-function.ts";

/** The kinds that describe NFs. */
export const WITH_PROGRAMS: readonly KindName[] = [
  "NetworkFunction",
  "NetworkFunctionReplicaSet",
  "NetworkFunctionDeployment",
  "ServiceGraph",
];

/** The NFs that a resource describes: itself, its template, or its functions. */
export function functionSpecsOf(resource: AnyResource): NetworkFunctionSpec[] {
  switch (resource.kind) {
    case "NetworkFunction":
      return [resource.spec];
    case "NetworkFunctionReplicaSet":
    case "NetworkFunctionDeployment":
      return [resource.spec.template.spec];
    case "ServiceGraph":
      return Object.values(resource.spec.functions);
    default:
      return [];
  }
}
