import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { residents } from "../../../controller/state/indexes.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { branchesOf } from "../../../resources/flow-rule.ts";
import { parseBandwidth } from "../../../resources/quantity.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { policy, rule } from "../scheduler/rig.ts";
import { at } from "../workloads/rig.ts";
import { cable, chain, endpoint, GraphRig, graph } from "./rig.ts";

const direct = (limits: object, [from, to] = ["src", "dst"]) => ({ links: [{ from, to, ...limits }] });
const whyPending = (rig: GraphRig, name: string) =>
  conditionOf(rig.get("NetworkFunctionDeployment", name), "Ready")?.message;
const SECOND = [endpoint("src2", "s1:2"), endpoint("dst2", "s3:2")];

describe("a new graph", () => {
  test("is placed whole or not at all, and as soon as there is room", async () => {
    const rig = await GraphRig.triangle(1, 0, 1);
    await rig.apply(nf("other"), graph("g", chain({ a: {}, b: {} })));
    expect([...rig.places("g-a"), ...rig.places("g-b")]).toEqual(["-", "-"]);
    expect(rig.problem()).toMatch(/function b lacks slots/);
    await rig.delete("NetworkFunction", "other");
    expect(rig.graph().status).toMatchObject({ phase: "Running", cost: 1, optimal: true });
  });

  test.each([
    [{ bandwidth: "2Gbps" }, /link \d .* needs bandwidth 2Gbps/],
    [{ maxLatency: "1ms" }, /link \d .* maxLatency 1ms/],
  ])("names the limit that is in the way: %j", async (limits, reason) => {
    const rig = await GraphRig.triangle(1, 0, 1);
    await rig.apply(graph("g", chain({ a: {} }, limits)));
    expect(rig.problem()).toMatch(reason);
  });

  test("tells each Pending function of its own lack of a target, or that it waits for the others", async () => {
    const rig = await GraphRig.triangle(4, 4, 4);
    const on = (site: string) => ({ targetSelector: { site } });
    await rig.apply(graph("g", chain({ a: {}, b: on("nowhere"), c: on("mars") })));
    expect(whyPending(rig, "g-a")).toMatch(
      /has no place: function a fits on its own, but waits for its graph: function [bc]/,
    );
    expect(whyPending(rig, "g-b")).toMatch(/has no place: function b has no target: 0\/3 targets fit: .*site=nowhere$/);
    expect(whyPending(rig, "g-c")).toMatch(/has no place: function c has no target: 0\/3 targets fit: .*site=mars$/);
  });

  test("that does not fit is placed once an edit has corrected it", async () => {
    const rig = await GraphRig.triangle(3, 0, 0);
    await rig.apply(graph("g", chain({ a: { replicas: 3, targetSelector: { site: "nowhere" } } })));
    await rig.apply(graph("g", chain({ a: { replicas: 3 } })));
    expect([rig.places("g-a"), rig.isReady()]).toEqual([["s1", "s1", "s1"], true]);
  });

  test("waits for an Endpoint", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.apply(graph("g", chain({ a: {} }, {}, ["src2", "dst2"])));
    expect([rig.places("g-a"), rig.problem()]).toEqual([["-"], expect.stringMatching(/no Endpoint called src2/)]);
    await rig.apply(...SECOND);
    expect(rig.isReady()).toBe(true);
  });

  test("takes a dearer path to keep a latency, and steering follows it both ways", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.apply(graph("g", direct({ maxLatency: "5ms" })));
    expect([rig.steered("src"), rig.steered("dst"), rig.graph().status.cost]).toEqual([["s1>s2>s3"], ["s3>s2>s1"], 20]);
  });

  test("gives each pair of replicas an equal share", async () => {
    const rig = await GraphRig.triangle(0, 2, 0);
    await rig.apply(graph("g", chain({ a: { replicas: 2 } }, { bandwidth: "100Mbps" })));
    expect(rig.graph().status.paths.map(({ mbps }) => mbps)).toEqual([50, 50, 50, 50]);
  });

  test("goes by score where the cost is equal", async () => {
    const rig = await GraphRig.triangle(4, 4, 4);
    await rig.apply(nf("busy", { targetName: "s1" }), graph("g", chain({ a: {} })));
    expect(rig.places("g-a")).toEqual(["s3"]);
  });

  test("keeps a filter that depends on where its other functions go", async () => {
    const rig = await GraphRig.triangle(4, 4, 4);
    await rig.apply(policy([rule("all", { Filters: ["anti_affinity"] })]), graph("g", chain({ a: { replicas: 3 } })));
    expect(rig.places("g-a")).toEqual(["s1", "s2", "s3"]);
  });

  test("leaves the slots that a lease has reserved", async () => {
    const rig = await GraphRig.triangle(3, 0, 0);
    const reservations = [{ id: "r", resourceType: "virtual_instance", amount: 2 }];
    await rig.apply(manifest("Lease", "finals", { start: "now", end: at("13:00"), reservations }));
    await rig.apply(graph("g", chain({ a: {}, b: {} })));
    expect(rig.problem()).toMatch(/finals/);
    await rig.until("13:00");
    expect(rig.isReady()).toBe(true);
  });

  test("is checked again if the fleet is written while the solver works", async () => {
    const rig = await GraphRig.triangle(1, 0, 1);
    rig.submit(graph("g", chain({ a: {} })));
    const deciding = rig.decide();
    for (let turn = 0; turn < 3; turn++) await null;
    expect(rig.places("g-a")).toEqual(["-"]);
    rig.submit(manifest("P4Target", "s1", { unschedulable: true }));
    await deciding;
    expect(rig.places("g-a")).toEqual(["s3"]);
  });

  test.each([
    ["Consolidate", "s1,s1,s2,s2"],
    ["Distribute", "s1,s2,s3,s1"],
  ])("ignores the network under %s, as in the paper's Table I", async (placement, wanted) => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.apply(graph("g", { ...chain({ a: {}, b: {}, c: {}, d: {} }, { bandwidth: "2Gbps" }), placement }));
    expect([..."abcd"].flatMap((name) => rig.places(`g-${name}`)).join()).toBe(wanted);
    expect([rig.isReady(), rig.graph().status.optimal]).toEqual([true, false]);
  });
});

