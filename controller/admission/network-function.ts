import { invalid, within } from "../../p4/fleet-error.ts";
import { withStatus } from "../resources/conditions.ts";
import type { Admission } from "./admission.ts";
import { checkFunction } from "./check-function.ts";

export const admitNetworkFunction: Admission<"NetworkFunction"> = {
  /** A file with no `targetName`, or with the one that the scheduler wrote, leaves the NF where it is. */
  merge(next, previous) {
    const { targetName } = next.spec;
    const current = previous?.spec.targetName;
    if (targetName !== undefined && targetName !== current) return withStatus(next, { pinned: true });
    if (targetName !== undefined) return next;
    const kept = previous?.status.placement || !previous?.status.pinned ? current : undefined;
    return withStatus({ ...next, spec: { ...next.spec, targetName: kept } }, { pinned: undefined });
  },

  check({ metadata, spec }, context) {
    if (context.fleet.get("NetworkFunctionDeployment", metadata.name, metadata.namespace)) {
      throw invalid(
        `there is a NetworkFunctionDeployment called ${metadata.name}, and a port's name must mean one thing; ` +
          "choose another name, or delete that",
        ["metadata", "name"],
      );
    }
    within(["spec"], () => checkFunction(metadata, spec, context));
  },
};
