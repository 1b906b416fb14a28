import { withLabels } from "../../../resources/p4-target.ts";
import type { Admission } from "./admission.ts";

export const admitTarget: Admission<"P4Target"> = {
  /** A file that says nothing of a cordon or of taints leaves them as they are. */
  merge: (next, previous) =>
    withLabels({ ...next, spec: { ...previous?.spec, ...next.spec } }, { adminLabels: next.metadata.labels }),
};
