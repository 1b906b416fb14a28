import type { Deployment } from "../../resources/deployment.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { isSameVersion, type ReplicaSet } from "../../resources/replica-set.ts";
import { deploymentName, type ServiceGraph } from "../../resources/service-graph.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";
import { hasToMove } from "./moves.ts";
import { childrenOf, lineageOf } from "./owners.ts";
import { isStandby } from "./standbys.ts";

/** A `spreadBy` in force. Its ReplicaSets are given by their uids. */
export interface Spread {
  readonly by: string;
  /** What it was written on. A graph's covers the replicas of all its functions. */
  readonly owner: { readonly kind: (Deployment | ServiceGraph)["kind"]; readonly name: string };
  /** The ReplicaSets that will be left when every rollout and edit is over. */
  readonly current: readonly string[];
  readonly outdated: readonly string[];
}

/** The spreads that a ReplicaSet or a replica is under: its Deployment's, and then its graph's. A standby is under none. */
export function spreadsOver(fleet: Fleet, resource: NetworkFunction | ReplicaSet): readonly Spread[] {
  if (resource.kind === "NetworkFunction" && isStandby(resource)) return [];
  // Most workloads have no spread, and gaining one lets no replica fit that did not, so this need not be tracked.
  return lineageOf(fleet, resource).flatMap((owner) =>
    (owner.kind === "NetworkFunctionDeployment" || owner.kind === "ServiceGraph") && owner.spec.spreadBy
      ? (spreadOf(fleet, owner.kind, owner.metadata.namespace ?? "", owner.metadata.name) ?? [])
      : [],
  );
}

const spreadOf = derive((fleet, kind: Spread["owner"]["kind"], namespace: string, name: string): Spread | undefined => {
  const owner = fleet.get(kind, name, namespace);
  if (!owner?.spec.spreadBy) return undefined;
  const isGraph = owner.kind === "ServiceGraph";
  const staying = isGraph ? Object.keys(owner.spec.functions).map((each) => deploymentName(owner, each)) : [name];
  const [current, outdated] = [[] as string[], [] as string[]];
  for (const deployment of isGraph ? childrenOf(fleet, owner, "NetworkFunctionDeployment") : [owner]) {
    for (const { metadata, spec } of childrenOf(fleet, deployment, "NetworkFunctionReplicaSet")) {
      const stays =
        staying.includes(deployment.metadata.name) && isSameVersion(spec.template, deployment.spec.template);
      (stays ? current : outdated).push(metadata.uid);
    }
  }
  return { by: owner.spec.spreadBy, owner: { kind, name }, current: current.sort(), outdated: outdated.sort() };
});

/**
 * The ReplicaSets whose replicas count when one of `set` is placed. A new version ignores the old, so that the spread is
 * even when the rollout ends, wherever the old replicas were.
 */
export function countedFor({ current, outdated }: Spread, set: string): readonly string[] {
  return current.includes(set) ? current : [...current, ...outdated];
}

export const setOf = ({ metadata }: NetworkFunction): string => metadata.ownerReferences?.[0]?.uid ?? "";

const bySet = defineIndex("NetworkFunction", (nf) => (nf.metadata.ownerReferences ? [setOf(nf)] : []));

export const replicasInSets = (fleet: Fleet, sets: readonly string[]): NetworkFunction[] =>
  sets.flatMap((set) => fleet.lookup(bySet, set));

/** Whether an NF counts in a spread: it takes traffic or is going to, and is to stay where it is. */
export function countsInSpread(fleet: Fleet, nf: NetworkFunction): boolean {
  return !isStandby(nf) && !nf.metadata.deletionTimestamp && nf.status.phase !== "Failed" && !hasToMove(fleet, nf);
}
