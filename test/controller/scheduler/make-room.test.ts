import { describe, expect, test } from "vitest";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { plan } from "../../../controller/engine/plan/plan.ts";
import { Scope } from "../../../controller/server/security/scope.ts";
import { isTrue } from "../../../resources/conditions.ts";
import { chain, endpoint, manifest, nf } from "../../support/manifests.ts";
import { checkCables } from "../histories/invariants.ts";
import { deployment } from "../workloads/rig.ts";
import { chainOf, cpu, fragmented, MovesRig, moved, PREEMPTS, STATEFUL, sized } from "./moves-rig.ts";

describe("an NF that fits nowhere", () => {
  test("gets room by one move, which carries the replica's state and never leaves it unavailable", async () => {
    const rig = await fragmented(STATEFUL);
    rig.onCommit = () =>
      expect(["a", "b"].map((name) => rig.deployment(name).status.availableReplicas)).not.toContain(0);
    await rig.apply(nf("big", cpu(4)));
    expect(rig.get("NetworkFunction", "big").status.phase).toBe("Running");
    expect(rig.places("a")).toEqual(rig.places("b"));
    expect([moved(rig).length, rig.events("StateCarried").length, rig.events("StateReset").length]).toEqual([1, 1, 0]);
    expect(rig.planOf("NetworkFunction", "big")).toBeUndefined();
  });

  test("has one large replica moved for it, and not two small ones", async () => {
    const rig = sized(4, 4, 3);
    for (const name of ["a", "b"]) await rig.run(name, "s1", cpu(1));
    await rig.run("c", "s2", cpu(3));
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), moved(rig)]).toEqual([["s2"], ["c"]]);
  });

  test("gets room by a chain of moves, each into the room of the one before, across a restart", async () => {
    const rig = sized(3, 2, 1);
    await rig.run("a", "s1", cpu(2));
    await rig.run("b", "s2", cpu(1));
    rig.submit(nf("big", cpu(3)));
    await rig.decide();
    expect(rig.planOf("NetworkFunction", "big")?.steps).toMatchObject([
      [{ from: "s2", to: "s3" }],
      [{ from: "s1", to: "s2" }],
    ]);
    expect(rig.why("big")).toMatch(/^room is being made for it, with 2 moves to go/);
    await rig.restart();
    expect([...rig.where("big"), ...rig.places("a"), ...rig.places("b")]).toEqual(["s1", "s2", "s3"]);
  });

  test("has nothing moved for it unless that is enough", async () => {
    const rig = sized(4, 1, 1, 1);
    await rig.run("a", "s1", cpu(1));
    await rig.run("b", "s1", cpu(2));
    await rig.apply(nf("big", cpu(4)));
    await rig.advance(120_000);
    expect([rig.where("big"), moved(rig)]).toEqual([["-"], []]);
  });

  test.each([
    ["have a higher priority", { priority: 1 }, { priority: 1 }],
    ["are pinned", { targetName: "s1" }, { targetName: "s2" }],
    ["would lose their state", { ...STATEFUL, carryState: false }, { ...STATEFUL, carryState: false }],
  ])("waits behind replicas that %s", async (_, a, b) => {
    const rig = await fragmented(a, b);
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), moved(rig)]).toEqual([["-"], []]);
  });

  test("does not have a replica moved to where its traffic cannot follow", async () => {
    const rig = await fragmented({}, { targetName: "s2" });
    await rig.apply(endpoint("h1", "s1:101"), endpoint("h2", "s1:102"), ...chain("h1", "a", "h2"), nf("big", cpu(4)));
    expect(rig.where("big")).toEqual(["-"]);
    await rig.link("s1-s2");
    expect(rig.where("big")).toEqual(["s1"]);
  });

  test("keeps the room from NFs that come while it is being made", async () => {
    const rig = await fragmented();
    rig.submit(nf("big", cpu(4)));
    for (let step = 0; rig.where("big")[0] === "-"; step++) {
      expect(step).toBeLessThan(20);
      await rig.step();
      rig.submit(nf(`thief-${step}`, cpu(1, { priority: 9 })));
    }
    await rig.settle();
    expect(rig.where("thief-0")).toEqual(["-"]);
  });

  test("waits out the minute in which a replica has been moved once", async () => {
    const rig = await fragmented();
    await rig.apply(nf("big", cpu(4)));
    const [freed] = rig.where("big");
    await rig.delete("NetworkFunction", "big");
    await rig.apply(nf("next", cpu(4, { ...PREEMPTS, targetName: freed === "s1" ? "s2" : "s1" })));
    await rig.advance(59_000);
    expect([rig.where("next"), moved(rig).length]).toEqual([["-"], 1]);
    await rig.advance(2000);
    expect(rig.where("next")).not.toEqual(["-"]);
    expect(rig.events("Preempted")).toEqual([]);
  });

  test("calls off the moves when it is deleted", async () => {
    const rig = await fragmented();
    rig.submit(nf("big", cpu(4)));
    await rig.decide();
    await rig.delete("NetworkFunction", "big");
    expect([rig.places("a"), rig.places("b")]).toEqual([["s1"], ["s2"]]);
  });

  test("gives up a plan whose later step has lost its target, and makes another", async () => {
    const rig = sized(3, 2, 1);
    await rig.run("a", "s1", cpu(2));
    await rig.run("b", "s2", cpu(1));
    rig.submit(nf("big", cpu(3)));
    await rig.decide();
    await rig.edit("P4Target", "s2", { verb: "cordon", unschedulable: true });
    expect([rig.events("MovesAbandoned").length, rig.places("a"), rig.places("b")]).toEqual([1, ["s1"], ["s2"]]);
    await rig.edit("P4Target", "s2", { verb: "cordon", unschedulable: false });
    expect(rig.where("big")).toEqual(["s1"]);
  });

  test.each([
    ["cordoned", { verb: "cordon", unschedulable: true }],
    ["tainted", { verb: "taint", add: [{ key: "faulty", effect: "NoSchedule" }], remove: [], overwrite: false }],
  ] as const)(
    "gives up its plan when the target that is being cleared is %s, unless it names that",
    async (_, edit) => {
      for (const targetName of [undefined, "s1"]) {
        const rig = sized(3, 2, 1);
        await rig.run("a", "s1", cpu(2));
        await rig.run("b", "s2", cpu(1));
        rig.submit(nf("big", cpu(3, { targetName })));
        await rig.decide();
        await rig.edit("P4Target", "s1", edit);
        expect([...rig.where("big"), ...rig.places("a")]).toEqual(targetName ? ["s1", "s2"] : ["-", "s1"]);
      }
    },
  );

  test("has no replica moved onto the target of its standby", async () => {
    const rig = sized(4, 4);
    await rig.apply(deployment("a", { standby: 1, nf: cpu(2) }));
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), rig.deployment("a").status.readyStandbys]).toEqual([["-"], 1]);
  });

  test("has no replica moved so that a spread becomes uneven", async () => {
    const rig = sized(4, 4);
    await rig.apply(deployment("a", { replicas: 2, spreadBy: "target", nf: cpu(2) }));
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), rig.places("a")]).toEqual([["-"], ["s1", "s2"]]);
  });
});

