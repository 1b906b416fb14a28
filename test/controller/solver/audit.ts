import { at } from "../../../controller/scheduler/solver/indexed.ts";
import type { Demand, Placement, Problem } from "../../../controller/scheduler/solver/problem.ts";

const ROUNDING = 1e-6;

/** A link on a path, and the direction in which it is crossed: 0 from `a` to `b`, 1 back. */
export type Hop = readonly [link: number, direction: 0 | 1];

/** Whether every target has room for the nodes put on it. */
export function hasRoom({ targets, nodes }: Problem, placed: readonly number[]): boolean {
  return targets.every(({ free }, target) =>
    free.every((amount, resource) => {
      const asked = nodes.map(({ requests }, node) => (placed[node] === target ? (requests[resource] ?? 0) : 0));
      return asked.reduce((sum, request) => sum + request, 0) <= Math.max(amount, 0) + ROUNDING;
    }),
  );
}

/** Whether each member of a spread is in a domain that holds at most one more than the emptiest. */
export function isSpread({ spreads = [] }: Problem, placed: readonly number[]): boolean {
  return spreads.every(({ nodes, domains }) => {
    const taken = nodes.map((node) => domains.findIndex(({ targets }) => targets.includes(at(placed, node))));
    const counts = domains.map((domain, index) => domain.placed + taken.filter((each) => each === index).length);
    return taken.every((index) => index >= 0 && at(counts, index) <= Math.min(...counts) + 1);
  });
}

/** Whether every link has the bandwidth for the given paths, which belong to the first demands. */
export function hasBandwidth({ links, demands }: Problem, paths: readonly (readonly Hop[])[]): boolean {
  const booked = new Map<number, number>();
  return paths.every((path, index) => {
    const { bandwidthMbps, oneWay } = at(demands, index);
    return path.every(([link, direction]) =>
      (oneWay ? [direction] : [0, 1]).every((side) => {
        const total = (booked.get(2 * link + side) ?? 0) + bandwidthMbps;
        booked.set(2 * link + side, total);
        return total <= at(at(links, link).freeMbps, side) + ROUNDING;
      }),
    );
  });
}

export const isQuickEnough = ({ links }: Problem, { maxLatency = Infinity }: Demand, path: readonly Hop[]): boolean =>
  path.reduce((sum, [link]) => sum + at(links, link).latency, 0) <= maxLatency + ROUNDING;

export const costOf = ({ links }: Problem, { weight }: Demand, path: readonly Hop[]): number =>
  path.reduce((sum, [link]) => sum + (weight * 1000) / at(links, link).capacityMbps, 0);

/** Everything that is wrong with a placement, worked out from the problem's definition alone. */
export function audit(problem: Problem, { targets, paths, cost }: Placement): string[] {
  const faults: string[] = [];
  problem.nodes.forEach(({ candidates }, node) => {
    if (!candidates.some(({ target }) => target === targets[node])) faults.push(`node ${node} is on no candidate`);
  });
  if (!hasRoom(problem, targets)) faults.push("a target is overbooked");
  if (!isSpread(problem, targets)) faults.push("a spread is uneven");
  let actualCost = 0;
  const walks = problem.demands.map((demand, index) => {
    let here = at(targets, demand.from);
    const walk = at(paths, index).map((link, position): Hop => {
      const { a, b } = at(problem.links, link);
      if (here !== a && here !== b) faults.push(`path ${index} is broken`);
      if (position > 0 && !at(problem.targets, here).transit) faults.push(`path ${index} passes through ${here}`);
      const direction = here === a ? 0 : 1;
      here = direction === 0 ? b : a;
      return [link, direction];
    });
    if (here !== targets[demand.to]) faults.push(`path ${index} ends on the wrong target`);
    if (!isQuickEnough(problem, demand, walk)) faults.push(`path ${index} is too slow`);
    actualCost += costOf(problem, demand, walk);
    return walk;
  });
  if (!hasBandwidth(problem, walks)) faults.push("a cable is overbooked");
  if (Math.abs(actualCost - cost) > ROUNDING) faults.push(`reports cost ${cost}, but its paths cost ${actualCost}`);
  return faults;
}
