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
  withoutCondition,
} from "../../../resources/conditions.ts";
import { type FlowRule, type FlowRuleStatus, outputOf } from "../../../resources/flow-rule.ts";
import { instanceIdOf, isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { functionAt, namesFor } from "../../state/functions.ts";
import { ownerOfPort } from "../../state/indexes.ts";
import { AWAITING_AGENT, agentsOf } from "../../state/silence.ts";
import { isStandby } from "../../state/standbys.ts";
import type { Reconciler, Switches } from "../reconciler.ts";

/** The reason of a rule that keeps its old route, confirmed by the switches, until its new output serves. */
export const AWAITING_OUTPUT = "AwaitingOutput";

/** The reasons of a rule that lacks some of its entries: a fabric has no room for them, or a switch has refused one. */
export const FABRIC_FULL = "FabricFull";
export const RULE_REFUSED = "RuleRefused";

const INSTALLING = fails(PROGRESSING, "the rules that leave it are being installed");

const rulesLeaving = defineIndex("FlowRule", ({ status }) => status.route?.branches.map(({ from }) => from.uid) ?? []);

/** FlowRules that lack entries, by NAMESPACE/NAME of the owner of their `ingressPort`. */
const incompleteRules = defineIndex("FlowRule", (rule) =>
  lacksEntries(rule) ? [ownerOfPort(rule, rule.spec.ingressPort)] : [],
);

export function lacksEntries(rule: FlowRule): boolean {
  const reason = conditionOf(rule, "Ready")?.reason;
  return reason === FABRIC_FULL || reason === RULE_REFUSED;
}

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
  reconcile(nf, fleet, switches) {
    if (!isRunning(nf) || isStandby(nf)) {
      fleet.put(withoutCondition(nf, "Serving"));
    } else if (!isTrue(nf, "Serving")) {
      fleet.put(withCondition(nf, "Serving", canPassOn(fleet, nf, switches), fleet.now));
    }
  },
};

/** Follows the rules from an NF, through others that are new too, as far as an Endpoint or an NF that serves. */
function canPassOn(fleet: Fleet, start: NetworkFunction, switches: Switches): Verdict {
  const { name, namespace } = start.metadata;
  const reached = new Map([[instanceIdOf(start), start]]);
  for (const [uid, nf] of reached) {
    const incomplete = namesFor(fleet, nf)
      .flatMap((each) => fleet.lookup(incompleteRules, each))
      .find((rule) => !isInstalledFor(rule, nf, switches));
    if (incomplete) {
      const { reason = FABRIC_FULL, message } = conditionOf(incomplete, "Ready") ?? {};
      return fails(reason, `FlowRule ${incomplete.metadata.name}: ${message}`);
    }
    for (const rule of fleet.lookup(rulesLeaving, uid)) {
      if (conditionOf(rule, "Ready")?.reason === PROGRESSING) return INSTALLING;
      const { awaited, destinations } = summaryOf(rule.status);
      const silent = awaited.get(uid)?.map(({ target }) => target);
      if (silent) return fails(AWAITING_AGENT, `the rules that leave ${name} are waiting for ${agentsOf(silent)}`);
      for (const to of destinations) {
        const next = functionAt(fleet, namespace, to);
        if (next && !isServing(next)) reached.set(to.uid, next);
      }
    }
  }
  return MET;
}

/** Whether a rule that lacks some entries has those that it needs to take this replica's packets. */
function isInstalledFor({ metadata, spec, status }: FlowRule, nf: NetworkFunction, switches: Switches): boolean {
  const branch = status.route?.branches.find(({ from }) => from.uid === instanceIdOf(nf));
  if (!branch || switches.refusal?.(branch.from.target, metadata.uid) !== undefined) return false;
  return branch.legs.length > 0 || outputOf(spec.actions) === undefined;
}

/** What every new replica asks of a rule that leaves it, worked out once for all of them. */
const summaryOf = cached(({ route, awaited = [] }: FlowRuleStatus) => ({
  awaited: groupBy(awaited, ({ source }) => source),
  destinations: [...new Map(route?.branches.flatMap(({ legs }) => legs.map(({ to }) => [to.uid, to]))).values()],
}));