describe("a graph that fits nowhere", () => {
  test("gets one target cleared for functions that must share it", async () => {
    const rig = new MovesRig({ s1: 2, s2: 2 });
    await rig.link("s1-s2");
    await rig.attach("g", "s1", "s2");
    await rig.run("a", "s1");
    await rig.run("b", "s2");
    await rig.apply(chainOf("g", { f: {}, h: {} }, [{}, { maxLatency: "0.1ms" }]));
    expect([rig.condition("g", "Ready")?.status, moved(rig).length]).toEqual(["True", 1]);
  });

  test("spreads its replicas over the targets that its plan keeps for them", async () => {
    const rig = sized(4, 4, 2);
    await rig.link("s1-s2", "s2-s3");
    await rig.attach("g", "s1", "s2");
    await rig.run("a", "s1", cpu(2));
    await rig.apply(chainOf("g", { f: cpu(4, { replicas: 2, spreadBy: "target" }) }));
    expect([rig.places("g-f"), rig.planOf("ServiceGraph", "g")]).toEqual([["s1", "s2"], undefined]);
  });

  test("gets the bandwidth that another graph's detour takes", async () => {
    const rig = new MovesRig({ s1: 4, s2: 4 });
    await rig.link("s1-s2");
    await rig.attach("old", "s1", "s1");
    await rig.attach("new", "s1", "s2");
    rig.onCommit = () => checkCables(rig.fleet);
    await rig.applyOn(["s2"], chainOf("old", { f: {} }, [{ bandwidth: 40 }, { bandwidth: 40 }]));
    await rig.apply(chainOf("new", { f: {} }, [{ bandwidth: 90 }, { bandwidth: 90 }]));
    expect(rig.places("old-f")).toEqual(["s1"]);
    for (const name of ["old", "new"]) expect(rig.condition(name, "Ready")?.status).toBe("True");
  });
});

