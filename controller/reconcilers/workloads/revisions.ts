import { same } from "../../../base/same.ts";
import { digestOf } from "../../../p4/program.ts";
import { CHANGE_CAUSE, type Deployment, REVISION, revisionOf } from "../../../resources/deployment.ts";
import { type ReplicaSet, replicaSet } from "../../../resources/replica-set.ts";
import { ownedBy } from "../../../resources/resource.ts";
import type { Fleet } from "../../state/fleet.ts";
import { childrenOf } from "../../state/owners.ts";

const HASH_DIGITS = 4;

/** A Deployment's ReplicaSets, newest revision first. */
export function historyOf(fleet: Fleet, deployment: Deployment): ReplicaSet[] {
  return childrenOf(fleet, deployment, "NetworkFunctionReplicaSet").sort((a, b) => revisionOf(b) - revisionOf(a));
}

/** The ReplicaSet for the template as it is now, made or brought back as the newest revision, and the others. */
export function openRevision(fleet: Fleet, deployment: Deployment): { current: ReplicaSet; old: ReplicaSet[] } {
  const { metadata, spec } = deployment;
  const history = historyOf(fleet, deployment);
  const [newest] = history;
  const known = history.find((set) => same(set.spec.template, spec.template));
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
