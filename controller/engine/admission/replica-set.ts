import { invalid, within } from "../../../base/fleet-error.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import { type ReplicaSet, wantedReplicas } from "../../../resources/replica-set.ts";
import type { Admission, Context } from "./admission.ts";
import { checkAnnotations, checkFunction } from "./check-function.ts";

/** Leaves room for the hash and the ordinal in a replica's name. */
const MAX_NAME = 235;

export const admitReplicaSet: Admission<"NetworkFunctionReplicaSet"> = {
  merge: (next, previous) => ({
    ...next,
    spec: { ...next.spec, replicas: next.spec.replicas ?? wantedReplicas(previous ?? next) },
  }),
  check: checkReplicated,
};

/** Checks what a ReplicaSet and a Deployment have in common. */
export function checkReplicated(
  workload: ReplicaSet | Deployment,
  context: Context,
  previous?: ReplicaSet | Deployment,
): void {
  const { metadata, spec } = workload;
  if (metadata.name.length > MAX_NAME && !metadata.ownerReferences) {
    throw invalid(`replicas' names are made from this one; shorten it to ${MAX_NAME} characters`, ["metadata", "name"]);
  }
  within(["spec", "template", "metadata"], () => checkAnnotations(spec.template.metadata?.annotations));
  within(["spec", "template", "spec"], () =>
    checkFunction(metadata, spec.template.spec, context, previous?.spec.template.spec),
  );
  if (spec.template.spec.rewrites && wantedReplicas(workload) > 1) {
    throw invalid(
      `${metadata.name} rewrites addresses or ports, so a reply could not find the replica that saw its request; ` +
        "use 1 replica",
      ["spec", "replicas"],
    );
  }
}
