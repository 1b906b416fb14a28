import { describe, expect, test } from "vitest";
import type { Demand, Node, Placement, Problem, SpreadDomain } from "../../../controller/scheduler/solver/problem.ts";
import { solve, solveAsync } from "../../../controller/scheduler/solver/solve.ts";
import { audit } from "./audit.ts";
import { bruteForce } from "./brute-force.ts";
import { anyOf, fixedOn, generateService, generateTangle, link } from "./generate.ts";

const fleet = (size: number, free = [2]) => Array.from({ length: size }, () => ({ free, transit: true }));
const upTo = (size: number) => [...Array(size).keys()];
const demand = (from: number, to: number, bandwidthMbps = 0, rest: Partial<Demand> = {}): Demand => {
  return { from, to, weight: bandwidthMbps || 1, bandwidthMbps, ...rest };
};
const scored = (...scores: number[]): Node => {
  return { requests: [1], candidates: scores.map((score, target) => ({ target, score })) };
};

/** Endpoints on targets 0 and 1 of three. */
const between = (links: Problem["links"], ...demands: Demand[]): Problem => {
  return { targets: fleet(3), links, nodes: [fixedOn(0), fixedOn(1)], demands };
};

function place(problem: Problem, maxSteps?: number): Placement {
  const answer = solve(problem, { maxSteps });
  if (answer.kind !== "placed") expect.unreachable(JSON.stringify(answer));
  expect(audit(problem, answer)).toEqual([]);
  return answer;
}

describe("routing", () => {
  test("the lighter of two demands gives way on a full link", () => {
    const problem = between([link(0, 1, 100), link(0, 1, 80)], demand(0, 1, 50), demand(0, 1, 70));
    expect(place(problem).paths).toEqual([[1], [0]]);
  });

  test("one-way demands in opposite directions share a link", () => {
    const problem = between(
      [link(0, 1, 100)],
      demand(0, 1, 100, { oneWay: true }),
      demand(1, 0, 100, { oneWay: true }),
    );
    expect(place(problem).paths).toEqual([[0], [0]]);
  });

  test("a latency bound takes the dearer, quicker path", () => {
    const links = [link(0, 1, 1000, 9), link(0, 2, 100, 1), link(2, 1, 100, 1)];
    expect(place(between(links, demand(0, 1, 0, { maxLatency: 5 })))).toMatchObject({ paths: [[1, 2]], cost: 20 });
  });

  test("no path passes through a target without transit", () => {
    const problem = between([link(0, 1, 10), link(0, 2), link(2, 1)], demand(0, 1));
    expect(place({ ...problem, targets: [...fleet(2), { free: [], transit: false }] }).paths).toEqual([[0]]);
  });

  test("three thirds of a link fit in it", () => {
    const third = demand(0, 1, 100 / 3);
    expect(place(between([link(0, 1, 100)], third, third, third)).cost).toBeCloseTo(1000);
  });
});

describe("ties", () => {
  const star = { targets: fleet(4), links: [link(0, 1), link(0, 2), link(0, 3)], demands: [] };

  test("go to the best score, and then to the lowest index", () => {
    expect(place({ ...star, nodes: [scored(1, 5, 5, 2)] }).targets).toEqual([1]);
  });

  test("spread replicas before they look at scores, counting those that already run", () => {
    const replicas = [fixedOn(0), scored(9, 1, 2, 3), scored(9, 1, 2, 3)].map((node) => ({ ...node, spreadGroup: 7 }));
    expect(place({ ...star, nodes: replicas }).targets).toEqual([0, 2, 3]);
  });

  test("move joined functions together", () => {
    const nodes = [scored(0, 0, 4, 0), scored(0, 0, 4, 0)];
    expect(place({ ...star, nodes, demands: [demand(0, 1)] }).targets).toEqual([2, 2]);
  });

  test("give a lone function exactly the best-scoring of its cheapest targets", () => {
    for (const seed of upTo(300)) {
      const problem = generateTangle(seed, { targets: 5, functions: 1 });
      const [node = fixedOn(0)] = problem.nodes.slice(1);
      const ranked = node.candidates
        .map((only) => ({
          ...only,
          cost: bruteForce({ ...problem, nodes: problem.nodes.with(1, { ...node, candidates: [only] }) }),
        }))
        .filter(({ cost }) => cost < Infinity)
        .sort((a, b) => Math.round((a.cost - b.cost) * 1e6) || b.score - a.score || a.target - b.target);
      if (ranked[0]) expect(place(problem).targets[1], `seed ${seed}`).toBe(ranked[0].target);
    }
  });

  test.each(["mesh", "leaf-spine"] as const)("do not stand in the way of a proof on a %s", (topology) => {
    expect(place(generateService(1, { targets: 40, functions: 10, topology })).optimal).toBe(true);
  });
});

