import type { Toleration } from "../../resources/network-function.ts";
import type { Taint } from "../../resources/p4-target.ts";
import { type Filter, isOn } from "../framework.ts";

/** Keeps an NF off a target whose hard taints it does not tolerate. NoSchedule spares one that is named or there. */
export const taints: Filter = (nf) => (target) => {
  if (target.taints.length === 0) return undefined;
  const isNew = nf.pinnedTo === undefined && !isOn(nf, target);
  const blocking = target.taints.find(
    (taint) =>
      (taint.effect === "NoExecute" || (taint.effect === "NoSchedule" && isNew)) &&
      !tolerates(nf.resource.spec.tolerations, taint),
  );
  return blocking && `has taint ${blocking.key}`;
};

/** As in Kubernetes: no effect stands for every effect, and Exists with no key for every taint. */
export function tolerates(tolerations: readonly Toleration[] | undefined, taint: Taint): boolean {
  return (tolerations ?? []).some(
    ({ key, operator, value = "", effect = taint.effect }) =>
      effect === taint.effect &&
      (operator === "Exists" ? !key || key === taint.key : key === taint.key && value === (taint.value ?? "")),
  );
}
