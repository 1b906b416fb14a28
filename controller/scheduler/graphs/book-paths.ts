import { fails, HOLDS } from "../../../resources/conditions.ts";
import type { GraphPath } from "../../../resources/service-graph.ts";
import { ROUTED } from "../../../resources/service-graph.ts";
import { costOf, liveLinksByName } from "../../routing/bookings.ts";
import { lasting, type Pair, pairsOf } from "../../state/graph-members.ts";
import { askSolver } from "./ask-solver.ts";
import { type CycleState, graphOf, isOutdated, report } from "./cycle-state.ts";

/** About a tenth of a second. With every end fixed, that is nearly always enough. */
const ROUTING_STEPS = 16_000_000;

interface Routing {
  readonly pairs: readonly Pair[];
  readonly paths: readonly GraphPath[];
  readonly optimal: boolean;
}

/**
 * Keeps the paths between a graph's placed members right, and moves no member. A pair for which no path keeps the
 * limits books nothing, and steering sends its traffic the cheapest way. Returns whether every pair has its path.
 */
export async function bookPaths(cycle: CycleState): Promise<boolean> {
  const { fleet, membership } = cycle;
  const placed = membership.members.filter(({ target }) => target !== undefined);
  if (placed.length === 0 && membership.members.length > 0) {
    const nothing = { paths: [], cost: undefined, optimal: undefined };
    report(cycle, ROUTED, { status: "Unknown", reason: "Unplaced", message: "no function is placed" }, nothing);
    return true;
  }
  cycle.watch(() => liveLinksByName(fleet));

  // In a rollout the old replicas have their share too, unless the cables cannot carry both.
  const staying = lasting(membership, placed);
  const both = staying.length < placed.length ? await findPaths(cycle, pairsOf(membership, placed)) : undefined;
  let pairs = pairsOf(membership, staying);
  let found = both && "paths" in both ? both : await findPaths(cycle, pairs);
  const problem = "paths" in found ? undefined : found.reason;
  while (!("paths" in found)) {
    const { pair } = found;
    pairs = pair ? pairs.filter((each) => each !== pair) : pairs.slice(0, pairs.length >> 1);
    found = await findPaths(cycle, pairs);
  }
  if (isOutdated(cycle)) return true;

  const cost = costOf(fleet, membership.uid, found.pairs, found.paths);
  // A cable has changed meanwhile, which gives the graph another turn.
  if (cost === undefined) return false;
  const verdict = problem
    ? fails("NoPath", problem)
    : membership.missing
      ? fails("NoEndpoint", membership.missing)
      : HOLDS;
  const optimal = verdict === HOLDS && (found.optimal || cost === 0);
  report(cycle, ROUTED, verdict, { paths: found.paths, cost, optimal });
  return problem === undefined;
}

/** The paths that the graph has, unless they no longer serve or cheaper ones are found. */
async function findPaths(
  cycle: CycleState,
  pairs: readonly Pair[],
): Promise<Routing | { reason: string; pair?: Pair }> {
  const { fleet, targetCache, membership, signal } = cycle;
  if (pairs.length === 0 || isOutdated(cycle)) return { pairs: [], paths: [], optimal: true };
  const { paths = [], cost, optimal = false } = graphOf(cycle)?.status ?? {};
  const current = costOf(fleet, membership.uid, pairs, paths);
  if (current !== undefined && current === cost && optimal) return { pairs, paths, optimal };

  const { targets } = targetCache.snapshot();
  const answer = await askSolver(fleet, {
    uid: membership.uid,
    targets,
    unplaced: [],
    pairs,
    maxSteps: ROUTING_STEPS,
    signal,
  });
  const offered = answer.kind === "solved" ? costOf(fleet, membership.uid, pairs, answer.paths) : undefined;
  if (current !== undefined && current <= (offered ?? current)) return { pairs, paths, optimal: false };
  if (answer.kind === "unsolved") return answer;
  return { pairs, paths: answer.paths, optimal: answer.optimal && membership.members.length === 0 };
}
