import { expect, test } from "vitest";
import { ETCD_NOTE, hasEtcd } from "../support/etcd.ts";
import { FAULTS } from "./faults.ts";
import { GRABS } from "./greedy-tenant.ts";
import { runSeeds } from "./run-seeds.ts";
import { sandboxObstacle } from "./sandbox.ts";
import { scheduleOf } from "./schedule.ts";
import { roundsOf } from "./state/schedule.ts";

const obstacle = sandboxObstacle();
const note = obstacle ? ` (${obstacle})` : "";
/** The suite's own waits end sooner, and say what they waited for. */
const OPTIONS = { timeout: 1_200_000 };

async function expectToPass(...seeds: number[]): Promise<void> {
  for await (const { seed, failure, log = [], counts } of runSeeds({ seeds, switchKind: "embedded" })) {
    expect(failure, `seed ${seed}\n${log.slice(-200).join("\n")}\n`).toBeUndefined();
    expect(counts["frames that must be denied"]).toBeGreaterThan(0);
    expect(counts["frames that the quiet tenant may not lose"]).toBeGreaterThan(0);
  }
}

test.skipIf(obstacle)(`a fleet on LMDB keeps its promises through a seed of faults${note}`, OPTIONS, () =>
  expectToPass(22),
);

test.skipIf(obstacle || !hasEtcd)(
  `a fleet on etcd keeps its promises through a seed of faults${note || ETCD_NOTE}`,
  OPTIONS,
  () => expectToPass(9),
);

test.skipIf(obstacle)(
  `an NF's state is exact, or said to be reset, after faults in its moves${note}`,
  OPTIONS,
  async () => {
    for await (const { seed, failure, log = [], rounds } of runSeeds({
      seeds: [26],
      switchKind: "embedded",
      isAimed: true,
    })) {
      expect(failure, `seed ${seed}\n${log.slice(-200).join("\n")}\n`).toBeUndefined();
      expect(rounds).toHaveLength(roundsOf(seed).length);
    }
  },
);

test("a seed fixes its schedule, and the first hundred have every kind of fault", () => {
  expect(scheduleOf(7)).toEqual(scheduleOf(7));
  const schedules = Array.from({ length: 100 }, (_, seed) => scheduleOf(seed));
  const kinds = schedules.flatMap(({ faults }) => faults.map(({ kind }) => kind));
  expect(new Set(kinds)).toEqual(new Set(Object.keys(FAULTS).filter((kind) => !FAULTS[kind].isAimedOnly)));
  expect(new Set(schedules.map(({ calm }) => calm.grab))).toEqual(new Set(Object.keys(GRABS)));
  expect(roundsOf(7)).toEqual(roundsOf(7));
  const aimed = schedules.flatMap((_, seed) => roundsOf(seed).map(({ kind }) => kind));
  expect(new Set([...kinds, ...aimed])).toEqual(new Set(Object.keys(FAULTS)));
});
