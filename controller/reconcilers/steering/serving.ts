import { cached } from "../../../base/cached.ts";
import { groupBy } from "../../../base/group-by.ts";
import {
  conditionOf,
  fails,
  isTrue,
  MET,
  PROGRESSING,
  type Verdict,
  withCondition,
} from "../../../resources/conditions.ts";
import type { FlowRuleStatus } from "../../../resources/flow-rule.ts";
import { instanceIdOf, isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { functionAt } from "../../state/functions.ts";
import { AWAITING_AGENT, agentsOf } from "../../state/silence.ts";
import type { Reconciler } from "../reconciler.ts";

/** The reason of a rule that keeps its old route, confirmed by the switches, until its new output serves. */
export const AWAITING_OUTPUT = "AwaitingOutput";

const INSTALLING = fails(PROGRESSING, "the rules that leave it are being installed");

const rulesLeaving = defineIndex("FlowRule", ({ status }) => status.route?.branches.map(({ from }) => from.uid) ?? []);

/** Whether packets that are sent to an NF will also find their way out of it. */
export function isServing(nf: NetworkFunction): boolean {
  return isRunning(nf) && isTrue(nf, "Serving");
}

/** Whether an NF is not serving yet, and nothing is in its way but agents that have yet to answer. */
export function isStarting(nf: NetworkFunction): boolean {
  const isStuck = nf.status.conditions.some(
    ({ status, reason }) => status === "False" && reason !== PROGRESSING && reason !== AWAITING_AGENT,
  );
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
      fleet.put(withCondition(nf, "Serving", canPassOn(fleet, nf), fleet.now));
    }
  },
};

/** Follows the rules from an NF, through others that are new too, as far as an Endpoint or an NF that serves. */
function canPassOn(fleet: Fleet, start: NetworkFunction): Verdict {
  const { name, namespace } = start.metadata;
  const reached = new Set([instanceIdOf(start)]);
  for (const uid of reached) {
    for (const rule of fleet.lookup(rulesLeaving, uid)) {
      if (conditionOf(rule, "Ready")?.reason === PROGRESSING) return INSTALLING;
      const { awaited, destinations } = summaryOf(rule.status);
      const silent = awaited.get(uid)?.map(({ target }) => target);
      if (silent) return fails(AWAITING_AGENT, `the rules that leave ${name} are waiting for ${agentsOf(silent)}`);
      for (const to of destinations) {
        const next = functionAt(fleet, namespace, to);
        if (next && !isServing(next)) reached.add(to.uid);
      }
    }
  }
  return MET;
}

/** What every new replica asks of a rule that leaves it, worked out once for all of them. */
const summaryOf = cached(({ route, awaited = [] }: FlowRuleStatus) => ({
  awaited: groupBy(awaited, ({ source }) => source),
  destinations: [...new Map(route?.branches.flatMap(({ legs }) => legs.map(({ to }) => [to.uid, to]))).values()],
}));