describe("bandwidth", () => {
  test("adds up over all graphs, and is free again when one goes", async () => {
    const rig = await GraphRig.triangle(2, 0, 0);
    await rig.apply(
      ...SECOND,
      graph("g", chain({ a: {} }, { bandwidth: "600Mbps" })),
      graph("h", chain({ a: {} }, { bandwidth: "600Mbps" }, ["src2", "dst2"])),
    );
    expect([rig.isReady("g"), rig.problem("h")]).toEqual([true, expect.stringMatching(/600Mbps/)]);
    await rig.delete("ServiceGraph", "g");
    expect(rig.isReady("h")).toBe(true);
  });

  test("is booked in one direction for a link that is oneWay", async () => {
    const rig = await GraphRig.triangle(0, 0, 0);
    const limits = { bandwidth: "1Gbps", oneWay: true };
    await rig.apply(graph("g", direct(limits)), graph("h", direct(limits, ["dst", "src"])));
    expect([rig.paths("g"), rig.paths("h")]).toEqual([["s1>s3"], ["s3>s1"]]);
  });
});

describe("a running graph", () => {
  test("tells a spare replica what is in its own way, and not in another function's", async () => {
    const rig = await GraphRig.triangle(2, 4, 0);
    const functions = (replicas: number) => ({ a: { replicas, targetName: "s1" }, b: { replicas } });
    await rig.apply(graph("g", chain(functions(1), { maxLatency: "20ms" })));
    await rig.setLink("s1-s2", "Down");
    await rig.setLink("s2-s3", "Down");
    await rig.apply(graph("g", chain(functions(2), { maxLatency: "20ms" })));
    expect(whyPending(rig, "g-a")).toMatch(/has no place: function a has no target/);
    expect(whyPending(rig, "g-b")).toMatch(/has no place: link \d \(.*b:.*\) has no path/);
  });

  test("is routed around a cut link, and back when it is mended", async () => {
    const rig = await GraphRig.triangle(1, 0, 0);
    await rig.apply(graph("g", chain({ a: {} }, { bandwidth: "50Mbps" })));
    await rig.setLink("s1-s3", "Down");
    expect([rig.paths(), rig.graph().status.cost, rig.isReady()]).toEqual([["s1", "s1>s2>s3"], 1000, true]);
    await rig.setLink("s1-s3", "Up");
    expect(rig.paths()).toEqual(["s1", "s1>s3"]);
  });

  test("books the detour that its rules have taken, so that traffic moves once in each direction", async () => {
    const rig = new GraphRig({ a: 0, m: 0, n: 0, z: 0 });
    // The two detours cost the same, and a search from either end finds another one first.
    const detours = [cable("a:3", "m:1", "1Gbps"), cable("m:2", "z:3", "100Mbps")];
    detours.push(cable("a:4", "n:1", "100Mbps"), cable("n:2", "z:4", "1Gbps"));
    await rig.apply(cable("a:2", "z:2"), ...detours, endpoint("src", "a:1"), endpoint("dst", "z:1"));
    await rig.apply(graph("g", direct({ bandwidth: "50Mbps" })));
    const laid = new Set<string>();
    rig.onCommit = () => {
      for (const { legs } of rig.fleet.list("FlowRule").flatMap(({ status }) => branchesOf(status))) {
        for (const { crossings } of legs) laid.add(crossings.map(({ to }) => to).join(">"));
      }
    };
    await rig.setLink("a-z", "Down");
    expect([rig.paths(), rig.graph().status.optimal]).toEqual([["a>m>z"], true]);
    expect([...laid].sort()).toEqual(["a", "m>a", "m>z", "z"]);
  });

  test("books nothing that is not there, says so, and still carries traffic", async () => {
    const rig = await GraphRig.triangle(1, 0, 0);
    await rig.apply(graph("g", chain({ a: {} }, { bandwidth: "500Mbps" })));
    await rig.setLink("s1-s3", "Down");
    expect([rig.paths(), rig.steered("g-a:out")]).toEqual([["s1"], ["s1>s2>s3"]]);
    expect(rig.problem()).toMatch(/link 1 .* 500Mbps/);
  });

  test("replaces a lost function where the network is best, and moves no other", async () => {
    const rig = await GraphRig.triangle(1, 4, 0);
    for (const [port, name] of ["t1", "t2"].entries()) {
      rig.addTarget(name, 1);
      rig.submit(cable(`${name}:1`, `s1:2${port}`), cable(`${name}:2`, `s3:2${port}`));
    }
    await rig.apply(graph("g", chain({ a: {}, b: {} })));
    const kept = rig.replicas("g-a")[0]?.metadata.uid;
    await rig.kill("t1");
    expect([rig.replicas("g-a")[0]?.metadata.uid, rig.places("g-b"), rig.isReady()]).toEqual([kept, ["t2"], true]);
  });

  test("takes as many more replicas as fit", async () => {
    const rig = await GraphRig.triangle(2, 0, 1);
    await rig.apply(graph("g", chain({ a: {} })));
    await rig.apply(graph("g", chain({ a: { replicas: 5 } })));
    expect(rig.places("g-a")).toEqual(["-", "-", "s1", "s1", "s3"]);
  });

  test("puts a new version only where all of its bandwidth will fit", async () => {
    const rig = await GraphRig.triangle(1, 1, 0);
    const limits = { bandwidth: "150Mbps" };
    await rig.apply(graph("g", chain({ a: {} }, limits)));
    await rig.apply(graph("g", chain({ a: { labels: { version: "2" } } }, limits)));
    expect(rig.places("g-a")).toEqual(["-", "s1"]);
    await rig.apply(graph("g", chain({ a: { labels: { version: "2" }, strategy: { type: "Recreate" } } }, limits)));
    expect([rig.versions("g-a"), rig.places("g-a"), rig.isReady()]).toEqual([["2"], ["s1"], true]);
  });

  test("is not written to by a restart", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.apply(graph("g", chain({ a: {}, b: {} }, { bandwidth: "10Mbps" })));
    const before = rig.graph().metadata.resourceVersion;
    await rig.restart();
    expect(rig.graph().metadata.resourceVersion).toBe(before);
  });
});

