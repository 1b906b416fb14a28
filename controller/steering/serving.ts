import type { Reconciler } from "../reconcile/reconciler.ts";
import { conditionOf, fails, HOLDS, isTrue, withCondition } from "../resources/conditions.ts";
import type { FlowRule } from "../resources/flow-rule.ts";
import { isRunning, type NetworkFunction } from "../resources/network-function.ts";
import { defineIndex, type Fleet } from "../state/fleet.ts";

/** The reason of a Ready condition that will come true with no one's help. */
export const PROGRESSING = "Progressing";

const rulesLeaving = defineIndex("FlowRule", ({ status }) => status.route?.branches.map(({ from }) => from.uid) ?? []);

/** Whether packets that are sent to an NF will also find their way out of it. */
export function isServing(_fleet: Fleet, nf: NetworkFunction): boolean {
  return isRunning(nf) && isTrue(nf, "Serving");
}

/** Whether an NF is not serving yet, and nothing is in its way. */
export function isStarting(fleet: Fleet, nf: NetworkFunction): boolean {
  const isStuck = nf.status.conditions.some(({ status, reason }) => status === "False" && reason !== PROGRESSING);
  return !isStuck && !nf.metadata.deletionTimestamp && !isServing(fleet, nf);
}

/** Serving, once true, stays so while the NF runs: a later change to its rules must not turn its traffic away. */
export const markServing: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet) {
    if (!isRunning(nf)) {
      const conditions = nf.status.conditions.filter(({ type }) => type !== "Serving");
      fleet.put({ ...nf, status: { ...nf.status, conditions } });
    } else if (!isTrue(nf, "Serving")) {
      const late = fleet.lookup(rulesLeaving, nf.metadata.uid).find(isUnderWay);
      const verdict = late ? fails(PROGRESSING, "the rules that leave it are being installed") : HOLDS;
      fleet.put(withCondition(nf, "Serving", verdict, fleet.now));
    }
  },
};

const isUnderWay = (rule: FlowRule): boolean => conditionOf(rule, "Ready")?.reason === PROGRESSING;
