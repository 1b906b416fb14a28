import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Failure, Problem } from "../../../controller/scheduler/solver/problem.ts";
import { solve } from "../../../controller/scheduler/solver/solve.ts";
import { audit } from "./audit.ts";
import { bruteForce } from "./brute-force.ts";
import { generateService, generateTangle, type Shape, withSpreads } from "./generate.ts";
import { knownCases } from "./known-cases.ts";
import { solveMilp } from "./milp.ts";

const seeds = fc.noShrink(fc.noBias(fc.nat()));
const tangles = (targets: fc.IntegerConstraints, functions: fc.IntegerConstraints) =>
  fc
    .record({ seed: seeds, targets: fc.integer(targets), functions: fc.integer(functions) })
    .map(({ seed, ...size }) => generateTangle(seed, size));

const spreadOut = (problems: fc.Arbitrary<Problem>) =>
  fc.tuple(seeds, problems).map(([seed, problem]) => withSpreads(seed, problem));

function forAll(problems: fc.Arbitrary<Problem>, numRuns: number, check: (problem: Problem) => void): void {
  fc.assert(fc.property(problems, check), { numRuns, seed: 1 });
}

/** `least` is `Infinity` for a problem with no solution. */
function expectProof(problem: Problem, least: number): void {
  const answer = solve(problem);
  if (answer.kind !== "placed") {
    expect(answer.kind).not.toBe("out-of-steps");
    expect(least).toBe(Infinity);
    return;
  }
  expect(audit(problem, answer)).toEqual([]);
  expect(answer).toMatchObject({ cost: expect.closeTo(least, 3), optimal: true });
}

describe("the solver proves the same optimum, or the same impossibility,", () => {
  test("as brute force on small tangles", () => {
    forAll(tangles({ min: 1, max: 5 }, { min: 0, max: 4 }), 1000, (problem) =>
      expectProof(problem, bruteForce(problem)),
    );
  });

  test("as HiGHS on larger tangles", () => {
    forAll(tangles({ min: 6, max: 9 }, { min: 3, max: 5 }), 40, (problem) =>
      expectProof(problem, solveMilp(problem).cost),
    );
  });

  test("as brute force on small tangles with spreads", () => {
    forAll(spreadOut(tangles({ min: 1, max: 4 }, { min: 1, max: 4 })), 1000, (problem) =>
      expectProof(problem, bruteForce(problem)),
    );
  });

  test("as HiGHS on larger tangles with spreads", () => {
    forAll(spreadOut(tangles({ min: 6, max: 8 }, { min: 3, max: 5 })), 12, (problem) =>
      expectProof(problem, solveMilp(problem).cost),
    );
  });

  test.each<Partial<Shape>>([
    { topology: "wan" },
    { topology: "leaf-spine" },
    { topology: "grid" },
    { topology: "ring" },
    { topology: "mesh" },
    { topology: "tree", graph: "tree" },
    { functions: 2, replicas: 2 },
    { headroom: 0.1 },
    { maxHops: 1 },
  ])("as HiGHS for services shaped %o", (shape) => {
    const services = seeds.map((seed) => generateService(seed, { targets: 8, functions: 4, ...shape }));
    forAll(services, 3, (problem) => expectProof(problem, solveMilp(problem).cost));
  });

  test.each([3, 7, 10])("as HiGHS where few of 40 targets have cables wide enough (seed %i)", (seed) => {
    const problem = generateService(seed, { targets: 40, functions: 10, headroom: 0.1 });
    expectProof(problem, solveMilp(problem).cost);
  });
});

test("a failure names the first constraint that brute force cannot keep with those before it", () => {
  const culprit = new Set<string>();
  const problems = tangles({ min: 2, max: 4 }, { min: 1, max: 3 });
  forAll(fc.oneof(problems, spreadOut(problems)), 700, (problem) => {
    const answer = solve(problem);
    if (answer.kind === "placed" || answer.kind === "no-candidate" || answer.kind === "out-of-steps") return;
    culprit.add(answer.kind);
    expect(bruteForce(cutAt(problem, answer, 0))).toBeLessThan(Infinity);
    expect(bruteForce(cutAt(problem, answer, 1))).toBe(Infinity);
  });
  expect(culprit).toEqual(new Set(STAGES));
});

const STAGES = ["no-room", "uneven", "no-path", "no-bandwidth", "too-slow"] as const;

/** The problem with only the constraints before the culprit, and with `extra` more. */
function cutAt(
  problem: Problem,
  culprit: Exclude<Failure, { kind: "no-candidate" | "out-of-steps" }>,
  extra: 0 | 1,
): Problem {
  const rank = (kind: (typeof STAGES)[number], index: number, resource = 0) =>
    1e4 * STAGES.indexOf(kind) + 100 * resource + index;
  const end =
    extra +
    (culprit.kind === "no-room"
      ? rank("no-room", culprit.node, culprit.resource)
      : rank(culprit.kind, culprit.kind === "uneven" ? culprit.spread : culprit.demand));
  const nodes = problem.nodes.map((node, index) => ({
    ...node,
    requests: node.requests.map((amount, resource) => (rank("no-room", index, resource) < end ? amount : 0)),
  }));
  const demands = problem.demands
    .filter((_, index) => rank("no-path", index) < end)
    .map((demand, index) => ({
      ...demand,
      bandwidthMbps: rank("no-bandwidth", index) < end ? demand.bandwidthMbps : 0,
      maxLatency: rank("too-slow", index) < end ? demand.maxLatency : undefined,
    }));
  const spreads = problem.spreads?.filter((_, index) => rank("uneven", index) < end);
  return { ...problem, nodes, demands, spreads };
}

test("a search that is cut short claims nothing false", () => {
  const kinds = new Set<string>();
  forAll(tangles({ min: 4, max: 5 }, { min: 3, max: 4 }), 100, (problem) => {
    const least = bruteForce(problem);
    for (const maxSteps of [0, 5_000, 20_000, 50_000]) {
      const answer = solve(problem, { maxSteps });
      if (answer.kind === "placed") {
        expect(audit(problem, answer)).toEqual([]);
        if (answer.optimal) expect(answer.cost).toBeCloseTo(least, 6);
      } else if (answer.kind !== "out-of-steps") expect(least).toBe(Infinity);
      kinds.add(answer.kind === "placed" && !answer.optimal ? "unproved" : answer.kind);
    }
  });
  expect([...kinds]).toEqual(expect.arrayContaining(["placed", "unproved", "out-of-steps"]));
});

test.each(knownCases())("$file is placed at its best known cost", ({ problem, cost }) => {
  const answer = solve(problem);
  if (answer.kind !== "placed") expect.unreachable(answer.kind);
  expect(audit(problem, answer)).toEqual([]);
  expect(answer.cost).toBeCloseTo(cost, 6);
  if (problem.targets.length <= 40) expect(answer.optimal).toBe(true);
});

test("24 functions on 250 targets with links 88% full end within 2% of the optimum, which only a wide beam finds", () => {
  const problem = generateService(7, { targets: 250, functions: 24, headroom: 0.12 });
  const answer = solve(problem);
  if (answer.kind !== "placed") expect.unreachable(answer.kind);
  expect(audit(problem, answer)).toEqual([]);
  // The solver proves this optimum when it has five times the steps.
  expect(answer.cost).toBeLessThanOrEqual(1.02 * 1030);
});
