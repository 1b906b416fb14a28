import type { GraphPath } from "../../../resources/service-graph.ts";
import { costOf } from "../../routing/bookings.ts";
import { lasting, type Member, type Pair, pairsOf } from "../../state/graph-members.ts";
import type { TargetInfo } from "../framework.ts";
import { wantsCarrying } from "../nf-state.ts";
import { leaseLimits } from "../occupancy.ts";
import { at } from "../solver/indexed.ts";
import { askSolver, type Solved, type UnplacedReplica, type Unsolved } from "./ask-solver.ts";
import { firstMisfit, nfInfoFor, placeBlindly, summaryFor, whyNoCandidate, withCandidates } from "./candidates.ts";
import { type CycleState, isOutdated } from "./cycle-state.ts";
import { spreadsFor } from "./spreads.ts";

/** How often the solver is asked again after an answer has broken a rule that it does not know of. */
const MAX_TRIES = 24;

/** A placement that has been checked against the fleet as it is at this moment. */
export interface Found {
  /** A target for each newcomer. */
  readonly targets: readonly string[];
  readonly paths: readonly GraphPath[];
  readonly cost: number;
  readonly optimal: boolean;
}

/** What the solver's earlier answers have shown not to work. */
interface Lessons {
  usesDedicated: boolean;
  /** Whether replicas with state may take targets that cannot carry it, though some that can pass their filters. */
  risksState: boolean;
  /** The targets that members must not take, as `MEMBER TARGET`. */
  readonly bans: Set<string>;
  /** How many of the newcomers a target takes. */
  readonly slots: Map<string, number>;
  /** Why the first answer, which was the cheapest, would not do. */
  reason: string | undefined;
}

/**
 * Looks for targets for all of the newcomers, with the graph's placed members fixed, and calls `take` with them in
 * the same tick as their last check. Otherwise it returns why there are none. An outdated cycle gets neither.
 */
export async function search(
  cycle: CycleState,
  newcomers: readonly Member[],
  take: (found: Found) => void,
): Promise<string | undefined> {
  const { fleet, membership } = cycle;
  const settled = membership.members.filter(({ target }) => target !== undefined);
  const pairs = pairsOf(membership, lasting(membership, [...settled, ...newcomers]));
  const lessons: Lessons = {
    usesDedicated: false,
    risksState: false,
    bans: new Set(),
    slots: new Map(),
    reason: undefined,
  };

  for (let tries = 0; tries < MAX_TRIES + newcomers.length; tries++) {
    if (isOutdated(cycle)) return undefined;
    const answer = await propose(cycle, newcomers, pairs, lessons);
    if (isOutdated(cycle)) return undefined;
    if (typeof answer === "string") return lessons.reason ? `${lessons.reason}; and otherwise ${answer}` : answer;
    if (!answer) continue;

    const misfit = firstMisfit(cycle, newcomers, answer.targets);
    if (misfit) {
      const [member, target] = [at(newcomers, misfit.at), at(answer.targets, misfit.at)];
      const fitted = answer.targets.slice(0, misfit.at).filter((each) => each === target).length;
      if (fitted > 0) lessons.slots.set(target, fitted);
      else lessons.bans.add(`${member.uid} ${target}`);
      lessons.reason ??= `function ${member.function} was refused: ${misfit.reason}`;
      continue;
    }
    const cost = costOf(fleet, membership.uid, placedAt(pairs, newcomers, answer.targets), answer.paths);
    if (cost === undefined) continue;
    const isProved = answer.optimal && settled.length === 0 && lessons.reason === undefined;
    take({ targets: answer.targets, paths: answer.paths, cost, optimal: isProved || cost === 0 });
    return undefined;
  }
  return lessons.reason ?? "the Links changed during every search";
}

