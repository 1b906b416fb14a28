import { at } from "../../../controller/scheduler/solver/indexed.ts";
import type { Problem } from "../../../controller/scheduler/solver/problem.ts";
import { costOf, type Hop, hasBandwidth, hasRoom, isQuickEnough, isSpread } from "./audit.ts";

/** The least cost over every placement and every choice of simple paths, or `Infinity` when none is feasible. */
export function bruteForce(problem: Problem): number {
  const { targets, nodes, demands } = problem;
  const between = targets.map((_, from) => targets.map((_, to) => simplePaths(problem, [from], to)));
  let least = Infinity;

  function route(placed: number[], paths: Hop[][], cost: number): void {
    if (cost >= least || !hasBandwidth(problem, paths)) return;
    const demand = demands[paths.length];
    if (!demand) {
      least = cost;
      return;
    }
    for (const path of at(at(between, at(placed, demand.from)), at(placed, demand.to))) {
      if (isQuickEnough(problem, demand, path)) route(placed, [...paths, path], cost + costOf(problem, demand, path));
    }
  }

  function place(placed: number[]): void {
    if (!hasRoom(problem, placed)) return;
    const node = nodes[placed.length];
    if (node) for (const { target } of node.candidates) place([...placed, target]);
    else if (isSpread(problem, placed)) route(placed, [], 0);
  }

  place([]);
  return least;
}

function simplePaths(problem: Problem, visited: number[], goal: number): Hop[][] {
  const here = at(visited, visited.length - 1);
  if (here === goal) return [[]];
  if (visited.length > 1 && !at(problem.targets, here).transit) return [];
  return problem.links.flatMap(({ a, b }, link) => {
    const next = here === a ? b : a;
    if ((here !== a && here !== b) || visited.includes(next)) return [];
    const hop: Hop = [link, here === a ? 0 : 1];
    return simplePaths(problem, [...visited, next], goal).map((rest) => [hop, ...rest]);
  });
}
