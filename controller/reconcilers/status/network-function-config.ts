import { conditionOf, fails, HOLDS, PROGRESSING, withCondition } from "../../../resources/conditions.ts";
import { byName, qualified } from "../../../resources/resource.ts";
import { configUsers } from "../../state/indexes.ts";
import type { Reconciler } from "../reconciler.ts";
import { configVersion } from "./network-function.ts";

/** A config is Ready when every placed NF that uses it has its entries. */
export const observeConfig: Reconciler<"NetworkFunctionConfig"> = {
  kind: "NetworkFunctionConfig",
  reconcile(config, fleet) {
    const [late] = fleet
      .lookup(configUsers, qualified(config.metadata))
      .filter(({ status }) => status.placement && status.loaded?.config !== configVersion(config))
      .sort(byName);
    const { reason = PROGRESSING, message = "waiting" } = (late && conditionOf(late, "Ready")) ?? {};
    const verdict = late ? fails(reason, `${late.metadata.name}: ${message}`) : HOLDS;
    fleet.put(withCondition(config, "Ready", verdict, fleet.now));
  },
};
