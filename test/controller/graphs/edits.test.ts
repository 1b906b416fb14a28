import { describe, expect, test } from "vitest";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { conditionOf, isCurrentlyTrue } from "../../../resources/conditions.ts";
import { seeded } from "../../bmv2/switch/seeded.ts";
import { config, manifest, nf } from "../../support/manifests.ts";
import { SimulatedFleet } from "../steering/simulated-fleet.ts";
import { chain, endpoint, GraphRig, graph, wire } from "./rig.ts";

const NOWHERE = wire({ targetSelector: { site: "new" } });
const chainOf = (functions) => graph("g", { functions, chain: ["h1", ...Object.keys(functions), "h2"] });
const WEB = { isIp: 1, tosBits: 4 };

async function running(written) {
  const world = new SimulatedFleet(
    ["s1", "s2", "s3"],
    [
      ["s1:11", "s2:11"],
      ["s2:12", "s3:12"],
      ["s1:13", "s3:13"],
    ],
  );
  world.apply(endpoint("h1", "s1:1"), endpoint("h2", "s3:1"), endpoint("h3", "s3:2"), written);
  await world.settle();
  const { below } = seeded(1);
  const fates = (fields) => [...new Set(world.fates("s1", 0, 1, fields))];
  return {
    world,
    fates,
    graph: () => world.fleet.get("ServiceGraph", "g", "default"),
    problem: () => conditionOf(world.fleet.get("ServiceGraph", "g", "default"), "Ready").message,
    /** On the way, a packet from h1 may meet only the `allowed` fates, and in the end only the last. */
    async apply(manifests, ...allowed) {
      world.apply(manifests);
      await world.settle(
        () => below(60),
        () => expect(allowed).toEqual(expect.arrayContaining(fates())),
      );
      expect(fates()).toEqual(allowed.slice(-1));
    },
  };
}

const ROOM = manifest("P4Target", "s2", {}, { labels: { site: "new" } });

