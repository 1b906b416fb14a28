import { fails, HOLDS } from "../resources/conditions.ts";
import { bind, leavePending, SCHEDULED, UNSCHEDULABLE } from "../scheduler/bind.ts";
import { recordEvent } from "../state/events.ts";
import { cablesByName } from "./bookings.ts";
import { type Errand, graphOf, isOutdated, report } from "./errand.ts";
import { targetsToHold } from "./holds.ts";
import { layoutOf, type Member } from "./layout.ts";
import { claimFor } from "./movers.ts";
import { type Found, search } from "./search.ts";

/**
 * Places the replicas of a graph that have no target. A new graph is placed whole or not at all. One that runs
 * takes what it can: the functions that it lacks together, and spare replicas one by one. Returns whether all is placed.
 */
export async function placeGraph(errand: Errand): Promise<boolean> {
  const { fleet, layout } = errand;
  const waiting = layout.members.filter(({ target }) => target === undefined);
  if (waiting.length === 0) {
    report(errand, SCHEDULED, HOLDS, { held: undefined });
    return true;
  }
  errand.watch(() => cablesByName(fleet));

  const isNew = waiting.length === layout.members.length;
  const running = new Set(layout.members.flatMap((member) => (member.target === undefined ? [] : member.function)));
  const newest = [...new Map(waiting.map((member) => [member.function, member])).values()];
  const essential = isNew ? waiting : newest.filter((member) => !running.has(member.function));
  const spares = isNew ? [] : newest.filter((member) => running.has(member.function)).map((member) => [member]);
  const fallbacks = [essential, ...spares].filter(({ length }) => length > 0 && length < waiting.length);

  let reason = isNew ? layout.missing : undefined;
  for (const newcomers of reason ? [] : [waiting, ...fallbacks]) {
    const startedMs = performance.now();
    let isPlaced = false;
    const refusal = await search(errand, newcomers, (found) => {
      commit(errand, newcomers, found, performance.now() - startedMs);
      isPlaced = true;
    });
    if (refusal !== undefined) {
      reason ??= refusal;
      continue;
    }
    // The rest must not lose their turn to jobs of lower priority.
    const next = isPlaced && newcomers !== waiting && layoutOf(fleet, errand.namespace, errand.name);
    return next ? placeGraph({ ...errand, layout: next }) : true;
  }

  const held = essential.length > 0 && !layout.missing ? await targetsToHold(errand, essential) : undefined;
  if (reason === undefined || isOutdated(errand)) return true;
  for (const member of waiting) leavePending(fleet, claimFor(errand, member).resource, reason);
  report(errand, SCHEDULED, fails(UNSCHEDULABLE, reason), { held });
  return false;
}

function commit(errand: Errand, newcomers: readonly Member[], found: Found, solveMs: number): void {
  const { fleet, pool } = errand;
  const { targets, paths, cost, optimal } = found;
  fleet.transact(() => {
    for (const [at, member] of newcomers.entries()) {
      const host = pool.scene().hosts.find(({ name }) => name === targets[at]);
      if (host) bind(fleet, claimFor(errand, member), host);
    }
    report(errand, SCHEDULED, HOLDS, { paths, cost, optimal, solveMs: Number(solveMs.toFixed(2)), held: undefined });
    const graph = graphOf(errand);
    if (graph)
      recordEvent(fleet, graph, "Normal", SCHEDULED, `placed on ${[...new Set(targets)].join(", ")} at cost ${cost}`);
  });
}
