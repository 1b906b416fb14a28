import { groupBy } from "../base/group-by.ts";
import { printable } from "../base/terminal.ts";
import { follow } from "../client/follow.ts";
import { type FleetClient, list } from "../client/rpc.ts";
import { colocationWarning } from "../resources/colocation.ts";
import { conditionOf, SCHEDULED } from "../resources/conditions.ts";
import type { Deployment } from "../resources/deployment.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import { wantedReplicas } from "../resources/replica-set.ts";
import type { Reference } from "../resources/resource.ts";

/** How long a command waits to hear where new replicas go. */
const PLACING_MS = 5000;

const WITH_REPLICAS = ["NetworkFunctionDeployment", "ServiceGraph", "ScalingPolicy"];

/**
 * Waits for the scheduler's answer on the Deployments that some resources stand for, and warns of each whose replicas are
 * all on one switch. It never fails, since the change has been stored.
 */
export async function warnOfColocation(client: FleetClient, references: readonly Reference[]): Promise<void> {
  const signal = AbortSignal.timeout(PLACING_MS);
  const workloads = references.filter(({ kind }) => WITH_REPLICAS.includes(kind));
  const found = [...groupBy(workloads, ({ namespace }) => namespace)].map(([namespace, own]) =>
    warningsIn(client, namespace, own, signal).catch(() => []),
  );
  for (const warning of (await Promise.all(found)).flat()) console.error(`warning: ${printable(warning)}`);
}

async function warningsIn(
  client: FleetClient,
  namespace: string | undefined,
  references: readonly Reference[],
  signal: AbortSignal,
): Promise<string[]> {
  const named = new Set(references.map(({ kind, name }) => `${kind} ${name}`));
  const isNamed = ({ kind, metadata, status }: Deployment): boolean =>
    [
      `${kind} ${metadata.name}`,
      `ServiceGraph ${metadata.ownerReferences?.[0]?.name}`,
      `ScalingPolicy ${status.scalingPolicy}`,
    ].some((each) => named.has(each));
  // In a rollout, the replicas that are there now say little of where the new ones will be.
  const deployments = (await list(client, { kind: "NetworkFunctionDeployment", namespace })).filter(
    (each) => isNamed(each) && wantedReplicas(each) > 1 && each.status.updatedReplicas === each.status.replicas,
  );
  if (deployments.length === 0) return [];
  const sets = await list(client, { kind: "NetworkFunctionReplicaSet", namespace });
  const owners = new Map(sets.map(({ metadata }) => [metadata.uid, metadata.ownerReferences?.[0]?.uid]));

  for await (const { resources } of follow(client, { kind: "NetworkFunction", namespace }, signal)) {
    const nfs = [...resources.values()] as NetworkFunction[];
    const byDeployment = groupBy(nfs, ({ metadata }) => owners.get(metadata.ownerReferences?.[0]?.uid ?? ""));
    const replicasOf = ({ metadata }: Deployment): NetworkFunction[] => byDeployment.get(metadata.uid) ?? [];
    if (deployments.flatMap(replicasOf).every((nf) => conditionOf(nf, SCHEDULED)))
      return deployments.flatMap((each) => colocationWarning(each, replicasOf(each)) ?? []);
  }
  return [];
}
