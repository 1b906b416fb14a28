import { tolerates } from "../../../resources/toleration.ts";
import type { Weigher } from "../framework.ts";

/** Prefers the targets with the fewest PreferNoSchedule taints that the NF does not tolerate. */
export const softTaints: Weigher = ({ resource: { spec } }, candidates) => {
  if (candidates.every(({ taints }) => taints.length === 0)) return undefined;
  return ({ taints }) =>
    -taints.filter((taint) => taint.effect === "PreferNoSchedule" && !tolerates(spec.tolerations, taint)).length;
};
