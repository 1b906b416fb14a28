import { crc32 } from "node:zlib";
import { same } from "../../../base/same.ts";
import { LAST_PATH_ID } from "../../../p4/fabric/constants.ts";
import { fails, MET, PROGRESSING, type Verdict } from "../../../resources/conditions.ts";
import { matchOf } from "../../../resources/flow-match.ts";
import {
  type AttachmentPoint,
  type Branch,
  branchesOf,
  type FlowRule,
  type Hop,
  outputOf,
  type Path,
  type Route,
} from "../../../resources/flow-rule.ts";
import { bookingOf } from "../../routing/bookings.ts";
import { findPath } from "../../routing/router.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { type PortBinding, type ResolvedPort, resolvePort } from "./port-bindings.ts";
import { AWAITING_OUTPUT } from "./serving.ts";

const pathUsers = defineIndex("FlowRule", ({ status }) =>
  branchesOf(status).flatMap(({ legs }) => legs.flatMap(({ path }) => (path === 0 ? [] : [String(path)]))),
);

/** The route that a rule should have now, and how far that route carries out the rule. */
export interface Wanted {
  /**
   * - `working`: it carries out the rule.
   * - `awaiting-output`: it keeps the old destinations, until the new one serves.
   * - `starting`: it drops packets, until an NF at one of its ports runs.
   * - `blocked`: it cannot carry out the rule until something is mended.
   */
  readonly kind: "working" | "awaiting-output" | "starting" | "blocked";
  readonly route: Route;
  /** The rule's Ready condition once the switches have the route. */
  readonly verdict: Verdict;
}

/**
 * `rule.status` must name nothing that is gone. A rule `mayDisrupt` when packets flow that it could
 * turn to a destination that is not ready for them.
 */
export function wantedRoute(fleet: Fleet, rule: FlowRule, mayDisrupt: boolean): Wanted {
  const { spec, metadata, status } = rule;
  const output = outputOf(spec.actions);
  const source = resolvePort(fleet, metadata.namespace ?? "", spec.ingressPort);
  const destination = output === undefined ? undefined : resolvePort(fleet, metadata.namespace ?? "", output);
  const sources = pointsOf(source.bindings);
  const classifier = { priority: spec.priority, match: matchOf(spec) };

  // An NF does not serve until its rules are in, so two new NFs that send to each other must not wait for each other.
  const carriesTraffic = mayDisrupt && source.bindings.some(({ isServing, isRetiring }) => isServing || isRetiring);
  if (carriesTraffic && destination?.isStarting && !destination.bindings.some(({ isServing }) => isServing)) {
    // Traffic stays where it goes now until its new destination can pass it on.
    const old = [...new Map(status.route?.branches.flatMap(({ legs }) => legs.map(({ to }) => [to.uid, to]))).values()];
    const route = {
      ...(status.route ?? classifier),
      branches: branchOut(fleet, rule, sources, old, status.route?.owners).branches,
    };
    return { kind: "awaiting-output", route, verdict: fails(AWAITING_OUTPUT, `waiting for ${output} to start`) };
  }

  const chosen = choose(destination?.bindings ?? []);
  const owners = ownersAmong(chosen);
  const { branches, cutOff } = branchOut(fleet, rule, sources, pointsOf(chosen), owners);
  const inactive = [source, destination].filter((port) => port?.problem !== undefined);
  const blocker = inactive.find((port) => !port?.isStarting) ?? inactive[0];
  const route = { ...classifier, branches, owners };
  const blocked = (reason: string, why: string): Wanted => ({ kind: "blocked", route, verdict: fails(reason, why) });
  if (blocker?.problem && blocker.isStarting) {
    return { kind: "starting", route, verdict: fails(PROGRESSING, blocker.problem) };
  }
  if (blocker?.problem) return blocked("PortInactive", blocker.problem);
  const unwired = wiringProblem(rule, source, chosen);
  if (unwired) return blocked("NotWired", unwired);
  if (cutOff) return blocked("NoPath", `no working Links lead from ${cutOff.target} to ${output}`);
  return { kind: "working", route, verdict: MET };
}

const pointsOf = (bindings: readonly PortBinding[]): AttachmentPoint[] => bindings.flatMap(({ point }) => point ?? []);

