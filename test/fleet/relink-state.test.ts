import { expect, test } from "vitest";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, endpoint, nf } from "../support/manifests.ts";
import { expectExactStamps, testProgram } from "../support/stamps.ts";

const [STAMP, STAMP_2] = ["stamp", "stamp-2"].map(testProgram);

/** h1 -- counter -- h2, all on s1. */
async function startStamping(kind, options = {}) {
  const fleet = await startFleet(kind, { switches: { s1: options } });
  fleet.programs.push(STAMP.packed, STAMP_2.packed);
  const counter = nf("counter", { p4File: STAMP.p4File });
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), counter, chain("h1", "counter", "h2"));
  return fleet;
}

onEverySwitch("an NF with registers", (kind) => {
  test("counts every packet once and in order through 50 relinks", { timeout: 240_000 }, async () => {
    const fleet = await startStamping(kind);
    await expectExactStamps(fleet, "s1:1", "s1:2", async () => {
      for (let relink = 0; relink < 50; relink++) {
        await fleet.apply(nf("neighbour", { p4File: relink % 2 ? "builtin:wire" : "builtin:firewall" }));
      }
    });
    expect(fleet.logLines.filter((line) => line.includes("pushed a pipeline")).length).toBeGreaterThan(50);
    expect(await fleet.resets()).toEqual([]);
  });

  test.each(["shared", "dedicated"])(
    "keeps the registers that an update leaves alone, on a %s target",
    async (mode) => {
      const fleet = await startStamping(kind, { mode });
      const stamps = await expectExactStamps(fleet, "s1:1", "s1:2", async () => {
        for (const { p4File } of [STAMP_2, STAMP, STAMP_2]) await fleet.apply(nf("counter", { p4File }));
      });
      expect([stamps[0].version, stamps.at(-1).version]).toEqual([1, 2]);
      await expect.poll(fleet.resets).toEqual([expect.stringMatching(/lost StampIngress.last_flow, and kept/)]);
    },
  );
});
