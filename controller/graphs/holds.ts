import { priorityOf } from "../resources/service-graph.ts";
import { hostWith } from "../scheduler/host.ts";
import { askSolver } from "./ask-solver.ts";
import { type Errand, graphOf, isOutdated } from "./errand.ts";
import { lasting, type Member, pairsOf } from "./layout.ts";
import { moverFor } from "./movers.ts";

const HOLD_STEPS = 16_000_000;

/**
 * The targets to keep for a waiting graph, so that NFs of lower priority do not take each slot as it comes free:
 * those of one placement that there would be without such NFs. A graph that would not fit even then holds nothing.
 */
export async function targetsToHold(errand: Errand, waiting: readonly Member[]): Promise<string[] | undefined> {
  const { fleet, pool, layout, signal } = errand;
  const graph = graphOf(errand);
  if (!graph || isOutdated(errand)) return undefined;
  const priority = priorityOf(graph);
  const scene = pool.scene();
  if (!scene.hosts.some(({ residents }) => residents.some((each) => each.priority < priority))) return undefined;

  const hosts = scene.hosts.map((host) =>
    hostWith(
      host,
      host.residents.filter((each) => each.priority >= priority),
    ),
  );
  const freeSlots = new Map(scene.hosts.map(({ name, free }) => [name, free.get("slots") ?? 0]));
  const settled = layout.members.filter(({ target }) => target !== undefined);
  const pairs = pairsOf(layout, lasting(layout, [...settled, ...waiting]));
  // Cost does not count, and the room that is free already does: wherever a slot comes free, the hold follows it.
  const movers = waiting.map((member) => {
    const mover = moverFor(errand, member, { ...scene, hosts }, pairs);
    const candidates = mover.candidates.map(({ host }) => ({ host, score: freeSlots.get(host.name) ?? 0 }));
    return { ...mover, candidates, group: "" };
  });
  const weightless = pairs.map((pair) => ({ ...pair, weight: 0 }));
  const answer = await askSolver(fleet, {
    uid: layout.uid,
    hosts,
    movers,
    pairs: weightless,
    maxSteps: HOLD_STEPS,
    signal,
  });
  return answer.kind === "solved" ? [...new Set(answer.targets)].sort() : undefined;
}
