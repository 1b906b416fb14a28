import { priorityOf } from "../../../resources/service-graph.ts";
import { lasting, type Member, pairsOf } from "../../state/graph-members.ts";
import { targetWith } from "../target-info.ts";
import { askSolver } from "./ask-solver.ts";
import { withCandidates } from "./candidates.ts";
import { type CycleState, graphOf, isOutdated } from "./cycle-state.ts";

const HOLD_STEPS = 16_000_000;

/**
 * The targets to keep for a waiting graph, so that NFs of lower priority do not take each slot as it comes free:
 * those of one placement that there would be without such NFs. A graph that would not fit even then holds nothing.
 */
export async function targetsToHold(cycle: CycleState, waiting: readonly Member[]): Promise<string[] | undefined> {
  const { fleet, targetCache, membership, signal } = cycle;
  const graph = graphOf(cycle);
  if (!graph || isOutdated(cycle)) return undefined;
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
    maxSteps: HOLD_STEPS,
    signal,
  });
  return answer.kind === "solved" ? [...new Set(answer.targets)].sort() : undefined;
}
