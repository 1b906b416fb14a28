import { fails, HOLDS, SCHEDULED } from "../../../resources/conditions.ts";
import { liveLinksByName } from "../../routing/bookings.ts";
import { recordEvent } from "../../state/events.ts";
import { type Member, membershipOf } from "../../state/graph-members.ts";
import { bind, leavePending, UNSCHEDULABLE } from "../bind.ts";
import { nfInfoFor } from "./candidates.ts";
import { type CycleState, graphOf, isOutdated, report } from "./cycle-state.ts";
import { targetsToHold } from "./holds.ts";
import { type Found, search } from "./search.ts";

/**
 * Places the replicas of a graph that have no target. A new graph is placed whole or not at all. One that runs
 * takes what it can: the functions that it lacks together, and spare replicas one by one. Returns whether all is placed.
 */
export async function placeGraph(cycle: CycleState): Promise<boolean> {
  const { fleet, membership } = cycle;
  const waiting = membership.members.filter(({ target }) => target === undefined);
  if (waiting.length === 0) {
    report(cycle, SCHEDULED, HOLDS, { held: undefined });
    return true;
  }
  cycle.watch(() => liveLinksByName(fleet));

  const isNew = waiting.length === membership.members.length;
  const running = new Set(membership.members.flatMap((member) => (member.target === undefined ? [] : member.function)));
  const newest = [...new Map(waiting.map((member) => [member.function, member])).values()];
  const essential = isNew ? waiting : newest.filter((member) => !running.has(member.function));
  const spares = isNew ? [] : newest.filter((member) => running.has(member.function)).map((member) => [member]);
  const fallbacks = [essential, ...spares].filter(({ length }) => length > 0 && length < waiting.length);

  let reason = isNew ? membership.missing : undefined;
  for (const newcomers of reason ? [] : [waiting, ...fallbacks]) {
    const startedMs = performance.now();
    let isPlaced = false;
    const refusal = await search(cycle, newcomers, (found) => {
      commit(cycle, newcomers, found, performance.now() - startedMs);
      isPlaced = true;
    });
    if (refusal !== undefined) {
      reason ??= refusal;
      continue;
    }
    // The rest must not lose their turn to jobs of lower priority.
    const next = isPlaced && newcomers !== waiting && membershipOf(fleet, cycle.namespace, cycle.name);
    return next ? placeGraph({ ...cycle, membership: next }) : true;
  }

  const held = essential.length > 0 && !membership.missing ? await targetsToHold(cycle, essential) : undefined;
  if (reason === undefined || isOutdated(cycle)) return true;
  for (const member of waiting) leavePending(fleet, nfInfoFor(cycle, member).resource, reason);
  report(cycle, SCHEDULED, fails(UNSCHEDULABLE, reason), { held });
  return false;
}

function commit(cycle: CycleState, newcomers: readonly Member[], found: Found, solveMs: number): void {
  const { fleet, targetCache } = cycle;
  const { targets, paths, cost, optimal } = found;
  fleet.transact(() => {
    for (const [at, member] of newcomers.entries()) {
      const target = targetCache.snapshot().targets.find(({ name }) => name === targets[at]);
      if (target) bind(fleet, nfInfoFor(cycle, member), target);
    }
    report(cycle, SCHEDULED, HOLDS, { paths, cost, optimal, solveMs: Number(solveMs.toFixed(2)), held: undefined });
    const graph = graphOf(cycle);
    if (graph)
      recordEvent(fleet, graph, "Normal", SCHEDULED, `placed on ${[...new Set(targets)].join(", ")} at cost ${cost}`);
  });
}