describe("a drain", () => {
  const TIED = [{}, { maxLatency: "0.1ms" }];
  async function triangle(targets: Record<string, number>): Promise<MovesRig> {
    const rig = new MovesRig(targets);
    await rig.link("s1-s2", "s2-s3", "s1-s3");
    await rig.attach("g", "s1", "s3");
    return rig;
  }
  const drain = (rig: MovesRig, name: string) => rig.edit("P4Target", name, { verb: "drain", force: false });

  test.each([
    ["a latency", TIED, {}],
    ["a bandwidth", [{}, { bandwidth: 500 }], {}],
    ["a latency, with their state", TIED, STATEFUL],
  ])("moves functions together that share a switch for %s", async (_, limits, spec) => {
    const rig = await triangle({ s1: 1, s2: 2, s3: 2 });
    await rig.applyOn(["s2"], chainOf("g", { f: spec, h: spec }, limits));
    await drain(rig, "s2");
    expect([rig.places("g-f"), rig.places("g-h"), rig.events("StateReset")]).toEqual([["s3"], ["s3"], []]);
    expect(rig.condition("g", "Ready")?.status).toBe("True");
  });

  test("moves them together though another function has nowhere to go", async () => {
    const rig = await triangle({ s1: 0, s2: 3, s3: 2 });
    await rig.applyOn(["s2"], chainOf("g", { f: {}, h: {}, k: {} }, TIED));
    await drain(rig, "s2");
    expect([rig.places("g-f"), rig.places("g-h"), rig.places("g-k")]).toEqual([["s3"], ["s3"], ["-", "s2"]]);
  });

  test("takes along a function from another switch, to which the drained one must stay near", async () => {
    const rig = new MovesRig({ s1: 1, s2: 1, s3: 0, s4: 2 });
    await rig.link("s1-s2", "s2-s3", "s3-s4");
    await rig.attach("g", "s1", "s4");
    await rig.applyOn(["s1", "s2"], chainOf("g", { f: {}, h: {} }, [{}, { maxLatency: "1ms" }]));
    await drain(rig, "s1");
    expect([rig.places("g-f"), rig.places("g-h")]).toEqual([["s4"], ["s4"]]);
    expect(rig.condition("g", "Ready")?.status).toBe("True");
  });

  test("of two switches at once moves every replica", async () => {
    const rig = await triangle({ s1: 4, s2: 4, s3: 4 });
    await rig.applyOn(["s2"], chainOf("g", { f: { replicas: 2 }, h: { replicas: 2 } }, TIED));
    const both = ["s1", "s2"].map((name) => ({ kind: "P4Target" as const, name }));
    applyEdit(rig.fleet, both, { verb: "drain", force: false });
    await rig.settle();
    expect([...rig.places("g-f"), ...rig.places("g-h")]).toEqual(["s3", "s3", "s3", "s3"]);
  });
});

describe("the plan", () => {
  test("is shown by a dry run, which moves nothing", async () => {
    const rig = await fragmented({}, { targetName: "s2" });
    const { plan } = await dryRun(rig.fleet, [nf("big", cpu(4))]);
    const [{ metadata } = { metadata: {} }] = rig.replicas("a");
    expect(plan.roomMade).toMatchObject([
      { name: "big", moves: [{ step: 1, name: Object(metadata).name, from: "s1", to: "s2" }] },
    ]);
    expect([plan.pending, rig.places("a")]).toEqual([[], ["s1"]]);
  });

  test("is shown by `plan`", async () => {
    const targets = ["s1", "s2"].map((name) => ({
      ...manifest("P4Target", name, {}),
      status: { allocatable: { cpu: 4 } },
    }));
    const made = await plan([...targets, deployment("a", { replicas: 2, nf: cpu(2) }), nf("big", cpu(4))], { atMs: 0 });
    expect([made.plan.pending, made.plan.roomMade?.[0]?.moves.length]).toEqual([[], 1]);
  });

  test("does not tell a tenant whose replicas move, nor their owner for whom", async () => {
    const rig = await fragmented();
    const scope = new Scope({ name: "acme", role: "tenant", namespace: "acme" } as ConstructorParameters<
      typeof Scope
    >[0]);
    const big = manifest("NetworkFunction", "big", { p4File: "builtin:wire", ...cpu(4) }, { namespace: "acme" });
    const preview = scope.preview((await dryRun(rig.fleet, [big])).plan);
    rig.submit(big);
    await rig.decide();
    const of = (namespace: string) => rig.fleet.everything().filter(({ metadata }) => metadata.namespace === namespace);
    const mover = rig.fleet.list("NetworkFunction").find((each) => isTrue(each, "DisruptionTarget"))?.metadata;
    const seen = JSON.stringify([preview, of("acme").map((each) => scope.view(each))]);
    expect(preview.roomMade?.[0]?.moves).toHaveLength(1);
    for (const secret of [mover?.name, mover?.uid, "default"]) expect(seen).not.toContain(secret);
    expect(JSON.stringify(of("default"))).not.toMatch(/acme|big/);
  });
});
