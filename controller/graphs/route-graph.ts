import { fails, HOLDS } from "../resources/conditions.ts";
import type { GraphPath } from "../resources/service-graph.ts";
import { askSolver } from "./ask-solver.ts";
import { cablesByName, costOf } from "./bookings.ts";
import { type Errand, graphOf, isOutdated, report } from "./errand.ts";
import { lasting, type Pair, pairsOf } from "./layout.ts";
import { ROUTED } from "./readiness.ts";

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
export async function routeGraph(errand: Errand): Promise<boolean> {
  const { fleet, layout } = errand;
  const placed = layout.members.filter(({ target }) => target !== undefined);
  if (placed.length === 0 && layout.members.length > 0) {
    const nothing = { paths: [], cost: undefined, optimal: undefined };
    report(errand, ROUTED, { status: "Unknown", reason: "Unplaced", message: "no function is placed" }, nothing);
    return true;
  }
  errand.watch(() => cablesByName(fleet));

  // In a rollout the old replicas have their share too, unless the cables cannot carry both.
  const staying = lasting(layout, placed);
  const both = staying.length < placed.length ? await findPaths(errand, pairsOf(layout, placed)) : undefined;
  let pairs = pairsOf(layout, staying);
  let found = both && "paths" in both ? both : await findPaths(errand, pairs);
  const problem = "paths" in found ? undefined : found.reason;
  while (!("paths" in found)) {
    const { pair } = found;
    pairs = pair ? pairs.filter((each) => each !== pair) : pairs.slice(0, pairs.length >> 1);
    found = await findPaths(errand, pairs);
  }
  if (isOutdated(errand)) return true;

  const cost = costOf(fleet, layout.uid, found.pairs, found.paths);
  // A cable has changed meanwhile, which gives the graph another turn.
  if (cost === undefined) return false;
  const verdict = problem ? fails("NoPath", problem) : layout.missing ? fails("NoEndpoint", layout.missing) : HOLDS;
  const optimal = verdict === HOLDS && (found.optimal || cost === 0);
  report(errand, ROUTED, verdict, { paths: found.paths, cost, optimal });
  return problem === undefined;
}

/** The paths that the graph has, unless they no longer serve or cheaper ones are found. */
async function findPaths(errand: Errand, pairs: readonly Pair[]): Promise<Routing | { reason: string; pair?: Pair }> {
  const { fleet, pool, layout, signal } = errand;
  if (pairs.length === 0 || isOutdated(errand)) return { pairs: [], paths: [], optimal: true };
  const { paths = [], cost, optimal = false } = graphOf(errand)?.status ?? {};
  const current = costOf(fleet, layout.uid, pairs, paths);
  if (current !== undefined && current === cost && optimal) return { pairs, paths, optimal };

  const { hosts } = pool.scene();
  const answer = await askSolver(fleet, { uid: layout.uid, hosts, movers: [], pairs, maxSteps: ROUTING_STEPS, signal });
  const offered = answer.kind === "solved" ? costOf(fleet, layout.uid, pairs, answer.paths) : undefined;
  if (current !== undefined && current <= (offered ?? current)) return { pairs, paths, optimal: false };
  if (answer.kind === "unsolved") return answer;
  return { pairs, paths: answer.paths, optimal: answer.optimal && layout.members.length === 0 };
}
