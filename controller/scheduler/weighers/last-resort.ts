import type { Taint } from "../../../resources/p4-target.ts";
import { secondsTolerated } from "../../../resources/toleration.ts";
import type { Weigher } from "../framework.ts";
import { wantsCarrying } from "../nf-state.ts";

/** Keeps an NF whose state is to be carried off the targets that cannot do that, while there is one that can. */
export const carryingFirst: Weigher = (nf, candidates) =>
  wantsCarrying(nf) && candidates.some(({ carriesRegisters }) => !carriesRegisters)
    ? ({ carriesRegisters }) => Number(carriesRegisters)
    : undefined;

/** Saves Dedicated targets for the NFs that fit nothing else. */
export const sharedFirst: Weigher = (_nf, candidates) =>
  candidates.some(({ mode }) => mode === "Dedicated") ? (target) => Number(target.mode !== "Dedicated") : undefined;

/**
 * Prefers the targets with the fewest PreferNoSchedule taints that the NF does not tolerate. A NoExecute taint that it
 * tolerates only for a time counts too, or an evicted replica's replacement would go straight back.
 */
export const softTaints: Weigher = ({ resource: { spec } }, candidates) => {
  if (candidates.every(({ taints }) => taints.length === 0)) return undefined;
  const repels = (taint: Taint): boolean =>
    taint.effect !== "NoSchedule" && Number.isFinite(secondsTolerated(spec.tolerations, taint));
  return ({ taints }) => -taints.filter(repels).length;
};
