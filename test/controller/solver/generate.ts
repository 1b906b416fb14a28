import { at } from "../../../controller/scheduler/solver/indexed.ts";
import type { Demand, Link, Node, Problem, Spread } from "../../../controller/scheduler/solver/problem.ts";
import { createRandom } from "../../../controller/scheduler/solver/random.ts";

type Topology = "wan" | "leaf-spine" | "grid" | "ring" | "mesh" | "tree";

export interface Shape {
  readonly targets: number;
  readonly functions: number;
  /** A `wan` has mixed links and slots, as the known cases do. The others are uniform, and so full of ties. */
  readonly topology?: Topology;
  readonly replicas?: number;
  /** The slots of every target. The default is 1 or 2 at random on a `wan`, and 2 elsewhere. */
  readonly slots?: number;
  /** A `chain` has a few bypasses. A `tree` fans out from one Endpoint, and has another at each leaf. */
  readonly graph?: "chain" | "tree";
  /** The share of every link that other graphs have left. The default is all of it. */
  readonly headroom?: number;
  /** The most links that any demand may cross. */
  readonly maxHops?: number;
}

function createDice(seed: number) {
  const random = createRandom(seed);
  const below = (limit: number) => Math.floor(random() * limit);
  return { below, chance: (odds: number) => random() < odds, pick: <T>(items: T[]) => at(items, below(items.length)) };
}

type Dice = ReturnType<typeof createDice>;

const range = (length: number) => Array.from({ length }, (_, index) => index);

export const link = (a: number, b: number, mbps = 1000, latency = 0): Link => {
  return { a, b, capacityMbps: mbps, freeMbps: [mbps, mbps], latency };
};

export const fixedOn = (target: number): Node => ({ requests: [], candidates: [{ target, score: 0 }] });

export const anyOf = (targets: number[], requests = [1]): Node => {
  return { requests, candidates: targets.map((target) => ({ target, score: 0 })) };
};

const cabling: Record<Topology, (size: number, dice: Dice) => Link[]> = {
  /** Each target joins an earlier one, and then mostly a neighbour of that one. */
  wan(size, { below, chance, pick }) {
    const links: Link[] = [];
    for (let target = 1; target < size; target++) {
      const first = below(target);
      const near = links.flatMap(({ a, b }) => (a === first ? b : b === first ? a : []));
      const second = near.length > 0 && chance(0.7) ? pick(near) : below(target);
      for (const peer of new Set([first, second])) links.push(link(target, peer, pick([100, 200, 500, 1000, 1000])));
    }
    return links;
  },
  "leaf-spine"(size) {
    const spines = range(Math.min(4, size >> 2));
    return range(size).flatMap((leaf) => (leaf < spines.length ? [] : spines.map((spine) => link(leaf, spine))));
  },
  grid(size) {
    const width = Math.ceil(Math.sqrt(size));
    const across = range(size).flatMap((target) => (target % width > 0 ? link(target, target - 1) : []));
    return [...across, ...range(size - width).map((target) => link(target, target + width))];
  },
  ring: (size) => range(size).map((target) => link(target, (target + 1) % size)),
  mesh: (size) => range(size).flatMap((a) => range(a).map((b) => link(a, b))),
  tree: (size) => range(size - 1).map((child) => link(child + 1, Math.floor(child / 3))),
};

/** A service graph between Endpoints. Some functions are confined to a third of the targets. */
export function generateService(seed: number, shape: Shape): Problem {
  const { targets, functions, topology = "wan", replicas = 1, slots, graph = "chain", headroom = 1, maxHops } = shape;
  const dice = createDice(seed);
  const { below, chance, pick } = dice;
  const links = cabling[topology](targets, dice).map((each): Link => {
    const free = headroom * each.capacityMbps;
    return { ...each, freeMbps: [free, free], latency: 1 };
  });
  const slotsOfOne = () => slots ?? (topology !== "wan" || targets < 2 * functions || chance(0.33) ? 2 : 1);
  const nodes = [fixedOn(0)];
  const addEndpoint = () => [nodes.push(fixedOn(1 + below(targets - 1))) - 1];
  const exit = addEndpoint();
  const replicasOfEach = range(functions).map((spreadGroup) => {
    const kind = chance(0.35) ? below(3) : undefined;
    const allowed = range(targets).filter((target) => kind === undefined || target % 3 === kind);
    return range(replicas).map(() => nodes.push({ ...anyOf(allowed), spreadGroup }) - 1);
  });
  const stages = [[0], ...replicasOfEach, exit];
  const join = (a: number, b: number, mbps = pick([10, 20, 50, 80])): Demand[] => {
    const share = mbps / (at(stages, a).length * at(stages, b).length);
    return at(stages, a).flatMap((from) =>
      at(stages, b).map((to) => ({ from, to, weight: share, bandwidthMbps: share, maxLatency: maxHops })),
    );
  };
  const chain = () => [
    ...range(functions + 1).flatMap((stage) => join(stage, stage + 1)),
    ...range(functions >> 2).flatMap(() => {
      const from = 1 + below(functions - 2);
      return join(from, Math.min(from + 2 + below(3), functions), pick([20, 60, 120]));
    }),
  ];
  const tree = () => {
    const parents = range(functions + 1).map((index) => (index === 0 ? 0 : 1 + below(index)));
    const leaves = range(functions + 1).filter((stage) => !parents.includes(stage));
    return [
      ...parents.flatMap((parent, index) => join(parent, index + 1)),
      ...leaves.flatMap((leaf) => join(leaf, stages.push(addEndpoint()) - 1)),
    ];
  };
  const demands = graph === "chain" ? chain() : tree();
  return { targets: range(targets).map(() => ({ free: [slotsOfOne()], transit: true })), links, nodes, demands };
}