describe("a running graph goes on as it is", () => {
  test.each([
    ["is inserted", { a: wire(), x: NOWHERE }, "g-a g-x s3:1"],
    ["comes first", { x: NOWHERE, a: wire() }, "g-x g-a s3:1"],
    ["replaces another", { x: NOWHERE }, "g-x s3:1"],
    ["comes with one that fits", { y: wire(), a: wire(), x: NOWHERE }, "g-y g-a g-x s3:1"],
  ])("while a function that %s fits nowhere, and takes it once it does", async (_, functions, fate) => {
    const rig = await running(chainOf({ a: wire() }));
    await rig.apply(chainOf(functions), "g-a s3:1");
    expect(rig.world.fates("s3", 0, 1)).toEqual(["g-a s1:1"]);
    expect(rig.problem()).toMatch(/x.* not in effect, and revision 1 goes on running: .*undo graph\/g --to-revision 1/);
    expect(rig.graph().status.phase).toBe("Running");

    // Rules change one by one, so a packet may pass some of the new functions and some of the old.
    await rig.apply(ROOM, "g-a s3:1", "g-y g-a s3:1", "g-a g-x s3:1", fate);
    expect(isCurrentlyTrue(rig.graph(), "Ready")).toBe(true);
    expect(rig.world.fleet.list("NetworkFunction")).toHaveLength(Object.keys(functions).length);
  });

  test("while a new function waits for its config, and keeps the other functions' old specs", async () => {
    const rig = await running(chainOf({ a: wire() }));
    const programs = () => rig.world.fleet.list("NetworkFunction").map(({ spec }) => spec.p4File);
    await rig.apply(chainOf({ a: { p4File: "builtin:monitor" }, x: wire({ configRef: "late" }) }), "g-a s3:1");
    expect(programs()).not.toContain("builtin:monitor");
    expect(rig.problem()).toMatch(/function x is not in effect.*no NetworkFunctionConfig called late/);
    await rig.apply(config("late", {}), "g-a s3:1", "g-a g-x s3:1");
    expect(programs()).toContain("builtin:monitor");
  });

  test("while a function that had no replicas is linked in and fits nowhere", async () => {
    const functions = { a: wire(), x: { ...NOWHERE, replicas: 0 } };
    const rig = await running(graph("g", { functions, chain: ["h1", "a", "h2"] }));
    await rig.apply(chainOf({ a: wire(), x: NOWHERE }), "g-a s3:1");
    await rig.apply(ROOM, "g-a s3:1", "g-a g-x s3:1");
  });

  test("while a version with other ports fits nowhere", async () => {
    const rig = await running(chainOf({ a: wire() }));
    const links = [
      { from: "h1", to: "a:left" },
      { from: "a:right", to: "h2" },
    ];
    await rig.apply(graph("g", { functions: { a: { ...NOWHERE, ports: { left: 1, right: 2 } } }, links }), "g-a s3:1");
    expect(rig.problem()).toMatch(/function a is not in effect/);
    await rig.apply(ROOM, "dropped", "g-a dropped", "g-a s3:1");
    expect(isCurrentlyTrue(rig.graph(), "Ready")).toBe(true);
  });

  test("while a function that may take over a removed one's work fits nowhere, and is mended meanwhile", async () => {
    const rig = await running(chainOf({ a: wire({ replicas: 2 }), fw: wire() }));
    const old = rig.world.fleet.list("NetworkFunction").filter(({ metadata }) => metadata.name.startsWith("g-a-"));
    await rig.apply(chainOf({ a: { ...NOWHERE, replicas: 2 } }), "g-a g-fw s3:1");
    expect(rig.problem()).toMatch(/function a is not in effect, and revision 1 goes on running/);

    for (const each of old)
      rig.world.fleet.delete(rig.world.fleet.get("NetworkFunction", each.metadata.name, "default"));
    await rig.world.settle();
    expect(rig.fates()).toEqual(["g-a g-fw s3:1"]);

    const hasOld = () =>
      rig.world.fleet
        .list("NetworkFunction")
        .some(({ metadata, spec }) => /^g-a-/.test(metadata.name) && !spec.targetSelector);
    rig.world.apply(ROOM);
    await rig.world.settle(undefined, () => hasOld() && expect(rig.fates()).toEqual(["g-a g-fw s3:1"]));
    expect([rig.fates(), rig.problem()]).toEqual([["g-a s3:1"], undefined]);
  });

  test("until a function has lost the port that led to a removed one", async () => {
    const links = [
      { from: "h1", to: "a:in" },
      { from: "a:out", to: "h2" },
    ];
    const aside = [
      { from: "a:aux", to: "b:in" },
      { from: "b:out", to: "h3" },
    ];
    const functions = { a: wire({ ports: { in: 1, out: 2, aux: 3 } }), b: wire() };
    const rig = await running(graph("g", { functions, links: [...links, ...aside] }));
    await rig.apply(graph("g", { functions: { a: wire() }, links }), "g-a s3:1");
    expect([rig.problem(), rig.world.fleet.list("NetworkFunction").length]).toEqual([undefined, 1]);
  });

  test("through further edits, and is mended when its switch dies", async () => {
    const rig = await running(chainOf({ a: wire({ targetName: "s2" }) }));
    await rig.apply(chainOf({ a: wire() }), "g-a s3:1");
    rig.world.apply(["s1", "s3"].map((name) => manifest("P4Target", name, { unschedulable: true })));
    await rig.apply(chainOf({ b: wire() }), "g-a s3:1", "g-b s3:1");
    rig.world.apply(["s1", "s3"].map((name) => manifest("P4Target", name, { unschedulable: false })));
    await rig.apply(chainOf({ x: NOWHERE }), "g-b s3:1");
    await rig.apply(chainOf({ y: NOWHERE }), "g-b s3:1");
    expect(rig.world.fleet.get("NetworkFunctionDeployment", "g-x", "default")).toBeUndefined();
    rig.world.kill("s2");
    await rig.world.settle();
    expect(rig.fates()).toEqual(["g-b s3:1"]);
    expect(rig.problem()).toMatch(/function y is not in effect/);
  });

  test("and undo removes what the edit made, without a packet's loss", async () => {
    const rig = await running(chainOf({ a: wire() }));
    const rules = () => rig.world.fleet.list("FlowRule").map(({ metadata, spec }) => [metadata.uid, spec]);
    const before = rules();
    await rig.apply(chainOf({ a: wire(), x: NOWHERE }), "g-a s3:1");
    applyEdit(rig.world.fleet, [{ kind: "ServiceGraph", name: "g", namespace: "default" }], { verb: "undo" });
    await rig.apply([], "g-a s3:1");
    expect([rules(), rig.problem()]).toEqual([before, undefined]);
    expect(rig.world.fleet.list("NetworkFunctionDeployment")).toHaveLength(1);
  });

  test("while its functions are to change places and an agent is silent", async () => {
    const [a, b] = [wire({ targetName: "s2" }), wire({ targetName: "s3" })];
    const rig = await running(chainOf({ a, b }));
    rig.world.silence("s2");
    await rig.apply(chainOf({ b, a }), "g-a g-b s3:1");
    expect(rig.problem()).toContain("the agent of s2");
    rig.world.connect("s2");
    await rig.world.settle();
    expect(rig.fates()).toEqual(["g-b g-a s3:1"]);
  });
});

