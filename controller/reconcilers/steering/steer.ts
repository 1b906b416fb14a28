import { same } from "../../../base/same.ts";
import {
  conditionOf,
  fails,
  isCurrentlyTrue,
  PROGRESSING,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import type { Branch, FlowRule, FlowRuleStatus, Route } from "../../../resources/flow-rule.ts";
import { parseDuration } from "../../../resources/quantity.ts";
import { formatTime } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { siblingsOf } from "../../state/siblings.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { isOccupied } from "./port-bindings.ts";
import { AWAITING_OUTPUT } from "./serving.ts";
import { wantedRoute } from "./wanted-route.ts";

const INSTALLING = fails(PROGRESSING, "the switches are taking it");

/**
 * Takes a rule from the route that it has to the one that it should have, make before break: new legs are
 * laid as spares, the classifier flips once every target on them has them, and the old legs go when drained.
 */
export const steer: Reconciler<"FlowRule"> = {
  kind: "FlowRule",
  reconcile(stored, fleet, switches) {
    const { phase, expiresAt } = stored.status;
    if (phase === "Expired") return;
    if (expiresAt && fleet.hasReached(Date.parse(expiresAt))) {
      expire(stored, fleet);
      return;
    }
    const rule = withoutTheDeparted(stored, fleet);
    const { change, verdict } = nextStep(rule, fleet, switches);
    fleet.put(withCondition(withStatus(rule, change), "Ready", verdict, fleet.now));
  },
};

interface Step {
  readonly change: Partial<FlowRuleStatus>;
  readonly verdict: Verdict;
}

function nextStep(rule: FlowRule, fleet: Fleet, switches: Switches): Step {
  const { route, spareLegs = [] } = rule.status;
  const allHold = (targets: string[]): boolean =>
    targets.every((target) => switches.holds(target, rule.metadata.resourceVersion));

  // A rule drops its packets while a port is missing. Only a new one beside live traffic keeps out of the way.
  const isAside = !route && siblingsOf(fleet, rule).some(({ status }) => status.phase === "Active");
  const wanted = wantedRoute(fleet, rule, isAside || legsOf(route?.branches).length > 0);
  const isWorking = wanted.verdict.status === "True";
  if (isAside && !isWorking) return { change: { spareLegs: undefined }, verdict: wanted.verdict };
  const lifespan = isWorking ? { expiresAt: rule.status.expiresAt ?? endOfLife(rule, fleet.now) } : {};
  const isAwaiting = wanted.verdict.reason === AWAITING_OUTPUT;
  const meanwhile = isWorking || isAwaiting ? INSTALLING : wanted.verdict;

  if (!same(wanted.route, route)) {
    const fresh = without(wanted.route.branches, route?.branches ?? []);
    const unlaid = without(fresh, spareLegs).filter((branch) => targetsAlong([branch]).length > 0);
    if (unlaid.length > 0 || !allHold(targetsAlong(fresh))) {
      const guarded = isAside ? undefined : guarding(route, wanted.route);
      return {
        change: { route: guarded, spareLegs: [...spareLegs, ...unlaid], spareUntil: undefined },
        verdict: meanwhile,
      };
    }
    const old = without([...(route?.branches ?? []), ...spareLegs], wanted.route.branches);
    return { change: { ...lifespan, route: wanted.route, spareLegs: old, spareUntil: undefined }, verdict: meanwhile };
  }

  const classifiers = wanted.route.branches.map(({ from }) => from.target);
  const wasHeld = isAwaiting ? conditionOf(rule, "Ready")?.reason === AWAITING_OUTPUT : isCurrentlyTrue(rule, "Ready");
  const isHeld = wasHeld || allHold(classifiers);
  const isStuck = !isWorking && !isAwaiting && wanted.verdict.reason !== PROGRESSING;
  const phase = isStuck ? "Pending" : isWorking && isHeld ? "Active" : rule.status.phase;
  const cleared = isHeld || rule.status.spareUntil ? drainSpares(rule, fleet, switches) : {};
  return { change: { ...lifespan, ...cleared, phase }, verdict: isHeld ? wanted.verdict : meanwhile };
}

function drainSpares({ status }: FlowRule, fleet: Fleet, { drainMs }: Switches): Partial<FlowRuleStatus> {
  const spareUntil = status.spareUntil ?? formatTime(fleet.now + drainMs);
  const isDrained = !status.spareLegs?.length || fleet.hasReached(Date.parse(spareUntil));
  return isDrained ? { spareLegs: undefined, spareUntil: undefined } : { spareUntil };
}

/** The current route, dropping at the sources that are new, so that their packets cannot slip into a lower rule. */
function guarding(current: Route | undefined, wanted: Route): Route {
  const { branches, ...classifier } = current ?? { ...wanted, branches: [] };
  const added = wanted.branches.filter(({ from }) => !branches.some((branch) => same(branch.from, from)));
  return { ...classifier, branches: [...branches, ...added.map(({ from }) => ({ from, legs: [] }))] };
}

function endOfLife({ spec }: FlowRule, nowMs: number): string | undefined {
  const ms = parseDuration(spec.hardTimeout ?? 0, "s");
  return ms === 0 ? undefined : formatTime(nowMs + ms);
}

function expire(rule: FlowRule, fleet: Fleet): void {
  const { expiresAt, conditions } = rule.status;
  const message = `its hardTimeout ran out at ${expiresAt}; apply it again to renew it`;
  const expired: FlowRule = { ...rule, status: { phase: "Expired", expiresAt, conditions } };
  fleet.put(withCondition(expired, "Ready", fails("Expired", message), fleet.now));
  recordEvent(fleet, rule, "Normal", "Expired", message);
}

/** Legs from or to something that has gone cannot wait their turn: its slot may be another NF's next. */
function withoutTheDeparted(rule: FlowRule, fleet: Fleet): FlowRule {
  const { namespace } = rule.metadata;
  const prune = (branches: readonly Branch[]): Branch[] =>
    branches
      .filter(({ from }) => isOccupied(fleet, namespace, from, "source"))
      .map(({ from, legs }) => ({
        from,
        legs: legs.filter(({ to }) => isOccupied(fleet, namespace, to, "destination")),
      }));
  const { route, spareLegs } = rule.status;
  const pruned = withStatus(rule, {
    route: route && { ...route, branches: prune(route.branches) },
    spareLegs: spareLegs && prune(spareLegs).filter(({ legs }) => legs.length > 0),
  });
  return same(pruned.status.route, route) ? pruned : withCondition(pruned, "Ready", INSTALLING, fleet.now);
}

const legsOf = (branches: readonly Branch[] = []): Branch["legs"] => branches.flatMap(({ legs }) => legs);

const targetsAlong = (branches: readonly Branch[]): string[] =>
  legsOf(branches).flatMap(({ crossings }) => crossings.map(({ to }) => to));

/** The legs of `branches` that `others` do not have. */
function without(branches: readonly Branch[], others: readonly Branch[]): Branch[] {
  return branches
    .map(({ from, legs }) => {
      const known = legsOf(others.filter((other) => same(other.from, from)));
      return { from, legs: legs.filter((leg) => !known.some((each) => same(each, leg))) };
    })
    .filter(({ legs }) => legs.length > 0);
}