describe("a spread", () => {
  const line = { targets: fleet(4, [9]), links: [link(0, 1), link(1, 2), link(2, 3)] };
  const overTargets = (...placed: number[]) => placed.map((count, target) => ({ targets: [target], placed: count }));

  /** How many replicas each target gets, when all would rather be beside an Endpoint on target 0. */
  function countsOf(replicas: number, domains: readonly SpreadDomain[]): number[] {
    const nodes = [...upTo(replicas).map(() => anyOf(upTo(4))), fixedOn(0)];
    const demands = upTo(replicas).map((node) => demand(replicas, node));
    const { targets } = place({ ...line, nodes, demands, spreads: [{ nodes: upTo(replicas), domains }] });
    return upTo(4).map((target) => targets.slice(0, replicas).filter((each) => each === target).length);
  }

  test("over targets takes the cheapest ones, once each before any twice", () => {
    expect(countsOf(3, overTargets(0, 0, 0, 0))).toEqual([1, 1, 1, 0]);
    expect(countsOf(6, overTargets(0, 0, 0, 0))).toEqual([2, 2, 1, 1]);
  });

  test("over zones lets replicas share a target within a zone", () => {
    const zones = [0, 2].map((first) => ({ targets: [first, first + 1], placed: 0 }));
    expect(countsOf(5, zones)).toEqual([3, 0, 2, 0]);
  });

  test("counts the replicas that run, and evens out what it can when they are uneven", () => {
    expect(countsOf(2, overTargets(1, 0, 1, 0))).toEqual([0, 1, 0, 1]);
    expect(countsOf(2, overTargets(5, 1, 1, 0))).toEqual([0, 1, 0, 1]);
  });

  test.each([30, 31])(
    "of %i replicas is refused without trying every permutation when one of 30 targets is full",
    (count) => {
      const targets = [...fleet(29), ...fleet(1, [0])];
      const spreads = [{ nodes: upTo(count), domains: overTargets(...upTo(30).fill(0)) }];
      const nodes = upTo(count).map(() => anyOf(upTo(30)));
      const links = upTo(29).map((target) => link(target, target + 1));
      expect(solve({ targets, links, nodes, demands: [], spreads })).toEqual({ kind: "uneven", spread: 0 });
    },
  );
});

describe("a refusal names", () => {
  const unlinked = { links: [], demands: [] };

  test("a node without candidates", () => {
    expect(solve({ ...unlinked, targets: fleet(1), nodes: [anyOf([0]), anyOf([])] })).toEqual({
      kind: "no-candidate",
      node: 1,
    });
  });

  test("the node without room, and the resource", () => {
    const nodes = [anyOf([0, 1], [1, 2]), anyOf([0, 1], [1, 9]), anyOf([0, 1], [1, 2])];
    expect(solve({ ...unlinked, targets: fleet(2, [2, 8]), nodes })).toEqual({ kind: "no-room", node: 1, resource: 1 });
  });

  test("the one node too many, without trying every permutation", () => {
    const nodes = [...upTo(21).map(() => anyOf(upTo(20))), anyOf(upTo(40))];
    expect(solve({ ...unlinked, targets: fleet(40, [1]), nodes })).toEqual({ kind: "no-room", node: 20, resource: 0 });
  });

  test("the demand without a path", () => {
    expect(solve(between([link(0, 2)], demand(0, 0), demand(0, 1, 10)))).toEqual({ kind: "no-path", demand: 1 });
  });

  test("the demand that overfills a link", () => {
    const problem = between([link(0, 1, 100)], demand(0, 1, 60), demand(1, 0, 60), demand(0, 1, 10));
    expect(solve(problem)).toEqual({ kind: "no-bandwidth", demand: 1 });
  });

  test("the demand that would join more functions than a target holds", () => {
    const nodes = upTo(3).map(() => anyOf([0, 1]));
    const demands = [demand(0, 1, 2000), demand(1, 2, 2000)];
    expect(solve({ targets: fleet(2), links: [link(0, 1)], nodes, demands })).toEqual({
      kind: "no-bandwidth",
      demand: 1,
    });
  });

  test("the latency that cannot be met", () => {
    const problem = between(
      [link(0, 1, 100, 5)],
      demand(0, 1, 10, { maxLatency: 5 }),
      demand(0, 1, 10, { maxLatency: 4 }),
    );
    expect(solve(problem)).toEqual({ kind: "too-slow", demand: 1 });
  });

  test("the step budget, when that ran out first", () => {
    expect(solve(generateService(1, { targets: 40, functions: 10 }), { maxSteps: 0 })).toEqual({
      kind: "out-of-steps",
    });
  });
});

test("an empty graph costs nothing", () => {
  expect(place({ targets: [], links: [], nodes: [], demands: [] })).toMatchObject({ cost: 0, optimal: true });
});

test("60 replicas are placed on 1,000 targets with a fraction of the usual steps", () => {
  expect(place(generateService(1, { targets: 1000, functions: 20, replicas: 3 }), 30_000_000).optimal).toBe(false);
});

describe("solveAsync", () => {
  const problem = generateService(2, { targets: 100, functions: 24 });

  test("gives the answer of solve, and lets the event loop turn meanwhile", async () => {
    let turns = 0;
    let next = setImmediate(function count() {
      turns++;
      next = setImmediate(count);
    });
    const answer = await solveAsync(problem, { maxSteps: 10_000_000 });
    clearImmediate(next);
    expect(answer).toEqual(solve(problem, { maxSteps: 10_000_000 }));
    expect(turns).toBeGreaterThan(10);
  });

  test("stops when its signal is aborted", async () => {
    const controller = new AbortController();
    const answer = solveAsync(problem, { signal: controller.signal });
    controller.abort(new Error("superseded"));
    await expect(answer).rejects.toThrow("superseded");
  });
});
