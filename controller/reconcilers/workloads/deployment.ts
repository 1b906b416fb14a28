import { same } from "../../../base/same.ts";
import { digestOf } from "../../../p4/program.ts";
import {
  type Bounds,
  boundsOf,
  CHANGE_CAUSE,
  DEFAULT_HISTORY_LIMIT,
  type Deployment,
  REVISION,
  revisionOf,
} from "../../../resources/deployment.ts";
import { withStateSettings } from "../../../resources/network-function.ts";
import { isSameVersion, type ReplicaSet, replicaSet, wantedReplicas } from "../../../resources/replica-set.ts";
import { ownedBy } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { hasToMove } from "../../state/moves.ts";
import { childrenOf, deleteWithChildren } from "../../state/owners.ts";
import type { Reconciler } from "../reconciler.ts";
import { type Census, censusOf } from "./census.ts";
import { withProgress } from "./progress.ts";

/** Moves a Deployment's replicas from its older ReplicaSets to the one for its template. */
export const rollOut: Reconciler<"NetworkFunctionDeployment"> = {
  kind: "NetworkFunctionDeployment",
  reconcile(deployment, fleet) {
    const sets = openRevision(fleet, deployment);
    const current = censusOf(fleet, sets.current);
    const old = sets.old.map((set) => censusOf(fleet, set));

    const step = nextStep(deployment, current, old);
    resize(fleet, deployment, current.set, step.current, deployment.spec.minReadySeconds);
    for (const [at, { set }] of old.entries())
      resize(fleet, deployment, set, step.old[at] ?? 0, set.spec.minReadySeconds);

    const spent = old.filter((census) => sizeOf(census).wanted + sizeOf(census).present === 0);
    for (const { set } of spent.slice(deployment.spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT))
      deleteWithChildren(fleet, set);
    fleet.put(withProgress(fleet, deployment, current, old));
  },
};

/** Whether a Deployment and its ReplicaSets have done all that they can with their replicas as they are. */
export function isAtRest(fleet: Fleet, deployment: Deployment): boolean {
  const censuses = historyOf(fleet, deployment).map((set) => censusOf(fleet, set));
  const [current, ...old] = censuses;
  const { observedGeneration, terminatingReplicas } = deployment.status;
  if (!current || observedGeneration !== deployment.metadata.generation) return false;
  if (terminatingReplicas !== sum(censuses.map(({ retiring }) => retiring.length))) return false;
  const step = nextStep(deployment, current, old);
  return [step.current, ...step.old].every((count, at) => {
    const census = censuses[at];
    const staying = census?.kept.filter((nf) => !hasToMove(fleet, nf)).length;
    return census && wantedReplicas(census.set) === count && staying === count;
  });
}

function sizeOf({ set, kept, retiring, ready, available }: Census): Size {
  return {
    wanted: wantedReplicas(set),
    present: kept.length + retiring.length,
    ready: ready.length,
    available: available.size,
  };
}

function nextStep(deployment: Deployment, current: Census, old: readonly Census[]): Step {
  const wanted = wantedReplicas(deployment);
  if (deployment.spec.strategy?.type === "Recreate") return recreateStep(wanted, sizeOf(current), old.map(sizeOf));
  const { desiredReplicas = wanted, revision } = deployment.status;
  const added = revision === revisionOf(current.set) ? Math.max(0, wanted - desiredReplicas) : 0;
  return rollingStep(wanted, boundsOf(deployment), sizeOf(current), withAdded(added, old.map(sizeOf)));
}

function resize(
  fleet: Fleet,
  deployment: Deployment,
  set: ReplicaSet,
  replicas: number,
  minReadySeconds: number | undefined,
): void {
  const { metadata, spec } = set;
  // Older sets get the settings for state and standbys too, since those belong to no revision.
  const { standby, checkpointInterval } = deployment.spec;
  const wanted = withStateSettings(spec.template.spec, deployment.spec.template.spec);
  const template = { ...spec.template, spec: wanted };
  const resized = { ...spec, replicas, minReadySeconds, standby, checkpointInterval, template };
  if (same(resized, spec)) return;
  fleet.put({ ...set, metadata: { ...metadata, generation: metadata.generation + 1 }, spec: resized });
  if (spec.replicas === replicas) return;
  const message = `scaled ${metadata.name} from ${spec.replicas} to ${replicas}`;
  recordEvent(fleet, deployment, "Normal", "ScalingReplicaSet", message);
}

const HASH_DIGITS = 4;

