import { describe, expect, test } from "vitest";
import { at } from "../../../controller/scheduler/solver/indexed.ts";
import {
  type CrowdedProblem,
  makeRoom,
  makeRoomAsync,
  type RoomPlan,
} from "../../../controller/scheduler/solver/make-room.ts";
import type { Problem } from "../../../controller/scheduler/solver/problem.ts";
import { solve } from "../../../controller/scheduler/solver/solve.ts";
import { audit, hasRoom } from "./audit.ts";
import { anyOf, fixedOn, generateTangle, link } from "./generate.ts";

const upTo = (size: number) => [...Array(size).keys()];
const withSlots = (...slots: number[]) => slots.map((free) => ({ free: [free], transit: true }));
const unlinked = { links: [], demands: [] };

/** Takes a problem with the fleet's whole capacities, and books what runs. */
function crowd(whole: Problem, running: Partial<CrowdedProblem["running"]>): CrowdedProblem {
  const { targets = [], paths = [] } = running;
  const heldOn = (target: number, resource: number) =>
    whole.nodes.reduce(
      (sum, { requests }, node) => sum + (targets[node] === target ? (requests[resource] ?? 0) : 0),
      0,
    );
  const links = whole.links.map((each) => ({ ...each, freeMbps: [...each.freeMbps] as [number, number] }));
  for (const [index, { from, bandwidthMbps, oneWay }] of whole.demands.entries()) {
    let here = targets[from];
    for (const { a, b, freeMbps } of paths[index]?.map((each) => at(links, each)) ?? []) {
      if (here === a || !oneWay) freeMbps[0] -= bandwidthMbps;
      if (here !== a || !oneWay) freeMbps[1] -= bandwidthMbps;
      here = here === a ? b : a;
    }
  }
  const left = whole.targets.map((each, target) => ({
    ...each,
    free: each.free.map((amount, resource) => amount - heldOn(target, resource)),
  }));
  return { ...whole, targets: left, links, running: { targets, paths } };
}

/** Makes room, and checks that each move has room in its turn, and that the end keeps every limit. */
function plan(whole: Problem, running: Partial<CrowdedProblem["running"]>, maxMoves?: number): RoomPlan | undefined {
  const found = makeRoom(crowd(whole, running), { maxMoves });
  if (!found) return undefined;
  const now = whole.nodes.map((_, node) => running.targets?.[node] ?? -1);
  for (const { node, from, to } of found.moves) {
    expect(now[node]).toBe(from);
    now[node] = to;
    expect(hasRoom(whole, now)).toBe(true);
  }
  expect(found.targets.map((target, node) => (now[node] === -1 ? -1 : target))).toEqual(now);
  const weightless = { ...whole, demands: whole.demands.map((demand) => ({ ...demand, weight: 0 })) };
  expect(audit(weightless, { ...found, kind: "placed", cost: 0, optimal: false })).toEqual([]);
  return found;
}