/**
 * Any graph on any network, with every feature at once: parallel, tight and lopsided links, targets without
 * transit, two resources, one-way demands, latency bounds and scores. Many have no solution.
 */
export function generateTangle(seed: number, size: { targets: number; functions: number }): Problem {
  const { below, chance, pick } = createDice(seed);
  const fleet = range(size.targets);
  const uniform = chance(0.25);
  const targets = fleet.map(() =>
    uniform
      ? { free: [2, 4], transit: true }
      : { free: [pick([0, 1, 1, 2, 2, 3, Infinity]), pick([3, 4, 6, Infinity])], transit: chance(0.85) },
  );
  const lopsided = (a: number, b: number): Link => {
    const mbps = pick([100, 100, 300, 1000]);
    const free = () => pick([mbps, mbps, 100, 70, 40]);
    return { a, b, capacityMbps: mbps, freeMbps: [free(), free()], latency: below(5) };
  };
  const links = uniform
    ? cabling[pick<Topology>(["mesh", "ring"])](size.targets, createDice(seed)).map(({ a, b }) => link(a, b, 100, 2))
    : [
        ...fleet.flatMap((target) => (target > 0 && chance(0.95) ? lopsided(target, below(target)) : [])),
        ...range(1 + below(size.targets)).map(() => lopsided(pick(fleet), pick(fleet))),
      ];
  const functions = range(size.functions).map((): Node => {
    const allowed = fleet.filter(() => uniform || chance(0.8));
    return {
      requests: [pick([1, 1, 1, 1, 0]), below(4)],
      candidates: allowed.map((target) => ({ target, score: below(3) })),
      spreadGroup: chance(0.3) ? 0 : undefined,
    };
  });
  const nodes = [fixedOn(pick(fleet)), ...functions, fixedOn(pick(fleet))];
  const demand = (from: number, to: number): Demand => {
    const bandwidthMbps = pick([0, 20, 30, 40, 60, 60, 110]);
    const weight = bandwidthMbps || pick([1, 1, 0]);
    return { from, to, weight, bandwidthMbps, oneWay: chance(0.3), maxLatency: chance(0.25) ? below(8) : undefined };
  };
  const demands = [
    ...range(nodes.length - 1).flatMap((node) => (chance(0.9) ? demand(node, node + 1) : [])),
    ...range(below(4)).map(() => demand(below(nodes.length), below(nodes.length))),
  ];
  return { targets, links, nodes, demands };
}

/** Adds one or two spreads, which may overlap, over targets or over zones. Some have members that already run. */
export function withSpreads(seed: number, problem: Problem): Problem {
  const { below, chance, pick } = createDice(~seed);
  const fleet = range(problem.targets.length);
  const spreads = range(1 + below(2)).map((): Spread => {
    const zones = pick([fleet.length, fleet.length, 2, 3]);
    const listed = chance(0.7) ? fleet : fleet.filter(() => chance(0.8));
    const hasRun = chance(0.4);
    return {
      nodes: problem.nodes.flatMap(({ requests }, node) => (requests.length > 0 && chance(0.8) ? node : [])),
      domains: range(zones)
        .map((zone) => ({ targets: listed.filter((each) => each % zones === zone), placed: hasRun ? below(3) : 0 }))
        .filter(({ targets }) => targets.length > 0),
    };
  });
  return { ...problem, spreads };
}
