import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import { type Taint, taintEffect } from "./p4-target.ts";
import { optionalOrEmpty } from "./resource.ts";

export const toleration = checked(
  z.strictObject({
    key: z.string().optional(),
    operator: optionalOrEmpty(z.enum(["Equal", "Exists"])),
    value: z.coerce.string().optional(),
    effect: optionalOrEmpty(taintEffect),
    /** How long the NF stays on a target that has the taint. Unset is for ever, and below zero counts as zero. */
    tolerationSeconds: z.int().optional(),
  }),
  ({ effect, tolerationSeconds }) => {
    if (tolerationSeconds === undefined || effect === "NoExecute") return;
    throw invalid("only a NoExecute taint evicts; set effect to NoExecute, or remove this", ["tolerationSeconds"]);
  },
);
export type Toleration = z.infer<typeof toleration>;

/** As in Kubernetes: a toleration with no effect covers every effect, and `Exists` with no key every key. */
function matches({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  if (effect !== undefined && effect !== taint.effect) return false;
  return operator === "Exists" ? !key || key === taint.key : key === taint.key && value === (taint.value ?? "");
}

/**
 * For how many seconds some tolerations bear a taint: 0 if none matches, and Infinity if there is no limit.
 * As in Kubernetes, the first one that matches decides.
 */
export function secondsTolerated(tolerations: readonly Toleration[] | undefined, taint: Taint): number {
  const match = tolerations?.find((each) => matches(each, taint));
  return match ? Math.max(0, match.tolerationSeconds ?? Number.POSITIVE_INFINITY) : 0;
}
