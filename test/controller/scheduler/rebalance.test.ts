import { describe, expect, test, vi } from "vitest";
import * as solver from "../../../controller/scheduler/solver/solve.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { checkCables } from "../histories/invariants.ts";
import { deployment } from "../workloads/rig.ts";
import { chainOf, MovesRig } from "./moves-rig.ts";

/** A line s1-s2-s3, with a graph whose traffic enters and leaves at s1 and whose functions are on s3. */
async function farFromHome(functions: Record<string, object>, limits: object[] = []): Promise<MovesRig> {
  const rig = new MovesRig({ s1: 2, s2: 2, s3: 2 });
  await rig.link("s1-s2", "s2-s3");
  await rig.attach("g", "s1", "s1");
  await rig.applyOn(["s3"], chainOf("g", functions, limits));
  return rig;
}

describe("a rebalance", () => {
  test("moves functions one at a time with their state, and saves what it says", async () => {
    const rig = await farFromHome({ f: { p4File: "builtin:stateful-firewall" }, h: {} }, [
      { bandwidth: 20 },
      { bandwidth: 20 },
      { bandwidth: 20 },
    ]);
    rig.onCommit = () => {
      checkCables(rig.fleet);
      expect(rig.fleet.list("NetworkFunction").length).toBeLessThanOrEqual(3);
      expect([rig.get("ServiceGraph", "g").status.phase, rig.condition("g", "Routed")?.status]).toEqual([
        "Running",
        "True",
      ]);
    };
    expect(await rig.rebalance("g")).toMatchObject({
      cost: 800,
      newCost: 0,
      saving: 800,
      moves: [{ step: 1 }, { step: 2 }],
    });
    await rig.settle();
    expect([rig.places("g-f"), rig.places("g-h"), rig.get("ServiceGraph", "g").status.cost]).toEqual([
      ["s1"],
      ["s1"],
      0,
    ]);
    expect(rig.events("StateReset")).toEqual([]);
    expect((await rig.rebalance("g"))?.moves).toEqual([]);
  });

  test("moves functions that must share a switch in one step", async () => {
    const rig = await farFromHome({ f: {}, h: {} }, [{}, { maxLatency: "0.1ms" }]);
    expect((await rig.rebalance("g"))?.moves).toMatchObject([{ step: 1 }, { step: 1 }]);
    await rig.settle();
    expect([rig.places("g-f"), rig.places("g-h")]).toEqual([["s1"], ["s1"]]);
  });

  test("moves no one else's NF, and says which of its own stay", async () => {
    const rig = await farFromHome({ f: {}, h: { p4File: "builtin:stateful-firewall", carryState: false } });
    await rig.run("other", "s1");
    expect(await rig.rebalance("g")).toMatchObject({
      moves: [],
      staying: [{ reason: "has state that a move would lose" }],
    });
  });

  test("settles for free room where the cheapest placement needs a swap", async () => {
    const rig = new MovesRig({ s1: 1, s2: 1, s3: 1, s4: 0 });
    await rig.link("s1-s2", "s2-s3", "s3-s4");
    await rig.attach("g", "s4", "s1");
    const graph = chainOf("g", { f: {}, h: {} }, [{ bandwidth: 1 }, { bandwidth: 1 }, { bandwidth: 1 }]);
    await rig.applyOn(["s1", "s3"], graph);
    await rig.attach("g", "s1", "s4");
    const before = rig.get("ServiceGraph", "g").status.cost ?? 0;
    const outcome = await rig.rebalance("g");
    await rig.settle();
    expect(rig.get("ServiceGraph", "g").status.cost).toBe(outcome?.newCost);
    expect(outcome?.newCost).toBeLessThan(before);
  });

  test("evens out a Deployment's spread", async () => {
    const rig = new MovesRig({ s1: 4, s2: 4, s3: 4 });
    await rig.applyOn(["s1"], deployment("d", { replicas: 4, spreadBy: "target" }));
    expect(await rig.rebalance("d", "NetworkFunctionDeployment")).toMatchObject({
      spread: "evened",
      moves: { length: 2 },
    });
    await rig.settle();
    expect(rig.places("d")).toEqual(["s1", "s1", "s2", "s3"]);
  });

  test("evens out a function's spread, though that costs more", async () => {
    const rig = new MovesRig({ s1: 4, s2: 4, s3: 4 });
    await rig.link("s1-s2", "s2-s3");
    await rig.attach("g", "s1", "s1");
    await rig.applyOn(["s1"], chainOf("g", { f: { replicas: 3, spreadBy: "target" } }));
    expect(await rig.rebalance("g")).toMatchObject({ spread: "evened", cost: 0, moves: { length: 2 } });
    await rig.settle();
    expect(rig.places("g-f")).toEqual(["s1", "s2", "s3"]);
    expect((await rig.rebalance("g"))?.moves).toEqual([]);
  });

  test("is called off by an edit of the graph, and is not started twice", async () => {
    const rig = await farFromHome({ f: {}, h: {} });
    await rig.rebalance("g");
    expect((await rig.rebalance("g"))?.skipped).toBe("it is being moved already");
    await rig.apply(chainOf("g", { f: {}, h: {} }, [{ bandwidth: 1 }]));
    expect([rig.events("MovesAbandoned").length, rig.condition("g", "Ready")?.status]).toEqual([1, "True"]);
  });

  test("is called off by a ScalingPolicy's step, and says so", async () => {
    const rig = new MovesRig({ s1: 4, s2: 4, s3: 4 });
    const policy = manifest("ScalingPolicy", "p", { targets: ["d"], maxInstances: 5, defaultInstances: 3 });
    await rig.applyOn(["s1"], deployment("d", { replicas: 3, spreadBy: "target" }), policy);
    await rig.rebalance("d", "NetworkFunctionDeployment");
    await rig.edit("ScalingPolicy", "p", { verb: "scale", to: 4 });
    expect(rig.events("MovesAbandoned")[0]?.message).toMatch(/because ScalingPolicy p has scaled it from 3 to 4$/);
  });

  test("gives up no standby for a saving", async () => {
    const rig = await farFromHome({ f: { standby: 1 } });
    for (const name of ["s2", "s3"]) await rig.edit("P4Target", name, { verb: "cordon", unschedulable: true });
    expect([rig.standbyPlaces("g-f"), (await rig.rebalance("g"))?.moves]).toEqual([["s1"], []]);
  });

  test("brings a graph back within its limits after a cut, and skips one that no placement helps", async () => {
    const rig = new MovesRig({ s1: 0, s2: 1, s3: 1 });
    await rig.link("s1-s2", "s1-s3", "s2-s3");
    await rig.attach("g", "s1", "s1");
    await rig.applyOn(["s2"], chainOf("g", { f: {} }, [{ maxLatency: "1ms" }]));
    await rig.apply(nf("guest"));
    await rig.delete("Link", "s1-s2");
    expect((await rig.rebalance("g"))?.skipped).toMatch(/^it is not Ready: .*cannot keep maxLatency/);
    await rig.delete("NetworkFunction", "guest");
    await rig.advance(60_000);
    expect(await rig.rebalance("g")).toMatchObject({ limits: "restored", moves: [{ from: "s2", to: "s3" }] });
    await rig.settle();
    expect(rig.condition("g", "Ready")?.status).toBe("True");
  });

  test("refuses what is not a graph or a Deployment of its own", async () => {
    const rig = await farFromHome({ f: {} });
    await expect(rig.rebalance("g-f", "NetworkFunctionDeployment")).rejects.toThrow(
      "g-f is a function of graph g; rebalance that",
    );
    await expect(rig.rebalance("s1", "P4Target")).rejects.toThrow("a P4Target cannot be rebalanced");
  });
});