describe("a Dedicated target", () => {
  test("carries no path through it", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.describe("s2", { mode: "Dedicated" });
    await rig.apply(graph("g", direct({ maxLatency: "5ms" })));
    expect(rig.problem()).toMatch(/maxLatency/);
  });

  test("is used through the links in its NF's own ports", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.describe("s2", { mode: "Dedicated" });
    await rig.apply(graph("g", chain({ a: { p4File: rig.opaque() } })));
    expect(rig.problem()).toMatch(/no Link or Endpoint on a port/);
    await rig.apply(graph("g", chain({ a: { p4File: rig.opaque(), ports: { in: 11, out: 10 } } })));
    expect([rig.paths(), rig.isReady()]).toEqual([["s1>s3>s2", "s2>s1>s3"], true]);
  });

  test("joins another by one link, and only for a link with no match", async () => {
    const rig = new GraphRig({ d1: 1, d2: 1 });
    for (const name of ["d1", "d2"]) await rig.describe(name, { mode: "Dedicated" });
    await rig.apply(endpoint("src", "d1:1"), cable("d1:2", "d2:1"), endpoint("dst", "d2:2"));
    const { functions, links } = chain({ a: {}, b: {} });
    await rig.apply(
      graph("g", { functions, links: links.map((link, at) => (at === 1 ? { ...link, match: { tpDst: 80 } } : link)) }),
    );
    expect(rig.problem()).toMatch(/link 1 .* has a match/);
    await rig.apply(graph("g", { functions, links }));
    expect([rig.paths(), rig.problem()]).toEqual([["d1", "d1>d2", "d2"], undefined]);
  });
});

