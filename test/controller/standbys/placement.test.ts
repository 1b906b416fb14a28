import { describe, expect, test } from "vitest";
import { checkCables } from "../histories/invariants.ts";
import { chainOf, MovesRig } from "../scheduler/moves-rig.ts";
import { deployment } from "../workloads/rig.ts";

const STATEFUL = { p4File: "builtin:stateful-firewall" };

/** A full mesh. f and h run on s2 and must share a switch, which s3 is too small for. Their standbys take `open` targets. */
async function tied(f: object, h: object, open: string[], limit: object = { bandwidth: 500 }): Promise<MovesRig> {
  const rig = new MovesRig({ s1: 0, s2: 2, s3: 1, s4: 2, s5: 1 });
  await rig.link("s1-s2", "s1-s3", "s1-s4", "s1-s5", "s2-s3", "s2-s4", "s3-s4", "s3-s5");
  await rig.attach("g", "s1", "s1");
  rig.onCommit = () => checkCables(rig.fleet);
  await rig.applyOn(["s2", ...open], chainOf("g", { f, h }, [{}, limit]));
  return rig;
}

async function expectHealedOnS4(rig: MovesRig): Promise<void> {
  await rig.kill("s2");
  await rig.advance(5000);
  expect([rig.places("g-f"), rig.places("g-h"), rig.events("MovesAbandoned")]).toEqual([["s4"], ["s4"], []]);
  expect(rig.condition("g", "Ready")?.status).toBe("True");
}

describe("where two functions must share a switch", () => {
  test.each([{ bandwidth: 500 }, { maxLatency: "0.1ms" }])("for %j, their standbys share one too", async (limit) => {
    const rig = await tied({ standby: 1 }, { standby: 1 }, ["s3", "s4"], limit);
    expect([rig.standbyPlaces("g-f"), rig.standbyPlaces("g-h")]).toEqual([["s4"], ["s4"]]);
    expect(rig.events("OutsideLimits")).toEqual([]);
    await expectHealedOnS4(rig);
  });

  test("the standby of one goes where the other could follow", async () => {
    const rig = await tied({ standby: 1 }, {}, ["s3", "s4"]);
    expect(rig.standbyPlaces("g-f")).toEqual(["s4"]);
    await expectHealedOnS4(rig);
  });

  test("a standby that finds no such place says so, and once promoted is moved to where the other fits", async () => {
    const rig = await tied({ standby: 1, ...STATEFUL }, {}, ["s3", "s5"]);
    expect(rig.events("OutsideLimits")[0]?.message).toMatch(/after the loss of s2, link 1 .* needs bandwidth 500/);
    await expectHealedOnS4(rig);
  });

  test("standbys that were promoted apart are brought together", async () => {
    await expectHealedOnS4(await tied({ standby: 1 }, { standby: 1 }, ["s3", "s5"]));
  });

  test.each([0, 1])(
    "the graph takes room that comes later from its next standby (the other has %i)",
    async (standby) => {
      const rig = await tied({ standby: 1 }, { standby }, ["s3", "s5"]);
      await rig.edit("P4Target", "s4", { verb: "cordon", unschedulable: true });
      await rig.kill("s2");
      await rig.advance(60_000);
      expect(rig.condition("g", "Ready")?.status).toBe("False");
      await rig.edit("P4Target", "s4", { verb: "cordon", unschedulable: false });
      await expectHealedOnS4(rig);
    },
  );
});

test("under a spreadBy, a standby goes to the zone that has no replica", async () => {
  const zones = Object.entries({ s1: "a", s2: "a", s3: "b", s4: "b", s5: "c" });
  const rig = new MovesRig(Object.fromEntries(zones.map(([name, zone]) => [name, { slots: 4, labels: { zone } }])));
  await rig.apply(deployment("d", { replicas: 2, standby: 1, spreadBy: "zone" }));
  expect([rig.places("d"), rig.standbyPlaces("d")]).toEqual([["s1", "s3"], ["s5"]]);
});
