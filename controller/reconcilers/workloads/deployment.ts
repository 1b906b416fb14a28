import { boundsOf, type Deployment, revisionOf } from "../../../resources/deployment.ts";
import { type ReplicaSet, wantedReplicas } from "../../../resources/replica-set.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Reconciler } from "../reconciler.ts";
import { type Census, censusOf } from "./census.ts";
import { withProgress } from "./progress.ts";
import { openRevision } from "./revisions.ts";
import { recreateStep, rollingStep, type Size, type Step, withAdded } from "./rollout.ts";

const DEFAULT_HISTORY_LIMIT = 10;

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
    for (const { set } of spent.slice(deployment.spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT)) fleet.delete(set);
    fleet.put(withProgress(fleet, deployment, current, old));
  },
};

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
  if (spec.replicas === replicas && spec.minReadySeconds === minReadySeconds) return;
  fleet.put({
    ...set,
    metadata: { ...metadata, generation: metadata.generation + 1 },
    spec: { ...spec, replicas, minReadySeconds },
  });
  if (spec.replicas === replicas) return;
  const message = `scaled ${metadata.name} from ${spec.replicas} to ${replicas}`;
  recordEvent(fleet, deployment, "Normal", "ScalingReplicaSet", message);
}
