import { FleetError } from "../../../../base/fleet-error.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import { byName, qualified } from "../../../../resources/resource.ts";
import { fail } from "../../../reconcilers/health/evict.ts";
import { hasState, placedInfoOf } from "../../../scheduler/nf-info.ts";
import { residents } from "../../../state/indexes.ts";
import { DRAIN_TAINT } from "../../../state/moves.ts";
import type { Context } from "../admission.ts";
import { asTarget, changeSpec } from "./target.ts";

/** Cordons a target and asks for its replicas to be moved, which their ReplicaSets then do. */
export function drain(resource: AnyResource, { force }: EditOf<"drain">, { fleet, warn }: Context): void {
  const target = asTarget(resource);
  const { name } = target.metadata;
  const present = fleet.lookup(residents, name).sort(byName);
  const bare = present.filter(({ metadata }) => !metadata.ownerReferences);
  if (bare.length > 0 && !force) {
    const names = bare.map(({ metadata }) => qualified(metadata)).join(", ");
    throw new FleetError(
      "failed_precondition",
      `no Deployment would replace ${names} on ${name}; add --force to evict ${bare.length > 1 ? "them" : "it"} for good`,
    );
  }
  for (const nf of present) {
    const moves = nf.metadata.ownerReferences && !nf.status.pinned;
    if (!moves || !hasState(placedInfoOf(fleet, nf))) continue;
    warn(`the registers of ${qualified(nf.metadata)} are lost when it moves`);
  }

  const others = (target.spec.taints ?? []).filter(({ key }) => key !== DRAIN_TAINT.key);
  changeSpec(fleet, target, { unschedulable: true, taints: [...others, DRAIN_TAINT] });
  for (const nf of bare) fail(fleet, nf, "Evicted", `${name} was drained`);
}
