import { groupBy } from "../../../base/group-by.ts";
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
  type Awaited,
  type Branch,
  branchesOf,
  type FlowRule,
  type FlowRuleStatus,
  type Route,
} from "../../../resources/flow-rule.ts";
import { formatTime } from "../../../resources/resource.ts";
import { lackOfRoom } from "../../state/fabric-room.ts";
import type { Fleet } from "../../state/fleet.ts";
import { isPortInUse } from "../../state/sibling-rules.ts";
import { AWAITING_AGENT, agentsOf } from "../../state/silence.ts";
import { isReachable } from "../../state/topology.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { awaitedAfter, awaitedByTraffic, targetsAlong } from "./awaited.ts";
import { endOfLife, expire, keepFinalCounters } from "./expiry.ts";
import { isOccupied } from "./port-bindings.ts";
import { AWAITING_OUTPUT, FABRIC_FULL, RULE_REFUSED } from "./serving.ts";
import { standbyPaths } from "./standby-paths.ts";
import { type Wanted, wantedRoute } from "./wanted-route.ts";

const INSTALLING = fails(PROGRESSING, "the switches are taking it");

/**
 * A rule goes from the route that it has to the one that it should have by these stages, make before break:
 *
 *     aside -> lay -> flip -> confirm -> drain
 *
 * No stage is stored. Each run derives it from `route`, `spareLegs`, the Ready condition and what the switches have
 * acknowledged. So a restart resumes a change, and a wanted route that changes midway starts again at `lay`.
 *
 * No stage waits for an agent that is out of touch. What its switch has missed stays in `awaited`, and the paths that
 * it may still send on stay among the spares.
 *
 * The paths of standbys go through no stages, since no packet is on them. A promotion finds them laid, and just flips.
 */
type Stage =
  /** A new rule beside live traffic takes no packets until it can work. */
  | { readonly kind: "aside" }
  /** The new paths are stored as spares, until every target along them has acknowledged them. */
  | { readonly kind: "lay"; readonly unlaid: readonly Branch[]; readonly along: string[]; readonly isAside: boolean }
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
    if (phase === "Expired") return keepFinalCounters(stored, fleet, switches);
    if (expiresAt && fleet.hasReached(Date.parse(expiresAt))) return expire(stored, fleet);
    const rule = withoutTheDeparted(stored, fleet);
    const { route } = rule.status;
    const isAside = !route && isPortInUse(fleet, rule);
    const wanted = wantedRoute(fleet, rule, isAside || pathsOf(route?.branches).length > 0);
    const stage = stageOf(rule, wanted, isAside, fleet, switches);
    const planned = step(stage, rule, wanted, fleet, switches);
    // Paths are laid only if the flip to them has room too, or the rule would go back and forth between the two stages.
    const ahead = stage.kind === "lay" ? [planned, step({ kind: "flip" }, rule, wanted, fleet, switches)] : [planned];
    const { change, verdict } =
      forLackOfRoom(fleet, stored, ahead, rule, isAside ? undefined : wanted.route) ??
      afterRefusal(stage, planned, rule, wanted.route, switches);
    const stepped = withStandbyPaths(fleet, stored, withStatus(rule, change));
    const awaited = awaitedAfter(fleet, stored.status, stepped.status, stepped.status.route ? wanted.missing : []);
    const targets = stage.kind === "lay" ? stage.along : classifiersOf(wanted.route);
    const said =
      verdict === INSTALLING && targets.length > 0 ? fails(PROGRESSING, `waiting for ${agentsOf(targets)}`) : verdict;
    fleet.put(withCondition(withStatus(stepped, { awaited }), "Ready", said, fleet.now));
  },
};

/** A rule `isAside` while it has no route yet and other rules carry the traffic of its port. */
function stageOf(rule: FlowRule, wanted: Wanted, isAside: boolean, fleet: Fleet, switches: Switches): Stage {
  const { route, spareLegs = [], standbyLegs = [] } = rule.status;
  const haveApplied = (targets: string[]): boolean =>
    [...new Set(targets)].every(
      (target) => switches.hasApplied(target, rule.metadata.resourceVersion) || !isReachable(fleet, target),
    );

  if (isAside && wanted.kind !== "working") return { kind: "aside" };
  if (!same(wanted.route, route)) {
    const fresh = without(wanted.route.branches, route?.branches ?? []);
    const unlaid = without(fresh, spareLegs).filter((branch) => targetsAlong([branch]).length > 0);
    const along = targetsAlong(without(fresh, standbyLegs));
    const isLaid = without(unlaid, standbyLegs).length === 0 && haveApplied(along);
    return isLaid ? { kind: "flip" } : { kind: "lay", unlaid, along, isAside };
  }
  // Writing the Ready condition gives the rule a newer version than the switches have, so it also records their answer.
  const reason = conditionOf(rule, "Ready")?.reason;
  const wasConfirmed =
    reason === AWAITING_AGENT ||
    (wanted.kind === "awaiting-output" ? reason === AWAITING_OUTPUT : isCurrentlyTrue(rule, "Ready"));
  return { kind: wasConfirmed || haveApplied(classifiersOf(wanted.route)) ? "drain" : "confirm" };
}