/** A Deployment's ReplicaSets, newest revision first. */
export function historyOf(fleet: Fleet, deployment: Deployment): ReplicaSet[] {
  return childrenOf(fleet, deployment, "NetworkFunctionReplicaSet").sort((a, b) => revisionOf(b) - revisionOf(a));
}

/** The ReplicaSet for the template as it is now, made or brought back as the newest revision, and the others. */
function openRevision(fleet: Fleet, deployment: Deployment): { current: ReplicaSet; old: ReplicaSet[] } {
  const { metadata, spec } = deployment;
  const history = historyOf(fleet, deployment);
  const [newest] = history;
  const known = history.find((set) => isSameVersion(set.spec.template, spec.template));
  const old = history.filter((set) => set !== known);
  if (known && known === newest) return { current: known, old };

  const cause = metadata.annotations?.[CHANGE_CAUSE];
  const revision = String((newest ? revisionOf(newest) : 0) + 1);
  const annotations = { ...(cause && { [CHANGE_CAUSE]: cause }), [REVISION]: revision };
  if (known) return { current: fleet.put({ ...known, metadata: { ...known.metadata, annotations } }), old };
  const current = fleet.create<ReplicaSet>({
    kind: "NetworkFunctionReplicaSet",
    metadata: {
      name: freeName(fleet, deployment),
      namespace: metadata.namespace,
      labels: spec.template.metadata?.labels,
      annotations,
      ownerReferences: ownedBy(deployment),
    },
    spec: { replicas: 0, selector: spec.selector, template: spec.template, minReadySeconds: spec.minReadySeconds },
    status: replicaSet.status,
  });
  return { current, old };
}

function freeName(fleet: Fleet, { metadata, spec }: Deployment): string {
  for (let collisions = 0; ; collisions++) {
    const name = `${metadata.name}-${digestOf(JSON.stringify([spec.template, collisions])).slice(-HASH_DIGITS)}`;
    if (!fleet.get("NetworkFunctionReplicaSet", name, metadata.namespace)) return name;
  }
}

/** What a rollout needs to know of one ReplicaSet. */
export interface Size {
  /** The set's `spec.replicas`. */
  readonly wanted: number;
  /** The NFs that it has, with those that are being retired. */
  readonly present: number;
  readonly ready: number;
  readonly available: number;
}

/** The `spec.replicas` that each ReplicaSet is to have. */
export interface Step {
  readonly current: number;
  readonly old: readonly number[];
}

const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);

/** The new version starts only when nothing is left of the old ones. */
function recreateStep(wanted: number, current: Size, old: readonly Size[]): Step {
  const isClear = old.every(({ present }) => present === 0);
  return { current: isClear ? wanted : Math.min(wanted, current.wanted), old: old.map(() => 0) };
}

/**
 * Shrinks the old sets, which come newest first, to what availability needs, and grows the current one into
 * the surge. A replica that is being retired still holds its slot, so it counts against the surge.
 */
function rollingStep(wanted: number, bounds: Bounds, current: Size, old: readonly Size[]): Step {
  const most = wanted + bounds.maxSurge;
  const serving = Math.min(current.available, current.wanted);
  const needed = wanted - bounds.maxUnavailable - serving;
  // Available replicas are kept first, whichever set they are in. One that does not run displaces none that does.
  let counts = fill(old, [], "available", needed);
  counts = fill(old, counts, "ready", needed);
  counts = fill(old, counts, "wanted", Math.min(needed, most - Math.min(current.ready, current.wanted)));

  const oldPresent = sum(old.map(({ present }, at) => Math.max(present, counts[at] ?? 0)));
  const grown = Math.max(current.wanted, most - oldPresent - Math.max(0, current.present - current.wanted));
  return { current: Math.min(wanted, grown, Math.max(serving, most - sum(counts))), old: counts };
}

/** Raises each set's count towards one of its sizes, until the counts come to `total`. */
function fill(sets: readonly Size[], counts: readonly number[], upTo: keyof Size, total: number): number[] {
  let missing = total - sum(counts);
  return sets.map((size, at) => {
    const count = counts[at] ?? 0;
    const added = Math.max(0, Math.min(missing, Math.min(size[upTo], size.wanted) - count));
    missing -= added;
    return count + added;
  });
}

/** Gives replicas that are added in mid-rollout to the old set that serves best, since the new may be broken. */
function withAdded(added: number, old: readonly Size[]): Size[] {
  const most = Math.max(...old.map(({ wanted, available }) => Math.min(wanted, available)));
  const best = old.find(({ wanted, available }) => most > 0 && Math.min(wanted, available) === most);
  return old.map((size) => (size === best ? { ...size, wanted: size.wanted + added } : size));
}
