import { MET, SCHEDULED, withStatus } from "../../../resources/conditions.ts";
import { priorityOf } from "../../../resources/service-graph.ts";
import { liveLinksByName } from "../../routing/bookings.ts";
import { recordEvent } from "../../state/events.ts";
import { lasting, type Member, type Membership, pairsOf } from "../../state/graph-members.ts";
import { destinationOf, plansUnderWay } from "../../state/move-plans.ts";
import { bind, leavePending, refusalOf } from "../bind.ts";
import { takeStandbysRoom, withoutOwnStandbys } from "../standby-room.ts";
import { targetWith } from "../target-info.ts";
import { askSolver } from "./ask-solver.ts";
import { nfInfoFor, withCandidates } from "./candidates.ts";
import { type CycleState, graphOf, isOutdated, latestMembership, report } from "./cycle-state.ts";
import { type Found, search } from "./search.ts";
import { spreadsFor } from "./spreads.ts";
import { type Failure, whyEachWaits } from "./why-waiting.ts";

const NOT_WAITING = { held: undefined, isPreemptionDenied: undefined };

/**
 * Places the replicas of a graph that have no target. A new graph is placed whole or not at all. One that runs
 * takes what it can: the functions that it lacks together, and spare replicas one by one. Returns whether all is placed.
 * After an edit, the version that runs is mended first, and then the new functions are placed for the new links.
 */
export async function placeGraph(cycle: CycleState): Promise<boolean> {
  const hasNext = cycle.membership.next !== undefined;
  const isPlaced = await placeMembers(cycle, !hasNext);
  const membership = hasNext ? latestMembership({ ...cycle, isNext: true }) : undefined;
  return membership ? (await placeMembers({ ...cycle, membership, isNext: true }, isPlaced)) && isPlaced : isPlaced;
}

/** The graph is reported as Scheduled only if these members are `theLast` that it lacks. */
async function placeMembers(cycle: CycleState, theLast: boolean): Promise<boolean> {
  const { fleet, membership } = cycle;
  const waiting = membership.members.filter(({ target }) => target === undefined);
  if (waiting.length === 0) {
    if (theLast) report(cycle, SCHEDULED, MET, NOT_WAITING);
    return true;
  }
  cycle.watch(() => [liveLinksByName(fleet), plansUnderWay(fleet)]);

  const isNew = !cycle.isNext && waiting.length === membership.members.length && !waiting.some(({ isOld }) => isOld);
  const running = new Set(membership.members.flatMap((member) => (member.target === undefined ? [] : member.function)));
  // A version that has run stands for its function, since the new one may be waiting because it fits nowhere.
  const oldLast = waiting.toSorted((a, b) => Number(a.isOld) - Number(b.isOld));
  const oneOfEach = (keyOf: (member: Member) => string): Member[] => [
    ...new Map(oldLast.map((member) => [keyOf(member), member])).values(),
  ];
  const essential = isNew ? waiting : oneOfEach((each) => each.function).filter((each) => !running.has(each.function));
  const spares = oneOfEach((each) => `${each.function} ${each.isOld}`).filter((each) => running.has(each.function));
  const planned = waiting.filter((member) => destinationOf(fleet, nfInfoFor(cycle, member).resource) !== undefined);
  const fallbacks = [
    essential,
    planned,
    ...tiedTogether(membership, waiting),
    ...spares.map((member) => [member]),
  ].filter(({ length }) => length > 0 && length < waiting.length);

  const failures: Failure[] = [];
  let reason = isNew ? membership.missing : undefined;
  for (const newcomers of reason ? [] : [waiting, ...fallbacks]) {
    const startedMs = performance.now();
    let isPlaced = false;
    const failure = await searchPastStandbys(cycle, newcomers, (found) => {
      commit(cycle, newcomers, found, performance.now() - startedMs, theLast);
      isPlaced = true;
    });
    if (failure !== undefined) {
      reason ??= failure;
      failures.push({ newcomers, reason: failure });
      continue;
    }
    // The rest must not lose their turn to jobs of lower priority.
    const next = isPlaced && newcomers !== waiting && latestMembership(cycle);
    return next ? placeMembers({ ...cycle, membership: next }, theLast) : true;
  }

  const held = essential.length > 0 && !membership.missing ? await targetsToHold(cycle, essential) : undefined;
  if (reason === undefined || isOutdated(cycle)) return true;
  const nfs = waiting.map((member) => nfInfoFor(cycle, member).resource);
  for (const [member, why] of whyEachWaits(cycle, waiting, failures, reason))
    leavePending(fleet, nfInfoFor(cycle, member).resource, why);
  report(cycle, SCHEDULED, refusalOf(fleet, nfs, reason), { held });
  return false;
}

