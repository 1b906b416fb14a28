import { fails, MET } from "../../../resources/conditions.ts";
import { type GraphPath, NO_PATH, ROUTED } from "../../../resources/service-graph.ts";
import { costOf, liveLinksByName } from "../../routing/bookings.ts";
import { routePairs } from "../../routing/router.ts";
import { lasting, type Pair, pairsOf } from "../../state/graph-members.ts";
import { askSolver } from "./ask-solver.ts";
import { type CycleState, graphOf, isOutdated, report } from "./cycle-state.ts";

/** The solver takes about a tenth of a second for these. With every end fixed, that is nearly always enough. */
export const ROUTING_STEPS = 16_000_000;

interface Routing {
  readonly pairs: readonly Pair[];
  readonly paths: readonly GraphPath[];
  readonly optimal: boolean;
}

/**
 * Books the paths between a graph's placed members, and moves no member. A pair for which no path keeps the
 * limits books nothing, and steering sends its traffic by the cheapest path. Returns whether every pair has its path.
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

  // In a rollout the old replicas have their share too, unless the links cannot carry both.
  const staying = lasting(membership, placed);
  const both = staying.length < placed.length ? await choosePaths(cycle, pairsOf(membership, placed)) : undefined;
  let pairs = pairsOf(membership, staying);
  let found = both && "paths" in both ? both : await choosePaths(cycle, pairs);
  const problem = "paths" in found ? undefined : found.reason;
  while (!("paths" in found)) {
    const { pair } = found;
    pairs = pair ? pairs.filter((each) => each !== pair) : pairs.slice(0, pairs.length >> 1);
    found = await choosePaths(cycle, pairs);
  }
  if (isOutdated(cycle)) return true;

  const cost = costOf(fleet, membership.uid, found.pairs, found.paths);
  // A link has changed meanwhile, which gives the graph another turn.
  if (cost === undefined) return false;
  const verdict = problem
    ? fails(NO_PATH, problem)
    : membership.missing
      ? fails("NoEndpoint", membership.missing)
      : MET;
  const optimal = verdict === MET && (found.optimal || cost === 0);
  report(cycle, ROUTED, verdict, {
    paths: found.paths,
    cost,
    optimal,
    ...(!problem && { hasUnbookedPromotion: undefined }),
  });
  return problem === undefined;
}

/** Keeps the graph's paths unless they fail or others cost less. The solver is asked only if the router's will not do. */
async function choosePaths(
  cycle: CycleState,
  pairs: readonly Pair[],
): Promise<Routing | { reason: string; pair?: Pair }> {
  const { fleet, targetCache, membership, signal } = cycle;
  if (pairs.length === 0 || isOutdated(cycle)) return { pairs: [], paths: [], optimal: true };
  const { paths = [], cost, optimal = false } = graphOf(cycle)?.status ?? {};
  const current = costOf(fleet, membership.uid, pairs, paths);
  if (current !== undefined && current === cost && optimal) return { pairs, paths, optimal };

  const routed = cycle.watch(() => routePairs(fleet, pairs, paths));
  const question = { uid: membership.uid, unplaced: [], pairs, maxSteps: ROUTING_STEPS, signal };
  const answer =
    routed && costOf(fleet, membership.uid, pairs, routed.paths) !== undefined
      ? { kind: "solved" as const, ...routed }
      : await askSolver(fleet, { ...question, targets: targetCache.snapshot().targets });
  const offered = answer.kind === "solved" ? costOf(fleet, membership.uid, pairs, answer.paths) : undefined;
  if (current !== undefined && current <= (offered ?? current)) return { pairs, paths, optimal: false };
  if (answer.kind === "unsolved") return answer;
  return { pairs, paths: answer.paths, optimal: answer.optimal && membership.members.length === 0 };
}
