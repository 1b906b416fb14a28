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
import {
  type Branch,
  branchesOf,
  type FlowRule,
  type FlowRuleStatus,
  type Route,
} from "../../../resources/flow-rule.ts";
import { parseDuration } from "../../../resources/quantity.ts";
import { formatTime } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { isPortInUse } from "../../state/sibling-rules.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { isOccupied } from "./port-bindings.ts";
import { AWAITING_OUTPUT } from "./serving.ts";
import { type Wanted, wantedRoute } from "./wanted-route.ts";

const INSTALLING = fails(PROGRESSING, "the switches are taking it");

/**
 * A rule goes from the route that it has to the one that it should have by these stages, make before break:
 *
 *     standby -> lay -> flip -> confirm -> drain
 *
 * No stage is stored. Each run derives it from `route`, `spareLegs`, the Ready condition and what the switches have
 * acknowledged. So a restart resumes a change, and a wanted route that changes midway starts again at `lay`.
 */
type Stage =
  /** A new rule beside live traffic takes no packets until it can work. */
  | { readonly kind: "standby" }
  /** The new paths are stored as spares, until every target along them has acknowledged them. */
  | { readonly kind: "lay"; readonly unlaid: readonly Branch[]; readonly isAside: boolean }
  /** The wanted route replaces the stored one, whose paths become spares. */
  | { readonly kind: "flip" }
  /** The targets that classify the rule's packets have yet to acknowledge the flip. */
  | { readonly kind: "confirm" }
  /** The spares go once their last packets have arrived. A rule at rest stays in this stage. */
  | { readonly kind: "drain" };

/** What a stage writes: a change of status, and the Ready condition. */
interface Step {
  readonly change: Partial<FlowRuleStatus>;
  readonly verdict: Verdict;
}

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
    const { route } = rule.status;
    const isAside = !route && isPortInUse(fleet, rule);
    const wanted = wantedRoute(fleet, rule, isAside || pathsOf(route?.branches).length > 0);
    const { change, verdict } = step(stageOf(rule, wanted, isAside, switches), rule, wanted, fleet, switches);
    fleet.put(withCondition(withStatus(rule, change), "Ready", verdict, fleet.now));
  },
};

/** A rule `isAside` while it has no route yet and other rules carry the traffic of its port. */
function stageOf(rule: FlowRule, wanted: Wanted, isAside: boolean, switches: Switches): Stage {
  const { route, spareLegs = [] } = rule.status;
  const haveApplied = (targets: string[]): boolean =>
    targets.every((target) => switches.hasApplied(target, rule.metadata.resourceVersion));

  if (isAside && wanted.kind !== "working") return { kind: "standby" };
  if (!same(wanted.route, route)) {
    const fresh = without(wanted.route.branches, route?.branches ?? []);
    const unlaid = without(fresh, spareLegs).filter((branch) => targetsAlong([branch]).length > 0);
    return unlaid.length === 0 && haveApplied(targetsAlong(fresh))
      ? { kind: "flip" }
      : { kind: "lay", unlaid, isAside };
  }
  // Writing the Ready condition gives the rule a newer version than the switches have, so it also records their answer.
  const wasConfirmed =
    wanted.kind === "awaiting-output"
      ? conditionOf(rule, "Ready")?.reason === AWAITING_OUTPUT
      : isCurrentlyTrue(rule, "Ready");
  const classifiers = wanted.route.branches.map(({ from }) => from.target);
  return { kind: wasConfirmed || haveApplied(classifiers) ? "drain" : "confirm" };
}

function step(stage: Stage, rule: FlowRule, wanted: Wanted, fleet: Fleet, switches: Switches): Step {
  const { route, spareLegs = [], spareUntil, expiresAt } = rule.status;
  const lifespan = wanted.kind === "working" ? { expiresAt: expiresAt ?? endOfLife(rule, fleet.now) } : {};
  const phase = wanted.kind === "blocked" ? "Pending" : rule.status.phase;
  const unconfirmed = wanted.kind === "working" || wanted.kind === "awaiting-output" ? INSTALLING : wanted.verdict;

  switch (stage.kind) {
    case "standby":
      return { change: { spareLegs: undefined }, verdict: wanted.verdict };
    case "lay": {
      const guarded = stage.isAside ? undefined : guarding(route, wanted.route);
      const spares = [...spareLegs, ...stage.unlaid];
      return { change: { route: guarded, spareLegs: spares, spareUntil: undefined }, verdict: unconfirmed };
    }
    case "flip": {
      const old = without(branchesOf(rule.status), wanted.route.branches);
      const change = { ...lifespan, route: wanted.route, spareLegs: old, spareUntil: undefined };
      return { change, verdict: unconfirmed };
    }
    case "confirm": {
      // A drain that has begun goes on, although a later write has made the rule unconfirmed again.
      const drained = spareUntil ? drainSpares(rule, fleet, switches) : {};
      return { change: { ...lifespan, ...drained, phase }, verdict: unconfirmed };
    }
    case "drain": {
      const drained = drainSpares(rule, fleet, switches);
      const change = { ...lifespan, ...drained, phase: wanted.kind === "working" ? "Active" : phase } as const;
      return { change, verdict: wanted.verdict };
    }
  }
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

/** Drops at once the paths from or to an NF or Endpoint that has gone, because another may take its slot or port. */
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

const pathsOf = (branches: readonly Branch[] = []): Branch["legs"] => branches.flatMap(({ legs }) => legs);

const targetsAlong = (branches: readonly Branch[]): string[] =>
  pathsOf(branches).flatMap(({ crossings }) => crossings.map(({ to }) => to));

/** The paths of `branches` that `others` do not have. */
function without(branches: readonly Branch[], others: readonly Branch[]): Branch[] {
  return branches
    .map(({ from, legs }) => {
      const known = pathsOf(others.filter((other) => same(other.from, from)));
      return { from, legs: legs.filter((path) => !known.some((each) => same(each, path))) };
    })
    .filter(({ legs }) => legs.length > 0);
}
