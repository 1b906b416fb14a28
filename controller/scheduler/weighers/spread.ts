import type { NfInfo, TargetInfo, Weigher } from "../framework.ts";

/** Prefers the targets with the fewest replicas of the same Deployment. */
export const spread: Weigher = (nf) => (nf.group === undefined ? undefined : (target) => -countReplicas(nf, target));

/** Counts a target's replicas of the same Deployment, less those that are being retired. */
export function countReplicas({ group }: NfInfo, target: TargetInfo): number {
  let count = 0;
  for (const other of target.residents) {
    if (other.group === group && !other.resource.metadata.deletionTimestamp) count++;
  }
  return count;
}