/** A route to one replica names no owner, so it stays as it is however that replica's buckets change. */
function ownersAmong(bindings: readonly PortBinding[]): Route["owners"] {
  const owners = bindings.flatMap(({ point, buckets }) => (point && buckets ? [[point.uid, buckets]] : []));
  return bindings.length > 1 && owners.length > 0 ? Object.fromEntries(owners) : undefined;
}

/** The replicas that serve, or failing those, any that run and are to stay. */
function choose(bindings: readonly PortBinding[]): readonly PortBinding[] {
  const active = bindings.filter(({ isActive }) => isActive);
  const serving = active.filter(({ isServing }) => isServing);
  return serving.length > 0 ? serving : active.filter(({ isRetiring }) => !isRetiring);
}

/** No fabric runs on a Dedicated target, so a rule there can only describe a link. */
function wiringProblem(
  { spec }: FlowRule,
  source: ResolvedPort,
  destinations: readonly PortBinding[],
): string | undefined {
  const sources = source.bindings.filter(({ isActive }) => isActive);
  const bare = [...sources, ...destinations].find(({ point }) => !point)?.bare;
  if (!bare) return undefined;
  const isLinked = (from: PortBinding): boolean =>
    destinations.some((to) => from.bare?.peer === to.bare?.port || from.bare?.port === to.bare?.peer);
  if (!sources.every((from) => from.bare && isLinked(from))) {
    return `${bare.port} is on a Dedicated target, and no Link joins it to a Shared target or to this rule's other port; declare one`;
  }
  if (Object.keys(matchOf(spec)).length === 0) return undefined;
  return `${bare.port} is on a Dedicated target with no Shared neighbour to look at headers; remove the match`;
}

function branchOut(
  fleet: Fleet,
  rule: FlowRule,
  sources: readonly AttachmentPoint[],
  destinations: readonly AttachmentPoint[],
  owners: Route["owners"],
): { branches: Branch[]; cutOff: AttachmentPoint | undefined } {
  const stored = branchesOf(rule.status);
  const taken = new Set(stored.flatMap(({ legs }) => legs.map(({ path }) => path)));
  let cutOff: AttachmentPoint | undefined;

  const branches = sources.map((from) => {
    const known = stored.filter((branch) => same(branch.from, from)).flatMap(({ legs }) => legs);
    const currentPath = (to: AttachmentPoint): Path | undefined => known.find((path) => same(path.to, to));
    const legs = destinations.flatMap((to): Path[] => {
      const laid = known.flatMap((path) => (same(path.to, to) ? [path.crossings] : []));
      const booking = bookingOf(fleet, rule, from.name, to.name);
      const hops = findPath(fleet, from.target, to.target, { ...booking, laid });
      if (!hops) {
        // An owner's flows must not go to a replica that lacks their state, so its path stays though it is down.
        const kept = owners?.[to.uid] === undefined ? undefined : currentPath(to);
        if (kept) cutOff = from;
        return kept ? [kept] : [];
      }
      const path = known.find((each) => same(each.to, to) && same(each.crossings, hops));
      return [path ?? { to, path: newPathId(fleet, rule, hops, taken), crossings: hops }];
    });
    if (legs.length > 0 || destinations.length === 0) return { from, legs };
    // With no alternative, a path that is thought to be down is worth keeping: it may be back at any moment.
    cutOff = from;
    return { from, legs: destinations.flatMap((to) => currentPath(to) ?? []) };
  });
  return { branches, cutOff };
}

/** Path ids are spread by a hash, so that one is seldom used again while packets of its last path may be about. */
function newPathId(fleet: Fleet, rule: FlowRule, hops: readonly Hop[], taken: Set<number>): number {
  if (hops.length === 0) return 0;
  const isUsed = (id: number): boolean =>
    taken.has(id) || fleet.tracker.track(undefined, () => fleet.lookup(pathUsers, String(id)).length > 0);
  let id = (crc32(`${rule.metadata.name} ${fleet.revision} ${taken.size}`) % LAST_PATH_ID) + 1;
  while (isUsed(id)) id = (id % LAST_PATH_ID) + 1;
  taken.add(id);
  return id;
}