describe("a link that is deleted in an edit that cannot run", () => {
  const through = (name) => [
    { from: "h1", to: `${name}:in` },
    { from: `${name}:out`, to: "h2" },
  ];
  const aside = { from: "h1", to: "h3", match: { tosBits: 4 } };

  test("stops at once, falls through to no other, and comes back with an edit that has it", async () => {
    const rig = await running(graph("g", { functions: { a: wire() }, links: [aside, ...through("a")] }));
    expect(rig.fates(WEB)).toEqual(["s3:2"]);
    await rig.apply(graph("g", { functions: { x: NOWHERE }, links: through("x") }), "g-a s3:1");
    expect([rig.fates(WEB), rig.world.fates("s3", 0, 2, WEB)]).toEqual([["dropped"], ["dropped"]]);
    await rig.apply(graph("g", { functions: { x: NOWHERE }, links: [aside, ...through("x")] }), "g-a s3:1");
    expect(rig.fates(WEB)).toEqual(["s3:2"]);

    await rig.apply(graph("g", { functions: { x: NOWHERE }, links: through("x") }), "g-a s3:1");
    await rig.apply(ROOM, "g-a s3:1", "g-x s3:1");
    expect([rig.fates(WEB), rig.problem()]).toEqual([["g-x s3:1"], undefined]);
  });

  test("stops although its packets now go to another host", async () => {
    const rig = await running(graph("g", { links: [{ from: "h1", to: "h3" }] }));
    await rig.apply(graph("g", { functions: { x: NOWHERE }, links: through("x") }), "s3:2", "lost at s3", "dropped");
  });

  test("is not one whose match has only changed", async () => {
    const rig = await running(graph("g", { links: [{ from: "h1", to: "h2" }] }));
    const [there, on] = through("x");
    await rig.apply(
      graph("g", { functions: { x: NOWHERE }, links: [{ ...there, match: { tosBits: 4 } }, on] }),
      "s3:1",
    );
  });
});

describe("a graph's edits", () => {
  const undo = (rig, revision?: number) => rig.edit("ServiceGraph", "g", { verb: "undo", revision });
  const revisions = (rig) => rig.fleet.list("ServiceGraphRevision").map(({ metadata }) => metadata.name);

  test("are named by a dry run when they would not take effect", async () => {
    const rig = await GraphRig.triangle(2, 0, 0);
    await rig.apply(graph("g", chain({ a: {} })));
    const added = await dryRun(rig.fleet, [graph("g", chain({ x: NOWHERE }))]);
    const unmatched = expect.stringContaining("matches no target");
    expect(added.warnings).toEqual([unmatched, expect.stringContaining("graph g: function x is not in effect")]);
    expect(added.plan).toMatchObject({ pending: [{ workload: "g/x" }], removals: [] });
    const changed = await dryRun(rig.fleet, [graph("g", chain({ a: NOWHERE }))]);
    expect(changed.warnings).toEqual([
      unmatched,
      expect.stringMatching(/function a is not in effect as edited.*Recreate.*undo graph\/g/),
    ]);
    const greedy = await dryRun(rig.fleet, [graph("g", chain({ a: {} }, { bandwidth: "10Gbps" }))]);
    expect(greedy.warnings).toEqual([expect.stringMatching(/graph g: link .* needs bandwidth 10Gbps/)]);
    expect((await dryRun(rig.fleet, [graph("g", chain({ a: {}, b: {} }))])).warnings).toEqual([]);
  });

  test("outlast a restart, keep the bandwidth of the running version, and may make room by scaling", async () => {
    const rig = await GraphRig.triangle(2, 0, 0);
    await rig.apply(graph("g", chain({ a: { replicas: 2 } }, { bandwidth: 100 })));
    const { paths } = rig.graph().status;
    await rig.apply(graph("g", chain({ a: { replicas: 2 }, x: {} })));
    await rig.restart();
    expect([rig.graph().status.paths, rig.places("g-x")]).toEqual([paths, ["-"]]);
    await expect(rig.delete("ServiceGraphRevision", "g.1")).rejects.toThrow(/still runs this revision/);
    await rig.advance(5000);
    expect(conditionOf(rig.graph(), "Progressing")?.status).toBe("False");
    await rig.apply(graph("g", chain({ a: {}, x: {} })));
    expect([rig.isReady(), conditionOf(rig.graph(), "Progressing")]).toEqual([true, undefined]);
  });

  test("can be undone to any of the last ten, and to the one that runs", async () => {
    const rig = await GraphRig.triangle(2, 0, 0);
    await rig.apply(graph("g", chain({ a: {} })));
    await expect(undo(rig)).rejects.toThrow("g has no earlier revision; those that it keeps are: 1");
    for (let at = 0; at < 12; at++) rig.submit(graph("g", chain({ [`x${at}`]: NOWHERE })));
    await rig.settle();
    expect(revisions(rig)).toHaveLength(11);
    await expect(undo(rig, 2)).rejects.toThrow(/no revision 2; those that it keeps are: 1, 3, .*13$/);
    await undo(rig, 1);
    expect([Object.keys(rig.graph().spec.functions), rig.isReady()]).toEqual([["a"], true]);
    await expect(rig.edit("NetworkFunctionDeployment", "g-a", { verb: "undo" })).rejects.toThrow(/undo graph\/g/);
    await rig.delete("ServiceGraph", "g");
    expect(revisions(rig)).toEqual([]);
  });

  test("do not free the quota of the version that runs", async () => {
    const rig = await GraphRig.triangle(4, 0, 0);
    await rig.apply(manifest("ResourceQuota", "q", { hard: { slots: 2 } }), graph("g", chain({ a: {}, b: {} })));
    await rig.apply(graph("g", chain({ x: NOWHERE })));
    expect(() => rig.submit(nf("more"))).toThrow(/would have 3 slots/);
  });
});
