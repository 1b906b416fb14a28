import { expect, test } from "vitest";
import { throughController } from "../../../bench/arrivals/controller.ts";
import { grc } from "../../../bench/arrivals/grc.ts";
import { type Embedding, play } from "../../../bench/arrivals/play.ts";
import { withMoves, withoutMoves } from "../../../bench/arrivals/solver.ts";
import type { Graph, Request, Workload } from "../../../bench/arrivals/workload.ts";

/** Three targets in a ring. */
const network: Graph = {
  cpu: [10, 10, 6],
  edges: [
    { a: 0, b: 1, mbps: 100 },
    { a: 1, b: 2, mbps: 50 },
    { a: 2, b: 0, mbps: 50 },
  ],
};

function pair(arrival: number, cpu: number, mbps: number, departure = 1000): Request {
  return { arrival, departure, cpu: [cpu, cpu], edges: [{ a: 0, b: 1, mbps }] };
}

test.each<[string, Request, Embedding, string]>([
  ["shares a target", pair(0, 1, 1), { targets: [0, 0], paths: [[]] }, "share a target"],
  ["has a path that ends elsewhere", pair(0, 1, 1), { targets: [0, 1], paths: [[2]] }, "does not join"],
  ["lacks CPU", pair(0, 7, 1), { targets: [1, 2], paths: [[1]] }, "overbooked"],
  ["lacks bandwidth", pair(0, 1, 51), { targets: [1, 2], paths: [[1]] }, "overbooked"],
])("the bench of arrivals fails on an embedding that %s", async (_, request, embedding, message) => {
  await expect(play({ network, requests: [request] }, () => new Map([[request, embedding]]))).rejects.toThrow(message);
});

test("a request that has left gives its room to the next", async () => {
  const requests = [pair(0, 10, 10, 2), pair(1, 10, 10), pair(3, 10, 10)];
  for (const method of [grc, withoutMoves(undefined), await throughController(network)])
    expect(await play({ network, requests }, method)).toEqual({ accepted: 2, moves: 0 });
});

test("a move lets in a request that is otherwise refused, in the solver as in the controller", async () => {
  const large: Request = { ...pair(1, 0, 10), cpu: [10, 5] };
  const workload: Workload = { network, requests: [pair(0, 5, 10), large] };
  expect(await play(workload, withoutMoves(undefined))).toEqual({ accepted: 1, moves: 0 });
  for (const method of [withMoves(undefined), await throughController(network)])
    expect(await play(workload, method)).toEqual({ accepted: 2, moves: 1 });
});
