import { beforeAll, expect, onTestFinished, test } from "vitest";
import { isBmv2Installed } from "../../../bmv2/lab/bmv2-process.ts";
import { acceptedMutant, runEmbedded, startVictim } from "./fuzz.ts";

// Not quick: it fuzzes the validator.

const SEEDS = Array.from({ length: 150 }, (_, seed) => seed);
const accepted = [];

beforeAll(() => {
  accepted.push(...SEEDS.flatMap((seed) => acceptedMutant(seed) ?? []));
});

test("a mutated program is refused with a reason, or runs on the embedded switch", () => {
  for (const mutant of accepted) expect(() => runEmbedded(mutant), mutant.what).not.toThrow();
  expect(accepted.length).toBeGreaterThan(10);
  expect(accepted.length).toBeLessThan(SEEDS.length / 2);
});

test.runIf(isBmv2Installed())("no mutated program that the validator accepts crashes BMv2", async () => {
  const victim = await startVictim();
  onTestFinished(victim.stop);
  for (const mutant of accepted) {
    const expected = runEmbedded(mutant);
    if (expected) expect(await victim.run(mutant, expected.length), mutant.what).toBeDefined();
  }
});
