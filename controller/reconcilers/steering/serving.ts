import { conditionOf, fails, isTrue, MET, PROGRESSING, withCondition } from "../../../resources/conditions.ts";
import { instanceIdOf, isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { functionAt } from "../../state/functions.ts";
import type { Reconciler } from "../reconciler.ts";

/** The reason of a rule that keeps its old route, confirmed by the switches, until its new output serves. */
export const AWAITING_OUTPUT = "AwaitingOutput";

const rulesLeaving = defineIndex("FlowRule", ({ status }) => status.route?.branches.map(({ from }) => from.uid) ?? []);

/** Whether packets that are sent to an NF will also find their way out of it. */
export function isServing(nf: NetworkFunction): boolean {
  return isRunning(nf) && isTrue(nf, "Serving");
}

/** Whether an NF is not serving yet, and nothing is in its way. */
export function isStarting(nf: NetworkFunction): boolean {
  const isStuck = nf.status.conditions.some(({ status, reason }) => status === "False" && reason !== PROGRESSING);
  return !isStuck && !nf.metadata.deletionTimestamp && !isServing(nf);
}

/** Serving, once true, stays so while the NF runs: a later change to its rules must not turn its traffic away. */
export const markServing: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet) {
    if (!isRunning(nf)) {
      if (!conditionOf(nf, "Serving")) return;
      const conditions = nf.status.conditions.filter(({ type }) => type !== "Serving");
      fleet.put({ ...nf, status: { ...nf.status, conditions } });
    } else if (!isTrue(nf, "Serving")) {
      const verdict = canPassOn(fleet, nf) ? MET : fails(PROGRESSING, "the rules that leave it are being installed");
      fleet.put(withCondition(nf, "Serving", verdict, fleet.now));
    }
  },
};

/** Follows the rules from an NF, through others that are new too, as far as an Endpoint or an NF that serves. */
function canPassOn(fleet: Fleet, start: NetworkFunction): boolean {
  const reached = new Set([instanceIdOf(start)]);
  for (const uid of reached) {
    for (const rule of fleet.lookup(rulesLeaving, uid)) {
      if (conditionOf(rule, "Ready")?.reason === PROGRESSING) return false;
      for (const { to } of rule.status.route?.branches.flatMap(({ legs }) => legs) ?? []) {
        const next = functionAt(fleet, start.metadata.namespace, to);
        if (next && !isServing(next)) reached.add(to.uid);
      }
    }
  }
  return true;
}
