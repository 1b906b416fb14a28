import { conditionOf, fails, MET, PROGRESSING, type Verdict, withCondition } from "../../../resources/conditions.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { NetworkFunctionConfig } from "../../../resources/network-function-config.ts";
import { byName, qualified } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { configUsers } from "../../state/indexes.ts";
import { configInForce, programsUsing, retainedBy } from "../../state/retained-configs.ts";
import type { Reconciler } from "../reconciler.ts";

/** How an NF's `status.loaded` names a config. */
export const configVersion = ({ metadata }: NetworkFunctionConfig): string => `${metadata.uid}/${metadata.generation}`;

/** A config is Ready when every placed NF that uses it has its entries. What it has retained goes with its program. */
export const observeConfig: Reconciler<"NetworkFunctionConfig"> = {
  kind: "NetworkFunctionConfig",
  reconcile(config, fleet) {
    for (const [program, retained] of retainedBy(fleet, config))
      if (!programsUsing(fleet, config).outgoing.has(program)) fleet.delete(retained);
    const [late] = fleet
      .lookup(configUsers, qualified(config.metadata))
      .filter(({ status }) => status.placement && status.loaded?.config !== configVersion(config))
      .sort(byName);
    fleet.put(withCondition(config, "Ready", late ? whyLate(fleet, late) : MET, fleet.now));
  },
};

function whyLate(fleet: Fleet, nf: NetworkFunction): Verdict {
  const { name } = nf.metadata;
  const inForce = configInForce(fleet, nf)?.metadata;
  if (inForce?.ownerReferences)
    return fails(PROGRESSING, `${name} still runs an earlier program, with the entries of config ${inForce.name}`);
  const { reason = PROGRESSING, message = "waiting" } = conditionOf(nf, "Ready") ?? {};
  return fails(reason, `${name}: ${message}`);
}