/** An answer, or why there is none, or undefined when a lesson has been learnt and it is worth asking again. */
async function propose(
  cycle: CycleState,
  newcomers: readonly Member[],
  pairs: readonly Pair[],
  lessons: Lessons,
): Promise<Solved | string | undefined> {
  const { fleet, targetCache, membership, signal } = cycle;
  const { uid } = membership;
  const route = (targets: readonly string[]): Promise<Solved | Unsolved> =>
    askSolver(fleet, {
      uid,
      targets: targetCache.snapshot().targets,
      unplaced: [],
      pairs: placedAt(pairs, newcomers, targets),
      signal,
    });

  if ((membership.spec.placement ?? "NetworkAware") !== "NetworkAware") {
    const targets = placeBlindly(cycle, newcomers);
    if (typeof targets === "string") return targets;
    const routed = await route(targets);
    return routed.kind === "solved" ? { ...routed, targets, optimal: false } : routed.reason;
  }

  const snapshot = cycle.watch(() => targetCache.snapshot());
  const leased = cycle.watch(() => leaseLimits(fleet, snapshot.targets));
  const all = newcomers.map((member) => ({
    ...without(withCandidates(cycle, member, snapshot, pairs), lessons.bans),
    needs: leased.needsOf(nfInfoFor(cycle, member)),
  }));
  const safe = all.map((replica) =>
    lessons.risksState || !wantsCarrying(nfInfoFor(cycle, replica.member))
      ? replica
      : narrowed(replica, ({ carriesRegisters }) => carriesRegisters),
  );
  const unplaced = lessons.usesDedicated
    ? safe
    : safe.map((replica) => narrowed(replica, ({ mode }) => mode !== "Dedicated"));
  const targets = snapshot.targets.map((target) => withSlots(leased.limit(target), lessons.slots.get(target.name)));
  const spreads = cycle.watch(() => spreadsFor(cycle, snapshot, unplaced));
  const answer = await askSolver(fleet, { uid, targets, unplaced, pairs, spreads, signal });
  if (isOutdated(cycle)) return undefined;
  if (answer.kind === "unsolved") {
    if (unplaced.some((replica, index) => replica !== safe[index])) {
      lessons.usesDedicated = true;
      return undefined;
    }
    if (safe.some((replica, index) => replica !== all[index])) {
      lessons.risksState = true;
      lessons.usesDedicated = false;
      return undefined;
    }
    if (!answer.replica) return answer.reason;
    const { member, candidates } = answer.replica;
    if (candidates.length === 0 && !lessons.reason) return whyNoCandidate(cycle, member, targetCache.snapshot());
    return `${answer.reason}: ${summaryFor(cycle, member, targetCache.snapshot())}`;
  }

  // The solver lets a Dedicated target use any of its links. Now that it is chosen, the NF's ports decide.
  const dedicated = new Set(targets.flatMap(({ name, mode }) => (mode === "Dedicated" ? name : [])));
  if (!answer.paths.some(({ targets }) => targets.some((target) => dedicated.has(target)))) return answer;
  const now = new Set(targetCache.snapshot().targets.map(({ name }) => name));
  if (!answer.targets.every((target) => now.has(target))) return undefined;
  const routed = await route(answer.targets);
  if (routed.kind === "solved") {
    const isSame = routed.paths.every(({ cables: links }, index) => `${links}` === `${answer.paths[index]?.cables}`);
    return { ...routed, targets: answer.targets, optimal: answer.optimal && isSame };
  }
  const suspects = newcomers.flatMap((member, index) =>
    dedicated.has(at(answer.targets, index)) ? [{ member, target: answer.targets[index] }] : [],
  );
  const ends = [routed.pair?.from.member?.uid, routed.pair?.to.member?.uid];
  const culprit = suspects.findLast(({ member }) => ends.includes(member.uid)) ?? suspects.at(-1);
  if (!culprit) return routed.reason;
  lessons.bans.add(`${culprit.member.uid} ${culprit.target}`);
  lessons.reason ??= `with function ${culprit.member.function} on ${culprit.target}, ${routed.reason}`;
  return undefined;
}

function without(replica: UnplacedReplica, bans: ReadonlySet<string>): UnplacedReplica {
  return {
    ...replica,
    candidates: replica.candidates.filter(({ target }) => !bans.has(`${replica.member.uid} ${target.name}`)),
  };
}

/** The replica with only the candidates that it prefers. It is the same object if it has no such choice. */
function narrowed(replica: UnplacedReplica, prefers: (target: TargetInfo) => boolean): UnplacedReplica {
  const candidates = replica.candidates.filter(({ target }) => prefers(target));
  return candidates.length === 0 || candidates.length === replica.candidates.length
    ? replica
    : { ...replica, candidates };
}

function withSlots(target: TargetInfo, slots: number | undefined): TargetInfo {
  if (slots === undefined) return target;
  return { ...target, free: new Map(target.free).set("slots", Math.min(slots, target.free.get("slots") ?? slots)) };
}

function placedAt(pairs: readonly Pair[], members: readonly Member[], targets: readonly string[]): Pair[] {
  const chosen = new Map(members.map(({ uid }, index) => [uid, targets[index]]));
  const fix = (end: Pair["from"]): Pair["from"] => ({
    ...end,
    target: chosen.get(end.member?.uid ?? "") ?? end.target,
  });
  return pairs.map((pair) => ({ ...pair, from: fix(pair.from), to: fix(pair.to) }));
}
