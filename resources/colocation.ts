import type { Deployment } from "./deployment.ts";
import type { NetworkFunction } from "./network-function.ts";
import { DEFAULT_NAMESPACE } from "./resource.ts";
import { BY_TARGET } from "./spread.ts";

/** A warning, if a Deployment has several replicas and one target has them all. `nfs` are those that it has made. */
export function colocationWarning({ metadata, spec }: Deployment, nfs: readonly NetworkFunction[]): string | undefined {
  const replicas = nfs.filter(({ metadata, status }) => !metadata.deletionTimestamp && !status.standby);
  const target = replicas[0]?.status.placement?.target;
  const isTogether = replicas.every(({ status }) => status.placement?.target === target);
  if (target === undefined || !isTogether || replicas.length < 2 || (spec.replicas ?? 1) < 2) return undefined;

  const [graph] = metadata.ownerReferences ?? [];
  const subject = graph
    ? `function ${metadata.name.slice(graph.name.length + 1)} of graph ${graph.name}`
    : metadata.name;
  const fact = `all ${replicas.length} replicas of ${subject} are on ${target}, so they share its capacity and fail together`;
  if (spec.template.spec.targetName !== undefined) return `${fact}; remove its targetName to let them part`;
  const remedy = spec.spreadBy === BY_TARGET ? "let it use more targets" : `set spreadBy: ${BY_TARGET}`;
  const scope = metadata.namespace === DEFAULT_NAMESPACE ? "" : ` -n ${metadata.namespace}`;
  const command = `p4fleet rebalance ${graph?.name ?? `deployment/${metadata.name}`}${scope}`;
  return `${fact}; ${remedy}, and then run ${command} to move them`;
}
