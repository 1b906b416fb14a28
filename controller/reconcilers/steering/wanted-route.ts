import { crc32 } from "node:zlib";
import { groupBy } from "../../../base/group-by.ts";
import { same } from "../../../base/same.ts";
import { LAST_PATH_ID, testsResolution } from "../../../p4/fabric/constants.ts";
import { conditionOf, fails, MET, PROGRESSING, type Verdict } from "../../../resources/conditions.ts";
import { matchOf } from "../../../resources/flow-match.ts";
import {
  type AttachmentPoint,
  type Awaited,
  type Branch,
  type FlowRule,
  type Hop,
  laidBranchesOf,
  outputOf,
  type Path,
  type Route,
} from "../../../resources/flow-rule.ts";
import { bookingOf } from "../../routing/bookings.ts";
import { findPath, isUp } from "../../routing/router.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { functionAt } from "../../state/functions.ts";
import { AWAITING_AGENT, agentsOf, isSilent, isStranded, silentBetween } from "../../state/silence.ts";
import { seesResolution } from "../../state/topology.ts";
import { type PortBinding, type ResolvedPort, resolvePort } from "./port-bindings.ts";
import { AWAITING_OUTPUT } from "./serving.ts";

const pathUsers = defineIndex("FlowRule", ({ status }) =>
  laidBranchesOf(status).flatMap(({ legs }) => legs.flatMap(({ path }) => (path === 0 ? [] : [String(path)]))),
);

/** The route that a rule should have now, and how far that route carries out the rule. */
export interface Wanted {
  /**
   * - `working`: it carries out the rule.
   * - `awaiting-output`: it keeps the old destinations, until the new one serves and can be reached.
   * - `starting`: it drops packets, until an NF at one of its ports runs.
   * - `blocked`: it cannot carry out the rule until something is mended.
   */
  readonly kind: "working" | "awaiting-output" | "starting" | "blocked";
  readonly route: Route;
  /** The rule's Ready condition once the switches have the route. */
  readonly verdict: Verdict;
  /** The silent targets for want of which a branch lacks a working path that it needs. */
  readonly missing: readonly Awaited[];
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
  const old = [...new Map(status.route?.branches.flatMap(({ legs }) => legs.map(({ to }) => [to.uid, to]))).values()];
  // Traffic stays where it goes now until its new destination can pass it on.
  const awaiting = (what: string, toNew: readonly Awaited[] = []): Wanted => {
    const { branches, missing: toOld } = branchOut(fleet, rule, sources, old, status.route?.owners);
    const missing = [...toOld, ...toNew];
    const route = { ...(status.route ?? classifier), branches };
    return { kind: "awaiting-output", route, missing, verdict: fails(AWAITING_OUTPUT, `waiting for ${what}`) };
  };
  if (carriesTraffic && destination?.isStarting && !destination.bindings.some(({ isServing }) => isServing)) {
    return awaiting(`${output} to start${silenceAround(fleet, rule, destination)}`);
  }

  const chosen = choose(fleet, destination?.bindings ?? []);
  const owners = ownersAmong(chosen);
  const { branches, cutOff, missing, unreached } = branchOut(fleet, rule, sources, pointsOf(chosen), owners);
  if (carriesTraffic && [...unreached].some((uid) => !old.some((to) => to.uid === uid))) {
    return awaiting(`${agentsOf(missing.map(({ target }) => target))} to take the new path to ${output}`, missing);
  }
  const inactive = [source, destination].filter((port) => port?.problem !== undefined);
  const blocker = inactive.find((port) => !port?.isStarting) ?? inactive[0];
  const route = { ...classifier, branches, owners };
  const blocked = (reason: string, why: string): Wanted => {
    return { kind: "blocked", route, missing, verdict: fails(reason, why) };
  };
  if (blocker?.problem && blocker.isStarting) {
    return { kind: "starting", route, missing, verdict: fails(PROGRESSING, blocker.problem) };
  }
  if (blocker?.problem) return blocked("PortInactive", blocker.problem);
  const unwired = wiringProblem(rule, source, chosen);
  if (unwired) return blocked("NotWired", unwired);
  // A graph does without such a rule: its port's first link then takes those packets.
  const needsResolution =
    !metadata.ownerReferences && Object.keys(classifier.match).some((field) => testsResolution({ field }));
  const outdated = needsResolution && sources.find(({ target }) => !seesResolution(fleet, target));
  if (outdated)
    return blocked(
      "OldFabric",
      `${outdated.target} cannot match on the addresses inside ARP or neighbour discovery until its agent is upgraded and has pushed its pipeline`,
    );
  if (cutOff) return blocked("NoPath", `no working Links lead from ${cutOff.target} to ${output}`);
  return { kind: "working", route, missing, verdict: MET };
}

/** Ends a message about a port that is starting, if one of its replicas is waiting for an agent that is out of touch. */
function silenceAround(fleet: Fleet, { metadata }: FlowRule, { bindings }: ResolvedPort): string {
  for (const point of pointsOf(bindings)) {
    if (isSilent(fleet, point.target)) return `: ${point.name} is waiting for ${agentsOf([point.target])}`;
    const nf = functionAt(fleet, metadata.namespace, point);
    const serving = nf && conditionOf(nf, "Serving");
    if (serving?.reason === AWAITING_AGENT) return `: ${serving.message}`;
  }
  return "";
}

const pointsOf = (bindings: readonly PortBinding[]): AttachmentPoint[] => bindings.flatMap(({ point }) => point ?? []);

