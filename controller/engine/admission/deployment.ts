import { invalid, within } from "../../../base/fleet-error.ts";
import { boundsOf, type Deployment } from "../../../resources/deployment.ts";
import { type ReplicaSet, wantedReplicas } from "../../../resources/replica-set.ts";
import { qualified } from "../../../resources/resource.ts";
import { policiesScaling } from "../../state/scaling.ts";
import type { Admission, Context } from "./admission.ts";
import { checkAnnotations, checkFunction, checkScalable, checkSpread } from "./check-function.ts";

export const admitDeployment: Admission<"NetworkFunctionDeployment"> = {
  /** The count stays as it is when the file has none, or when a ScalingPolicy owns it. */
  merge(next, previous) {
    const written = previous?.status.scalingPolicy ? undefined : next.spec.replicas;
    return { ...next, spec: { ...next.spec, replicas: written ?? wantedReplicas(previous ?? next) } };
  },

  check(deployment, context, previous) {
    const { metadata, spec } = deployment;
    if (context.fleet.get("NetworkFunction", metadata.name, metadata.namespace)) {
      throw invalid(
        `there is a NetworkFunction called ${metadata.name}, and a port's name must mean one thing; ` +
          "choose another name, or delete that",
        ["metadata", "name"],
      );
    }
    checkReplicated(deployment, context, previous);
    checkSpread(metadata.name, spec.spreadBy, context);
    for (const policy of context.fleet.lookup(policiesScaling, qualified(metadata))) {
      within(["spec", "template", "spec", "rewrites"], () => checkScalable(metadata.name, spec.template.spec, policy));
    }
    if (spec.template.spec.rewrites && spec.minReadySeconds && boundsOf(deployment).maxSurge > 0) {
      throw invalid(
        `${metadata.name} rewrites addresses or ports, so an old and a new replica cannot share its traffic ` +
          "for this long; remove this, or set strategy.type to Recreate",
        ["spec", "minReadySeconds"],
      );
    }
  },
};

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
function checkReplicated(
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