describe("a waiting graph of higher priority", () => {
  test("is not starved by a stream of small NFs", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.apply(nf("n0"), nf("n1"), nf("n2"));
    await rig.apply(graph("g", chain({ a: { priority: 5 }, b: {} })), nf("n3"), nf("n4"));
    await rig.delete("NetworkFunction", "n2");
    expect(rig.why("n3")).toMatch(/held for graph g/);
    await rig.delete("NetworkFunction", "n1");
    expect([rig.isReady(), rig.graph().status.held]).toEqual([true, undefined]);
    await rig.delete("NetworkFunction", "n0");
    expect(rig.where("n3", "n4")).toEqual(["s1", "-"]);
  });

  test("holds nothing if it could never fit", async () => {
    const rig = await GraphRig.triangle(1, 1, 1);
    await rig.apply(nf("n0"));
    await rig.apply(graph("g", chain({ a: { priority: 5, replicas: 4 } })), nf("n1"));
    expect(rig.where("n1")).toEqual(["s2"]);
  });
});

test("no history of graphs and cuts overbooks a target or a link, and each settles", async () => {
  const step = fc.oneof(
    {
      weight: 3,
      arbitrary: fc.record({
        name: fc.nat(2),
        size: fc.nat(3),
        replicas: fc.nat(2),
        mbps: fc.constantFrom(30, 80, 400),
        priority: fc.nat(1),
      }),
    },
    fc.record({ remove: fc.nat(2) }),
    fc.record({
      link: fc.constantFrom("s1-s2", "s2-s3", "s1-s3"),
      phase: fc.constantFrom("Up" as const, "Down" as const),
    }),
    fc.record({ target: fc.constantFrom("s1", "s2", "s3"), isUp: fc.boolean() }),
  );
  const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 14 }), async (steps) => {
    const rig = await GraphRig.triangle(2, 3, 2);
    await rig.apply(...[0, 1, 2].flatMap((n) => [endpoint(`in${n}`, `s1:3${n}`), endpoint(`out${n}`, `s3:3${n}`)]));
    for (const each of steps) {
      if ("link" in each) await rig.setLink(each.link, each.phase);
      else if ("target" in each) await (each.isUp ? rig.revive(each.target) : rig.kill(each.target));
      else if ("size" in each) {
        const { name, size, replicas, mbps, priority } = each;
        const functions = Object.fromEntries(
          [..."abc".slice(0, size)].map((letter) => [letter, { replicas, priority }]),
        );
        await rig.apply(graph(`g${name}`, chain(functions, { bandwidth: mbps }, [`in${name}`, `out${name}`])));
      } else if (rig.fleet.get("ServiceGraph", `g${each.remove}`, "default")) {
        await rig.delete("ServiceGraph", `g${each.remove}`);
      }
      const paths = rig.fleet.list("ServiceGraph").flatMap(({ status }) => status.paths);
      for (const { metadata, spec, status } of rig.fleet.list("Link")) {
        const booked = paths.reduce((sum, { cables, mbps }) => sum + (cables.includes(metadata.name) ? mbps : 0), 0);
        expect(booked).toBeLessThanOrEqual(status.phase === "Down" ? 0 : parseBandwidth(spec.bandwidth) + 1e-6);
      }
      for (const { metadata, status } of rig.fleet.list("P4Target")) {
        expect(rig.fleet.lookup(residents, metadata.name).length).toBeLessThanOrEqual(
          Number(status.allocatable?.slots),
        );
      }
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 20 });
});