/** A route to one replica names no owner, so it stays as it is however that replica's buckets change. */
function ownersAmong(bindings: readonly PortBinding[]): Route["owners"] {
  const owners = bindings.flatMap(({ point, buckets }) => (point && buckets ? [[point.uid, buckets]] : []));
  return bindings.length > 1 && owners.length > 0 ? Object.fromEntries(owners) : undefined;
}

/**
 * The replicas that serve, or failing those, any that run and are to stay. A stranded one would pass packets on by
 * rules that are out of date, so it is used only if flows rely on its state, or there is no other.
 */
function choose(fleet: Fleet, bindings: readonly PortBinding[]): readonly PortBinding[] {
  const active = bindings.filter(({ isActive }) => isActive);
  const serving = active.filter(({ isServing }) => isServing);
  const sound = serving.filter(({ point, buckets }) => !point || buckets || !isStranded(fleet, point));
  return [sound, serving].find(({ length }) => length > 0) ?? active.filter(({ isRetiring }) => !isRetiring);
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

interface Branching {
  readonly branches: Branch[];
  /** A source from which no working Links lead to a destination that it needs. */
  readonly cutOff: AttachmentPoint | undefined;
  readonly missing: Awaited[];
  /** The uids of the destinations to which the `missing` paths would lead. */
  readonly unreached: ReadonlySet<string>;
}

/** A branch needs a path to each owner of buckets, or if there are none, to any one destination. */
function branchOut(
  fleet: Fleet,
  rule: FlowRule,
  sources: readonly AttachmentPoint[],
  destinations: readonly AttachmentPoint[],
  owners: Route["owners"],
): Branching {
  const stored = laidBranchesOf(rule.status);
  const taken = new Set(stored.flatMap(({ legs }) => legs.map(({ path }) => path)));
  const bySource = groupBy(stored, ({ from }) => from.uid);
  const inRoute = new Set(rule.status.route?.branches);
  const [missing, unreached] = [[] as Awaited[], new Set<string>()];
  let cutOff: AttachmentPoint | undefined;

  const branches = sources.map((from) => {
    const own = bySource.get(from.uid)?.filter((branch) => same(branch.from, from)) ?? [];
    const byDestination = (some: readonly Branch[]): ((to: AttachmentPoint) => Path[]) => {
      const paths = groupBy(
        some.flatMap(({ legs }) => legs),
        ({ to }) => to.uid,
      );
      return (to) => paths.get(to.uid)?.filter((path) => same(path.to, to)) ?? [];
    };
    const [known, used] = [byDestination(own), byDestination(own.filter((branch) => inRoute.has(branch)))];
    const ways = destinations.map((to) => ({ to, ...wayTo(fleet, rule, from, to, known(to), used(to)[0]) }));
    const hasAny = ways.some(({ hops, silent }) => hops && !silent);

    const legs = ways.flatMap(({ to, hops, silent }): Path[] => {
      const pathOver = (crossings: readonly Hop[]): Path =>
        known(to).find((each) => same(each.crossings, crossings)) ?? {
          to,
          path: newPathId(fleet, rule, crossings, taken),
          crossings,
        };
      if (hops && !silent) return [pathOver(hops)];
      const isOwner = owners?.[to.uid] !== undefined;
      if (hasAny && !isOwner) return [];
      // A path that is thought to be down is worth keeping: it may be back at any moment. And an owner's flows must not
      // go to a replica that lacks their state, so they take even a path at which a silent switch will drop them.
      const [kept] = silent ? used(to) : known(to);
      if (silent) {
        missing.push({ source: from.uid, target: silent });
        unreached.add(to.uid);
      } else if (kept || !hasAny) {
        cutOff = from;
      }
      return kept ? [kept] : hops && hasAny ? [pathOver(hops)] : [];
    });
    return { from, legs };
  });
  return { branches, cutOff, missing, unreached };
}

/**
 * The hops from a source to a destination. If there are none but through a target that cannot be told of them, that one
 * is `silent`. The path `inUse` needs no telling, so it is preferred to such hops for as long as its Links work.
 */
function wayTo(
  fleet: Fleet,
  rule: FlowRule,
  from: AttachmentPoint,
  to: AttachmentPoint,
  known: readonly Path[],
  inUse: Path | undefined,
): { hops?: readonly Hop[] | undefined; silent?: string | undefined } {
  const booking = bookingOf(fleet, rule, from.name, to.name);
  const silentOn = (hops: readonly Hop[] | undefined): string | undefined =>
    same(hops, inUse?.crossings) ? undefined : hops?.find((hop) => isSilent(fleet, hop.to))?.to;
  const best = findPath(fleet, from.target, to.target, { ...booking, laid: known.map(({ crossings }) => crossings) });
  if (best && !silentOn(best)) return { hops: best };
  if (inUse && isUp(fleet, from.target, inUse.crossings)) return { hops: inUse.crossings };
  const hops = findPath(fleet, from.target, to.target, { ...booking, booked: undefined, laid: [] });
  return { hops, silent: hops ? silentOn(hops) : silentBetween(fleet, from.target, to.target) };
}

/** Path ids are spread by a hash, so that one is seldom used again while packets of its last path may be about. */
export function newPathId(fleet: Fleet, rule: FlowRule, hops: readonly Hop[], taken: Set<number>): number {
  if (hops.length === 0) return 0;
  const isUsed = (id: number): boolean =>
    taken.has(id) || fleet.tracker.track(undefined, () => fleet.lookup(pathUsers, String(id)).length > 0);
  let id = (crc32(`${rule.metadata.name} ${fleet.revision} ${taken.size}`) % LAST_PATH_ID) + 1;
  while (isUsed(id)) id = (id % LAST_PATH_ID) + 1;
  taken.add(id);
  return id;
}