/** The groups of waiting members that links with limits join. Alone, one of them may be too far from the others. */
function tiedTogether(membership: Membership, waiting: readonly Member[]): Member[][] {
  const groups = new Map(waiting.map((member) => [member, [member]]));
  for (const { from, to, mbps, maxLatencyMs } of pairsOf(membership, waiting)) {
    const [first, second] = [from, to].map(({ member }) => member && groups.get(member));
    if (!first || !second || first === second || (mbps === 0 && maxLatencyMs === undefined)) continue;
    first.push(...second);
    for (const member of second) groups.set(member, first);
  }
  return [...new Set(groups.values())].filter(({ length }) => length > 1);
}

/** Like `search`. If the newcomers do not fit, it tries again as if the graph had no standbys, and `commit` makes that so. */
async function searchPastStandbys(
  cycle: CycleState,
  newcomers: readonly Member[],
  take: (found: Found) => void,
): Promise<string | undefined> {
  const failure = await search(cycle, newcomers, take);
  const [member] = newcomers;
  if (failure === undefined || !member || isOutdated(cycle)) return failure;
  const { resource } = nfInfoFor(cycle, member);
  const present = cycle.targetCache.snapshot();
  if (withoutOwnStandbys(present, resource) === present) return failure;
  const targetCache = { snapshot: () => withoutOwnStandbys(cycle.targetCache.snapshot(), resource) };
  return (await search({ ...cycle, targetCache }, newcomers, take)) && failure;
}

function commit(
  cycle: CycleState,
  newcomers: readonly Member[],
  found: Found,
  solveMs: number,
  theLast: boolean,
): void {
  const { fleet, targetCache } = cycle;
  const { targets, paths, cost, optimal } = found;
  fleet.transact(() => {
    for (const [at, member] of newcomers.entries()) {
      const nfInfo = nfInfoFor(cycle, member);
      const target = takeStandbysRoom(targetCache.snapshot(), nfInfo, targets[at] ?? "");
      if (target) bind(fleet, nfInfo, target);
    }
    const graph = graphOf(cycle);
    if (!graph) return;
    // The paths of a version are booked only once it runs.
    const booked = cycle.isNext ? {} : { paths, cost, optimal, solveMs: Number(solveMs.toFixed(2)) };
    if (theLast) report(cycle, SCHEDULED, MET, { ...booked, ...NOT_WAITING });
    else fleet.put(withStatus(graph, booked));
    recordEvent(fleet, graph, "Normal", SCHEDULED, `placed on ${[...new Set(targets)].join(", ")} at cost ${cost}`);
  });
}

const HOLD_STEPS = 16_000_000;

/**
 * The targets to keep for a waiting graph, so that NFs of lower priority do not take each slot as it comes free:
 * those of one placement that there would be without such NFs. A graph that would not fit even then holds nothing.
 */
async function targetsToHold(cycle: CycleState, waiting: readonly Member[]): Promise<string[] | undefined> {
  const { fleet, targetCache, membership, signal } = cycle;
  const graph = graphOf(cycle);
  if (!graph || graph.status.moves || isOutdated(cycle)) return undefined;
  const priority = priorityOf(graph);
  const snapshot = targetCache.snapshot();
  if (!snapshot.targets.some(({ residents }) => residents.some((each) => each.priority < priority))) return undefined;

  const targets = snapshot.targets.map((target) =>
    targetWith(
      target,
      target.residents.filter((each) => each.priority >= priority),
    ),
  );
  const freeSlots = new Map(snapshot.targets.map(({ name, free }) => [name, free.get("slots") ?? 0]));
  const settled = membership.members.filter(({ target }) => target !== undefined);
  const pairs = pairsOf(membership, lasting(membership, [...settled, ...waiting]));
  // Cost does not count, and the room that is free already does: wherever a slot comes free, the hold follows it.
  const unplaced = waiting.map((member) => {
    const replica = withCandidates(cycle, member, { ...snapshot, targets }, pairs);
    const candidates = replica.candidates.map(({ target }) => ({ target, score: freeSlots.get(target.name) ?? 0 }));
    return { ...replica, candidates, group: "" };
  });
  const weightless = pairs.map((pair) => ({ ...pair, weight: 0 }));
  const answer = await askSolver(fleet, {
    uid: membership.uid,
    targets,
    unplaced,
    pairs: weightless,
    spreads: spreadsFor(cycle, { ...snapshot, targets }, unplaced),
    maxSteps: HOLD_STEPS,
    signal,
  });
  return answer.kind === "solved" ? [...new Set(answer.targets)].sort() : undefined;
}
