import { invalid, within } from "../../../base/fleet-error.ts";
import { boundsOf } from "../../../resources/deployment.ts";
import { wantedReplicas } from "../../../resources/replica-set.ts";
import { qualified } from "../../../resources/resource.ts";
import { policiesScaling } from "../../reconcilers/leases/scaling.ts";
import type { Admission } from "./admission.ts";
import { checkReplicated } from "./replica-set.ts";
import { checkScalable } from "./scaling-policy.ts";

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
    for (const policy of context.fleet.lookup(policiesScaling, qualified(metadata))) {
      within(["spec", "template", "spec", "rewrites"], () => checkScalable(deployment, policy));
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
