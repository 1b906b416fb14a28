import { expect, test } from "vitest";
import { NO_NUMBERS } from "../../agent/fabric/numbering.ts";
import { ratesIn } from "../../agent/fabric/rates.ts";
import { allocateCells, forwardingCells, legCell, ruleCells } from "../../agent/fabric/rule-cells.ts";

const ruleTo = (replicas: string[], uid = "r") => ({
  uid,
  slot: 0,
  metered: true,
  legs: replicas.map((replica) => ({ replica })),
});
const RULE = ruleTo(["a", "b"]);
const PAIRS = allocateCells(NO_NUMBERS.tallies, [RULE]);

/** `packets` are those of the two legs, and the dropped ones. Each has 100 bytes. */
function sample(atMs: number, packets: number[], more: object = {}) {
  const cells = [legCell(PAIRS, "r", "a"), legCell(PAIRS, "r", "b"), ruleCells(PAIRS, "r").dropped];
  const counts = new Map(
    packets.map((each, at) => [cells[at], { packetCount: BigInt(each), byteCount: BigInt(100 * each) }]),
  );
  return { atMs, errorMs: 1, serial: 1, pairs: PAIRS, rules: new Map([["r", [RULE]]]), counts, ...more };
}

test("a rule's rate is that of its legs and of what it drops, over the latest window", () => {
  expect(ratesIn([sample(0, []), sample(2000, [900, 0, 0]), sample(4000, [1100, 100, 20])])).toEqual([
    {
      uid: "r",
      total: { packetsPerSecond: 160, bitsPerSecond: 128_000 },
      legs: { a: { packetsPerSecond: 100, bitsPerSecond: 80_000 }, b: { packetsPerSecond: 50, bitsPerSecond: 40_000 } },
      lowerBound: false,
    },
  ]);
});

test("there is no rate from one reading, for a new rule, or across a reset of its counters", () => {
  expect(ratesIn([sample(0, [5])])).toEqual([]);
  expect(ratesIn([sample(0, [], { rules: new Map() }), sample(2000, [5])])).toEqual([]);
  expect(ratesIn([sample(0, [500, 0]), sample(2000, [10, 900])])).toEqual([]);
});

test("a rate across a relink is a lower bound", () => {
  expect(ratesIn([sample(0, [10]), sample(2000, [210], { serial: 2 })])).toMatchObject([{ lowerBound: true }]);
});

test("a slow read lengthens the window", () => {
  const samples = [sample(0, []), sample(2000, [0]), sample(4000, [400], { errorMs: 100 })];
  expect(ratesIn(samples)).toMatchObject([{ total: { packetsPerSecond: 100 } }]);
});

test("replicas come and go without a rule losing a cell, or gaining more than it has had legs at once", () => {
  let pairs = PAIRS;
  for (const replicas of [["b"], ["b", "c"], ["d", "e"], []]) {
    pairs = allocateCells(pairs, [ruleTo(replicas)]);
    expect(forwardingCells(pairs, "r").sort()).toEqual(forwardingCells(PAIRS, "r").sort());
    expect(new Set(replicas.map((each) => legCell(pairs, "r", each))).size).toBe(replicas.length);
  }
  expect(allocateCells(pairs, [ruleTo([])])).toBe(pairs);
});

test("one rule's many legs take no cell that other rules need", () => {
  const wide = ruleTo(Array.from({ length: 5000 }, (_, at) => `replica-${at}`));
  const others = Array.from({ length: 1500 }, (_, at) => ruleTo([], `other-${at}`));
  const pairs = allocateCells(allocateCells(NO_NUMBERS.tallies, [wide]), [wide, ...others]);
  expect(new Set(others.map(({ uid }) => ruleCells(pairs, uid).forwarded)).size).toBe(others.length);
});
