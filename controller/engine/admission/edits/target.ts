import { FleetError, invalid } from "../../../../base/fleet-error.ts";
import { same } from "../../../../base/same.ts";
import { withStatus } from "../../../../resources/conditions.ts";
import type { EditOf } from "../../../../resources/edit.ts";
import type { AnyResource } from "../../../../resources/kinds.ts";
import type { NetworkFunction } from "../../../../resources/network-function.ts";
import type { P4Target } from "../../../../resources/p4-target.ts";
import { byName, qualified } from "../../../../resources/resource.ts";
import { fail } from "../../../reconcilers/health/evict.ts";
import { sourceThatHashes } from "../../../reconcilers/transfers/owners.ts";
import { nfInfoOf } from "../../../scheduler/nf-info.ts";
import { canCarry, hasStateToLose, isCarried, stateInWords } from "../../../scheduler/nf-state.ts";
import { checkFor, passing } from "../../../scheduler/screen.ts";
import { TargetCache } from "../../../scheduler/target-cache.ts";
import { withResident } from "../../../scheduler/target-info.ts";
import type { Fleet } from "../../../state/fleet.ts";
import { replicasOf } from "../../../state/functions.ts";
import { residents } from "../../../state/indexes.ts";
import { DRAIN_TAINT } from "../../../state/moves.ts";
import { lineageOf } from "../../../state/owners.ts";
import { keepsWritten } from "../../../state/topology.ts";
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
  const bare = present.filter((nf) => !isReplaced(fleet, nf));
  if (bare.length > 0 && !force) {
    const names = bare.map(({ metadata }) => qualified(metadata)).join(", ");
    throw new FleetError(
      "failed_precondition",
      `no Deployment would replace ${names} on ${name}; add --force to evict ${bare.length > 1 ? "them" : "it"} for good`,
    );
  }
  const stranded = withoutCarrier(fleet, name, present);
  for (const nf of present) {
    if (!hasStateToLose(fleet, nf)) continue;
    const registers = `${stateInWords(fleet, nf, "the")} of ${qualified(nf.metadata)}`;
    if (bare.includes(nf)) warn(`${registers} are lost when it is evicted`);
    else if (!nf.status.pinned && !movesWithState(fleet, nf)) warn(`${registers} are lost when it moves`);
    else if (stranded.has(nf)) warn(`${registers} are lost when it moves: no target with room for it can carry them`);
  }

  const others = (target.spec.taints ?? []).filter(({ key }) => key !== DRAIN_TAINT.key);
  changeSpec(fleet, target, { unschedulable: true, taints: [...others, DRAIN_TAINT] });
  for (const nf of bare) fail(fleet, nf, "Evicted", `${name} was drained`);
}

/** The replicas whose replacements would find room only on targets that cannot carry their state. */
function withoutCarrier(fleet: Fleet, drained: string, present: readonly NetworkFunction[]): Set<NetworkFunction> {
  const stranded = new Set<NetworkFunction>();
  const moving = present.filter(
    (nf) =>
      isCarried(nf) &&
      !nf.status.standby &&
      !nf.status.pinned &&
      !nf.metadata.deletionTimestamp &&
      isReplaced(fleet, nf),
  );
  if (moving.length === 0) return stranded;
  let snapshot = new TargetCache(fleet).snapshot();
  for (const nf of moving) {
    const heir = nfInfoOf(fleet, withStatus(nf, { placement: undefined }));
    const fitting = passing(snapshot.targets, checkFor(heir, snapshot)).filter(({ name }) => name !== drained);
    const carrier = fitting.find(
      (target) =>
        (heir.program.registerBits === 0 || canCarry(target, heir.program)) &&
        (!nf.status.written || keepsWritten(fleet, target.name)),
    );
    if (carrier) snapshot = withResident(snapshot, carrier, heir);
    else if (fitting.length > 0) stranded.add(nf);
  }
  return stranded;
}

/** A predecessor is replaced by the NF that it belongs to, unless that has failed. */
function isReplaced(fleet: Fleet, nf: NetworkFunction): boolean {
  const [, owner] = lineageOf(fleet, nf);
  return owner !== undefined && !(owner.kind === "NetworkFunction" && owner.status.phase === "Failed");
}

/** A ReplicaSet that no Deployment owns has no name for rules to follow, so its replicas have no heirs. */
function movesWithState(fleet: Fleet, nf: NetworkFunction): boolean {
  if (!isCarried(nf) || nf.status.buckets === undefined) return false;
  const deployment = lineageOf(fleet, nf).find((each) => each.kind === "NetworkFunctionDeployment");
  return !deployment || sourceThatHashes(fleet, deployment, replicasOf(fleet, deployment)) === undefined;
}