describe("making room", () => {
  test("moves nothing for a newcomer that fits", () => {
    const whole = { ...unlinked, targets: withSlots(1, 1), nodes: [anyOf([0, 1]), anyOf([0, 1])] };
    expect(plan(whole, { targets: [0] })).toMatchObject({ moves: [], targets: [0, 1], fewest: true });
  });

  test("moves one large replica rather than two small ones", () => {
    const nodes = [anyOf([0, 1]), anyOf([0, 1]), anyOf([0, 1], [2]), anyOf([0], [2])];
    const found = plan({ ...unlinked, targets: withSlots(4, 4), nodes }, { targets: [0, 0, 0] });
    expect(found).toMatchObject({ moves: [{ node: 2, from: 0, to: 1 }], fewest: true });
  });

  describe("along a chain of full targets", () => {
    const whole = {
      ...unlinked,
      targets: withSlots(1, 1, 1, 1),
      nodes: [...upTo(3).map((n) => anyOf([n, n + 1])), anyOf([0])],
    };

    test("moves the farthest replica first", () => {
      expect(plan(whole, { targets: upTo(3) })?.moves.map(({ node }) => node)).toEqual([2, 1, 0]);
    });

    test("moves nothing if that takes more moves than allowed", () => {
      expect(plan(whole, { targets: upTo(3) }, 2)).toBeUndefined();
    });
  });

  test("does not swap replicas that would each need the other's room", () => {
    const nodes = [anyOf([0, 1], [3]), anyOf([0, 1], [2]), anyOf([0], [1])];
    expect(plan({ ...unlinked, targets: withSlots(3, 3), nodes }, { targets: [0, 1] })).toBeUndefined();
  });

  test("frees a link by moving a replica whose traffic crosses it", () => {
    const demands = [0, 1].map((from) => ({ from, to: 2, weight: 80, bandwidthMbps: 80 }));
    const links = [link(0, 1, 100), link(0, 2, 100)];
    const whole = { targets: withSlots(0, 2, 1), links, nodes: [anyOf([0, 1, 2]), anyOf([1]), fixedOn(0)], demands };
    expect(plan(whole, { targets: [1, undefined, 0], paths: [[0]] })).toMatchObject({
      targets: [2, 1, 0],
      paths: [[1], [0]],
    });
  });

  test("keeps the replica that moves apart from its spread's others", () => {
    const spreads = [{ nodes: [0, 1], domains: upTo(3).map((target) => ({ targets: [target], placed: 0 })) }];
    const whole = {
      ...unlinked,
      targets: withSlots(1, 5, 1),
      nodes: [anyOf(upTo(3)), anyOf(upTo(3)), anyOf([0])],
      spreads,
    };
    expect(plan(whole, { targets: [0, 1] })?.moves).toEqual([{ node: 0, from: 0, to: 2 }]);
  });

  test("finds the three among 600 replicas that are in the way", () => {
    const running = upTo(600).map((node) => node >> 2);
    const targets = withSlots(...upTo(151).fill(4));
    const nodes = [...running.map(() => anyOf(upTo(151))), anyOf([17]), anyOf([99], [2])];
    expect(
      plan({ ...unlinked, targets, nodes }, { targets: running })
        ?.moves.map(({ from }) => from)
        .sort(),
    ).toEqual([17, 99, 99]);
  });

  test("takes as few moves as trying every arrangement does", () => {
    const seen = new Set<number>();
    for (const seed of upTo(120)) {
      const tangle = generateTangle(seed, { targets: 4, functions: 4 });
      // Without bandwidth every demand has its cheapest path, so the targets alone decide what is possible.
      const whole = { ...tangle, demands: tangle.demands.map((demand) => ({ ...demand, bandwidthMbps: 0 })) };
      const [newcomer = fixedOn(0)] = whole.nodes.slice(4);
      const before = solve({ ...whole, nodes: whole.nodes.with(4, anyOf(upTo(4), [])) });
      if (before.kind !== "placed") continue;
      const picky = {
        ...whole,
        nodes: whole.nodes.with(4, anyOf([at(before.targets, 1 + (seed % 3))], [...newcomer.requests])),
      };
      const running = { ...before, targets: before.targets.map((target, node) => (node === 4 ? undefined : target)) };
      const least = fewestMoves(picky, running.targets);
      expect(plan(picky, running)?.moves.length ?? Infinity, `seed ${seed}`).toBe(least);
      seen.add(least);
    }
    expect([...seen]).toEqual(expect.arrayContaining([0, 1, 2, Infinity]));
  });

  test("stops when its signal is aborted", async () => {
    const problem = crowd({ ...unlinked, targets: withSlots(1), nodes: [anyOf([0])] }, {});
    await expect(makeRoomAsync(problem, { signal: AbortSignal.abort(new Error("superseded")) })).rejects.toThrow(
      "superseded",
    );
  });
});

/** Breadth-first search over single moves that have room, each node at most once, until the newcomers fit. */
function fewestMoves(whole: Problem, start: readonly (number | undefined)[]): number {
  const fitsWith = (targets: readonly number[]) => {
    const nodes = whole.nodes.map((node, index) =>
      targets[index] === -1 ? node : anyOf([at(targets, index)], [...node.requests]),
    );
    return solve({ ...whole, nodes }).kind === "placed";
  };
  let level = [start.map((target) => target ?? -1)];
  for (let moves = 0; level.length > 0; moves++) {
    if (level.some(fitsWith)) return moves;
    level = level
      .flatMap((now) =>
        whole.nodes.flatMap(({ candidates }, node) =>
          now[node] === start[node]
            ? candidates.flatMap(({ target }) => (target === now[node] ? [] : [now.with(node, target)]))
            : [],
        ),
      )
      .filter((now) => hasRoom(whole, now));
  }
  return Infinity;
}
