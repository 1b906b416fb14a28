import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import { same } from "../../../../base/same.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import type { P4Target } from "../../../../resources/p4-target.ts";
import { byName, qualified } from "../../../../resources/resource.ts";
import { fail } from "../../../reconcilers/health/evict.ts";
import { hasState, placedInfoOf } from "../../../scheduler/nf-info.ts";
import type { Fleet } from "../../../state/fleet.ts";
import { residents } from "../../../state/indexes.ts";
import { DRAIN_TAINT } from "../../../state/moves.ts";
import type { Context } from "../admission.ts";

function asTarget(resource: AnyResource): P4Target {
  if (resource.kind === "P4Target") return resource;
  throw invalid(`this is done to a P4Target, and ${resource.metadata.name} is a ${resource.kind}`);
}

function changeSpec(fleet: Fleet, target: P4Target, change: P4Target["spec"]): void {
  const tidy = ({ taints, unschedulable }: P4Target["spec"]): P4Target["spec"] => ({
    taints: taints?.length ? taints : undefined,
    unschedulable: unschedulable || undefined,
  });
  const spec = tidy({ ...target.spec, ...change });
  if (same(spec, tidy(target.spec))) return;
  fleet.put({ ...target, metadata: { ...target.metadata, generation: target.metadata.generation + 1 }, spec });
}

/** Lifting a cordon also calls off a drain. */
export function cordon(resource: AnyResource, { unschedulable }: EditOf<"cordon">, { fleet }: Context): void {
  const target = asTarget(resource);
  const taints = target.spec.taints?.filter(({ key }) => unschedulable || key !== DRAIN_TAINT.key);
  changeSpec(fleet, target, { unschedulable, taints });
}

export function taint(resource: AnyResource, { add, remove, overwrite }: EditOf<"taint">, { fleet }: Context): void {
  const target = asTarget(resource);
  const { name } = target.metadata;
  let taints = target.spec.taints ?? [];
  for (const { key, effect } of remove) {
    const rest = taints.filter((each) => each.key !== key || (effect ?? each.effect) !== each.effect);
    if (rest.length === taints.length) {
      const present = taints.map((each) => `${each.key}:${each.effect}`).join(", ") || "none";
      throw new FleetError("not_found", `${name} has no taint ${key}${effect ? `:${effect}` : ""}; it has ${present}`);
    }
    taints = rest;
  }
  for (const added of add) {
    const twin = taints.find(({ key, effect }) => key === added.key && effect === added.effect);
    if (twin && twin.value !== added.value && !overwrite) {
      const message = `${name} has the taint ${twin.key}=${twin.value ?? ""}:${twin.effect}; add --overwrite to change it`;
      throw new FleetError("already_exists", message);
    }
    taints = twin ? taints.map((each) => (each === twin ? added : each)) : [...taints, added];
  }
  changeSpec(fleet, target, { taints });
}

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
