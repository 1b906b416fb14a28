import type { Toleration } from "./network-function.ts";
import type { Taint } from "./p4-target.ts";

/** As in Kubernetes: a toleration with no key or no effect covers every key or effect. */
export function tolerates(tolerations: readonly Toleration[] | undefined, taint: Taint): boolean {
  return (tolerations ?? []).some(
    ({ key, operator, value = "", effect = taint.effect }) =>
      effect === taint.effect &&
      (operator === "Exists" ? !key || key === taint.key : key === taint.key && value === (taint.value ?? "")),
  );
}
