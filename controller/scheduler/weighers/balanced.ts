import type { Usage } from "../../../resources/p4-target.ts";
import { ALL } from "../../../resources/scheduling-policy.ts";
import { WORKLOAD_TYPES, type WorkloadType } from "../../../resources/workload-types.ts";
import type { TargetInfo, Weigher } from "../framework.ts";
import { settingsFor } from "../policy.ts";
import { loadOf } from "../target-info.ts";

/** Balanced.score: over the NF's workload types, the sum of weight × (type.score − crowding). */
export const balanced: Weigher = ({ types }, candidates, { policy }) => {
  if (types.length === 0) return undefined;
  const terms = types.map((type) => {
    const weightIn = (scope: string): number | undefined =>
      settingsFor(policy, scope, "typeWeight").find((setting) => setting.type === type)?.value;
    const weights = new Map<string | undefined, number | undefined>([...policy.keys()].map((s) => [s, weightIn(s)]));
    const most = candidates.reduce((max, target) => Math.max(max, countOfType(target, type)), 0);
    return (target: TargetInfo): number =>
      (weights.get(target.aggregate) ?? weights.get(ALL) ?? 1) *
      (typeScore(target, type) - (most > 0 ? countOfType(target, type) / most : 0));
  });
  return (target) => terms.reduce((sum, term) => sum + term(target), 0);
};

/** The type's own dimension weighs 0.6, and the other two 0.2 each. */
function typeScore(target: TargetInfo, type: WorkloadType): number {
  const idle = (key: keyof Usage): number => 1 - Math.max(target.usage[key], loadOf([target], key));
  return 0.4 * idle(WORKLOAD_TYPES[type]) + 0.2 * (idle("cpu") + idle("memory") + idle("diskIO"));
}

export function countOfType({ residents }: TargetInfo, type: WorkloadType): number {
  return residents.reduce((count, { types }) => count + Number(types.includes(type)), 0);
}
