// The greedy baseline: Gong, Wen, Zhu and Lee's embedding by global resource capacity (GRC).
import { at } from "../../controller/scheduler/solver/indexed.ts";
import type { Method } from "./play.ts";
import type { Edge, Graph } from "./workload.ts";

const DAMPING = 0.85;
const TOLERANCE = 1e-5;

/**
 * Ranks the functions and the targets alike, and gives each function in turn the best target that has room. Then each
 * edge takes the path of fewest links among those with room for it. Nothing is undone.
 */
export const grc: Method = ({ request, left }) => {
  const unused = byRank(left);
  const targets: number[] = [];
  for (const node of byRank(request)) {
    const index = unused.findIndex((target) => at(left.cpu, target) >= at(request.cpu, node));
    if (index < 0) return undefined;
    targets[node] = at(unused.splice(index, 1), 0);
  }
  const links = left.edges.map((link) => ({ ...link }));
  const paths: number[][] = [];
  for (const { a, b, mbps } of request.edges) {
    const path = shortestPath(links, at(targets, a), at(targets, b), mbps);
    if (!path) return undefined;
    for (const link of path) at(links, link).mbps -= mbps;
    paths.push(path);
  }
  return new Map([[request, { targets, paths }]]);
};

/** The vertices, best first, by a PageRank that starts in proportion to CPU and walks in proportion to bandwidth. */
function byRank({ cpu, edges }: Graph): number[] {
  const totalCpu = cpu.reduce((sum, amount) => sum + amount, 0) || 1;
  const shares = cpu.map((amount) => amount / totalCpu);
  const arcs = edges.flatMap(({ a, b, mbps }) =>
    mbps > 0
      ? [
          { a, b, mbps },
          { a: b, b: a, mbps },
        ]
      : [],
  );
  const outMbps = cpu.map(() => 0);
  for (const { a, mbps } of arcs) outMbps[a] = at(outMbps, a) + mbps;

  let ranks = shares;
  for (let change = Infinity; change >= TOLERANCE; ) {
    const next = shares.map((share) => (1 - DAMPING) * share);
    for (const { a, b, mbps } of arcs) next[b] = at(next, b) + (DAMPING * at(ranks, a) * mbps) / at(outMbps, a);
    change = Math.hypot(...next.map((rank, vertex) => rank - at(ranks, vertex)));
    ranks = next;
  }
  return [...cpu.keys()].sort((a, b) => at(ranks, b) - at(ranks, a));
}

/** Breadth-first search over the links that have `mbps` left. */
function shortestPath(links: readonly Edge[], from: number, to: number, mbps: number): number[] | undefined {
  const paths = new Map<number, number[]>([[from, []]]);
  for (const [here, path] of paths) {
    if (here === to) return path;
    links.forEach(({ a, b, mbps: left }, link) => {
      const next = a + b - here;
      if ((a === here || b === here) && left >= mbps && !paths.has(next)) paths.set(next, [...path, link]);
    });
  }
  return undefined;
}