describe("a graph's status", () => {
  test("says that a much cheaper placement exists after a switch has come back, until it is taken", async () => {
    const rig = new MovesRig({ s1: 0, s2: 1, s3: 1, s4: 0 });
    await rig.link("s1-s2", "s2-s4", "s1-s4", "s1-s3");
    await rig.attach("g", "s1", "s4");
    await rig.apply(chainOf("g", { f: {} }));
    await rig.kill("s2");
    await rig.advance(10_000);
    expect([rig.places("g-f"), rig.condition("g", "CheaperPlacement")]).toEqual([["s3"], undefined]);
    await rig.revive("s2");
    await rig.advance(3000);
    expect(rig.condition("g", "CheaperPlacement")?.message).toMatch(
      /1 move would lower its cost from 30 to 20; run p4fleet rebalance g$/,
    );
    await rig.rebalance("g");
    await rig.advance(60_000);
    expect([rig.places("g-f"), rig.condition("g", "CheaperPlacement")]).toEqual([["s2"], undefined]);
  });

  test("says so too when the graph's own standby has taken that switch, and the two then change places", async () => {
    const rig = new MovesRig({ s1: 0, s2: 1, s3: 1, s4: 0 });
    await rig.link("s1-s2", "s2-s4", "s1-s4", "s1-s3");
    await rig.attach("g", "s1", "s4");
    await rig.apply(chainOf("g", { f: { standby: 1 } }));
    await rig.kill("s2");
    await rig.revive("s2");
    await rig.advance(3000);
    expect([rig.standbyPlaces("g-f"), rig.condition("g", "CheaperPlacement")?.status]).toEqual([["s2"], "True"]);
    await rig.rebalance("g");
    await rig.settle();
    expect([rig.places("g-f"), rig.standbyPlaces("g-f")]).toEqual([["s2"], ["s3"]]);
  });

  test("follows the room that other NFs take and free", async () => {
    const rig = await farFromHome({ f: {} });
    await rig.apply(...["s1", "s1", "s2", "s2"].map((targetName, at) => nf(`n${at}`, { targetName })));
    await rig.advance(10_000);
    expect(rig.condition("g", "CheaperPlacement")).toBeUndefined();
    await rig.delete("NetworkFunction", "n0");
    await rig.advance(10_000);
    expect(rig.condition("g", "CheaperPlacement")?.status).toBe("True");
  });

  test("costs no solve when NFs come and go around a graph that is well placed, or one that waits in a full fleet", async () => {
    const rig = new MovesRig({ s1: 2, s2: 2 });
    await rig.link("s1-s2");
    await rig.attach("g", "s1", "s2");
    await rig.apply(chainOf("g", { f: {} }), nf("huge", { resources: { requests: { slots: 9 } } }));
    await rig.advance(60_000);
    const solves = vi.spyOn(solver, "solveAsync");
    for (let round = 0; round < 5; round++) {
      await rig.apply(nf("visitor"));
      await rig.delete("NetworkFunction", "visitor");
      await rig.advance(60_000);
    }
    expect(solves).not.toHaveBeenCalled();
    await rig.link("s2-s1");
    await rig.advance(60_000);
    expect(solves).toHaveBeenCalled();
    solves.mockRestore();
  });
});