function step(stage: Stage, rule: FlowRule, wanted: Wanted, fleet: Fleet, switches: Switches): Step {
  const { route, spareLegs = [], spareUntil, expiresAt } = rule.status;
  const lifespan = wanted.kind === "working" ? { expiresAt: expiresAt ?? endOfLife(rule, fleet.now) } : {};
  const phase = wanted.kind === "blocked" ? "Pending" : rule.status.phase;
  const unconfirmed = wanted.kind === "working" || wanted.kind === "awaiting-output" ? INSTALLING : wanted.verdict;

  switch (stage.kind) {
    case "aside":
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
      const drained = spareUntil ? drainSpares(rule.status, rule.status.awaited, fleet, switches) : {};
      return { change: { ...lifespan, ...drained, phase }, verdict: unconfirmed };
    }
    case "drain": {
      const { status, metadata } = rule;
      const awaited = status.awaited?.filter(({ target }) => !switches.hasApplied(target, metadata.resourceVersion));
      const missed = awaitedByTraffic(fleet, status, [...(awaited ?? []), ...wanted.missing]);
      const drained = drainSpares(status, missed, fleet, switches);
      const isActive = wanted.kind === "working" && missed.length === 0;
      const change = { ...lifespan, ...drained, awaited, phase: isActive ? "Active" : phase } as const;
      if (missed.length === 0 || unconfirmed !== INSTALLING) return { change, verdict: wanted.verdict };
      return { change, verdict: fails(AWAITING_AGENT, `waiting for ${agentsOf(missed.map(({ target }) => target))}`) };
    }
  }
}

/** The paths of standbys get only the room that the rule's own have left. */
function withStandbyPaths(fleet: Fleet, stored: FlowRule, rule: FlowRule): FlowRule {
  const standbyLegs = standbyPaths(fleet, rule);
  const next = withStatus(rule, { standbyLegs });
  return standbyLegs && lackOfRoom(fleet, stored, next) ? withStatus(rule, { standbyLegs: [] }) : next;
}

/** In place of steps that a fabric has no room for, the rule at most drops at its new sources. */
function forLackOfRoom(
  fleet: Fleet,
  stored: FlowRule,
  steps: readonly Step[],
  rule: FlowRule,
  toGuard: Route | undefined,
): Step | undefined {
  const lackFor = (change: Step["change"]): string | undefined =>
    lackOfRoom(fleet, stored, withStatus(rule, { ...change, standbyLegs: undefined }));
  const shortage = steps.map(({ change }) => lackFor(change)).find(Boolean);
  if (shortage === undefined) return undefined;
  const guarded = toGuard ? { route: guarding(rule.status.route, toGuard) } : {};
  return { change: lackFor(guarded) === undefined ? guarded : {}, verdict: fails(FABRIC_FULL, shortage) };
}

/** A rule is not Ready while a switch refuses one of its entries, and does not flip to a path that lacks one. */
function afterRefusal(stage: Stage, planned: Step, rule: FlowRule, wanted: Route, switches: Switches): Step {
  const asked = [
    ...pathsOf(wanted.branches).flatMap(({ path, crossings }) => crossings.map(({ to }) => [to, path] as const)),
    ...[...new Set(classifiersOf(wanted))].map((target) => [target, rule.metadata.uid] as const),
  ];
  for (const [target, uidOrPath] of asked) {
    const reason = switches.refusal?.(target, uidOrPath);
    if (reason === undefined) continue;
    const verdict = fails(RULE_REFUSED, `${target} refused one of its entries (${reason}); remove some rules there`);
    return { change: stage.kind === "flip" && typeof uidOrPath === "number" ? {} : planned.change, verdict };
  }
  return planned;
}

/** The spares of a source whose branch is `awaited` stay, since its switch may still send on them. */
function drainSpares(
  status: FlowRuleStatus,
  awaited: readonly Awaited[] = [],
  fleet: Fleet,
  { drainMs }: Switches,
): Partial<FlowRuleStatus> {
  const { spareLegs = [], spareUntil = formatTime(fleet.now + drainMs) } = status;
  const sources = new Set(awaited.map(({ source }) => source));
  const inUse = spareLegs.filter(({ from }) => sources.has(from.uid));
  if (inUse.length < spareLegs.length && !fleet.hasReached(Date.parse(spareUntil))) return { spareUntil };
  return { spareLegs: inUse.length > 0 ? inUse : undefined, spareUntil: undefined };
}

/** The current route, dropping at the sources that are new, so that their packets cannot slip into a lower rule. */
function guarding(current: Route | undefined, wanted: Route): Route {
  const { branches, ...classifier } = current ?? { ...wanted, branches: [] };
  const known = groupBy(branches, ({ from }) => from.uid);
  const added = wanted.branches.filter(({ from }) => !known.get(from.uid)?.some((branch) => same(branch.from, from)));
  return { ...classifier, branches: [...branches, ...added.map(({ from }) => ({ from, legs: [] }))] };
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

const classifiersOf = ({ branches }: Route): string[] => branches.map(({ from }) => from.target);

const pathsOf = (branches: readonly Branch[] = []): Branch["legs"] => branches.flatMap(({ legs }) => legs);

/** The paths of `branches` that `others` do not have. */
function without(branches: readonly Branch[], others: readonly Branch[]): Branch[] {
  const bySource = groupBy(others, ({ from }) => from.uid);
  return branches
    .map(({ from, legs }) => {
      const twins = bySource.get(from.uid)?.filter((other) => same(other.from, from));
      const known = groupBy(pathsOf(twins), ({ to }) => to.uid);
      return { from, legs: legs.filter((path) => !known.get(path.to.uid)?.some((each) => same(each, path))) };
    })
    .filter(({ legs }) => legs.length > 0);
}
