import type { Filter } from "../framework.ts";
import { countReplicas } from "../weighers/spread.ts";

/** Keeps two replicas of one Deployment off one target. */
export const antiAffinity: Filter = (nf) =>
  nf.group === undefined
    ? undefined
    : (target) => (countReplicas(nf, target) > 0 ? "has a replica already" : undefined);
