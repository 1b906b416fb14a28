import { describe, expect, test } from "vitest";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { seeded } from "../../bmv2/switch/seeded.ts";
import { nf } from "../../support/manifests.ts";
import { cable, chain, endpoint, GraphRig, graph } from "../graphs/rig.ts";
import { deployment, rolling } from "../workloads/rig.ts";
import { policy, rule } from "./rig.ts";

type Targets = Record<string, number | { slots: number; labels: Record<string, string> }>;

const ZONED: Targets = {
  s1: { slots: 8, labels: { zone: "a" } },
  s2: { slots: 8, labels: { zone: "a" } },
  s3: { slots: 8, labels: { zone: "b" } },
  s4: 8,
};

/** A full mesh with both Endpoints on s1, under a policy that packs. Left alone, every replica would be on s1. */
async function meshOf(targets: Targets): Promise<GraphRig> {
  const rig = new GraphRig(targets);
  const names = Object.keys(targets);
  for (const name of names) rig.upgrade(name);
  const cables = names.flatMap((a, i) => names.slice(0, i).map((b, j) => cable(`${a}:${10 + j}`, `${b}:${10 + i}`)));
  await rig.apply(...cables, endpoint("src", "s1:1"), endpoint("dst", "s1:2"), policy([rule("all", "FirstFit")]));
  return rig;
}

const drain = (rig: GraphRig, target: string) => rig.edit("P4Target", target, { verb: "drain", force: false });
const whyPending = (rig: GraphRig) =>
  conditionOf(
    rig.replicas("g-fw").find(({ status }) => !status.placement),
    "Scheduled",
  )?.message;

interface Options {
  readonly replicas: number;
  readonly spreadBy?: string;
  readonly standby?: number;
  readonly version?: string;
  readonly strategy?: object;
  readonly nf?: object;
}

const asFunction =
  (placement?: string) =>
  ({ version = "1", nf = {}, ...rest }: Options) =>
    graph("g", { ...chain({ fw: { ...rest, ...nf, labels: { version } } }), placement });

describe.each([
  ["a Deployment", (options: Options) => deployment("g-fw", { ...options })],
  ["a graph's function", asFunction()],
  ["a function of a graph that is placed blindly", asFunction("Consolidate")],
])("spreadBy on %s", (_, workload) => {
  test("keeps targets within one replica of each other as it grows and shrinks", async () => {
    const rig = await meshOf({ s1: 8, s2: 8, s3: 8 });
    await rig.apply(workload({ replicas: 7, spreadBy: "target" }));
    expect(rig.places("g-fw").join()).toMatch(/^s1,s1,(s1,)?s2,s2,(s2,)?s3,s3(,s3)?$/);
    await rig.apply(workload({ replicas: 3, spreadBy: "target" }));
    expect(rig.places("g-fw")).toEqual(["s1", "s2", "s3"]);
  });

  test("goes by a label's values, and leaves out targets that lack it", async () => {
    const rig = await meshOf(ZONED);
    await rig.apply(workload({ replicas: 4, spreadBy: "zone" }));
    expect(rig.places("g-fw")).toEqual(["s1", expect.stringMatching(/s1|s2/), "s3", "s3"]);
  });

  test("starts no rollout when it is set, and is then kept by scaling out and in", async () => {
    const rig = await meshOf({ s1: 8, s2: 8, s3: 8 });
    await rig.apply(workload({ replicas: 3 }));
    expect(JSON.stringify(rig.fleet.everything())).not.toContain("spreadBy");
    const before = rig.replicas("g-fw");
    await rig.apply(workload({ replicas: 3, spreadBy: "target" }));
    expect(rig.replicas("g-fw")).toEqual(before);
    await rig.apply(workload({ replicas: 5, spreadBy: "target" }));
    await rig.apply(workload({ replicas: 3, spreadBy: "target" }));
    expect(rig.places("g-fw")).toEqual(["s1", "s2", "s3"]);
  });

  test("waits for a full target, names it, and goes on when that has room or the spread is taken off", async () => {
    const rig = await meshOf({ s1: 8, s2: 1 });
    await rig.apply(nf("squatter", { targetName: "s2" }), workload({ replicas: 1, spreadBy: "target" }));
    await rig.apply(workload({ replicas: 4, spreadBy: "target" }));
    expect([rig.places("g-fw"), whyPending(rig)]).toEqual([
      ["-", "-", "-", "s1"],
      expect.stringMatching(/spreadBy.*s2/),
    ]);
    await rig.delete("NetworkFunction", "squatter");
    expect(rig.places("g-fw")).toEqual(["-", "s1", "s1", "s2"]);
    await rig.apply(workload({ replicas: 4 }));
    expect(rig.places("g-fw")).toEqual(["s1", "s1", "s1", "s2"]);
  });

  test("is not held back by a target that is dead, drained, Dedicated, too small or not selected", async () => {
    const rig = await meshOf({ s1: 8, s2: 8, s3: 8, s4: 1, s5: 0, s6: { slots: 8, labels: { tier: "lab" } } });
    await rig.describe("s4", { mode: "Dedicated" });
    const targetSelector = { matchExpressions: [{ key: "tier", operator: "DoesNotExist" }] };
    await rig.apply(workload({ replicas: 6, spreadBy: "target", nf: { targetSelector } }));
    await rig.kill("s3");
    await rig.advance(1000);
    expect(rig.places("g-fw")).toEqual(["s1", "s1", "s1", "s2", "s2", "s2"]);
    await drain(rig, "s2");
    expect(rig.places("g-fw")).toEqual(Array(6).fill("s1"));
  });

  test("counts no standby, and takes its room if that is all that a domain has", async () => {
    const rig = await meshOf({ s1: 8, s2: 1 });
    await rig.apply(workload({ replicas: 1, standby: 1, spreadBy: "target" }));
    expect(rig.fleet.list("NetworkFunction").map(({ status }) => status.placement?.target)).toEqual(["s1", "s2"]);
    await rig.apply(workload({ replicas: 2, standby: 1, spreadBy: "target" }));
    expect(rig.places("g-fw")).toEqual(["s1", "s2"]);
  });

  test("keeps a drained replica's replacement in its zone", async () => {
    const rig = await meshOf(ZONED);
    await rig.apply(workload({ replicas: 2, spreadBy: "zone" }));
    await drain(rig, "s1");
    expect(rig.places("g-fw")).toEqual(["s2", "s3"]);
  });

  test("warns of a label that no target has, and places the replicas once some have it", async () => {
    const rig = await meshOf(ZONED);
    const warnings = await rig.apply(workload({ replicas: 2, spreadBy: "zones" }));
    expect(warnings).toEqual([expect.stringMatching(/label zones, which no target has.*did you mean zone\?/)]);
    expect(whyPending(rig)).toContain("4 lack the label zones");
    await rig.edit("P4Target", "s4", { verb: "label", set: { zones: "x" }, remove: [], overwrite: false });
    expect(rig.places("g-fw")).toEqual(["s4", "s4"]);
  });

  test.each([1, 2, 3, 4, 5, 6, 7, 8])("ends a rollout even, with one spare slot or none (seed %i)", async (seed) => {
    const { below } = seeded(seed);
    const [count, each, spare] = [2 + below(3), 1 + below(2), seed % 4 !== 0];
    const roomy = spare ? below(count) : -1;
    const rig = await meshOf(
      Object.fromEntries(Array.from({ length: count }, (_, at) => [`s${at + 1}`, each + Number(at === roomy)])),
    );
    const options = {
      replicas: count * each,
      spreadBy: "target",
      strategy: spare ? rolling(1, 0) : rolling(below(2), 1 + below(2)),
      nf: seed % 2 === 0 ? {} : { p4File: "builtin:stateful-firewall" },
    };
    await rig.apply(workload(options));
    const before = rig.places("g-fw");
    await rig.apply(workload({ ...options, version: "2" }));
    await rig.advance(30_000);
    expect([new Set(rig.versions("g-fw")), rig.places("g-fw")]).toEqual([new Set(["2"]), before]);
    if (spare) expect(rig.events("StateReset")).toEqual([]);
  });

  test("is named by a dry run as the remedy when all replicas would be on one switch", async () => {
    const rig = await meshOf({ s1: 8, s2: 8 });
    const warningsFor = async (options: Options) => (await dryRun(rig.fleet, [workload(options)])).warnings;
    expect(await warningsFor({ replicas: 3 })).toEqual([
      expect.stringMatching(/^all 3 .*fw.* are on s1.*set spreadBy: target, and then run p4fleet rebalance /),
    ]);
    expect([await warningsFor({ replicas: 1 }), await warningsFor({ replicas: 3, spreadBy: "target" })]).toEqual([
      [],
      [],
    ]);
  });
});

describe("spreadBy on a graph", () => {
  const apart = (functions: Record<string, object>, spreadBy = "target") =>
    graph("g", { ...chain(functions), spreadBy });
  const placesOf = (rig: GraphRig, ...functions: string[]) =>
    functions.flatMap((each) => rig.places(`g-${each}`)).sort();

  test("keeps its functions apart through an update, a replacement and a failure", async () => {
    const rig = await meshOf({ s1: 8, s2: 8, s3: 8 });
    await rig.apply(apart({ a: {}, b: {}, c: {} }));
    expect([placesOf(rig, "a", "b", "c"), rig.graph().status.optimal]).toEqual([["s1", "s2", "s3"], true]);
    await rig.apply(apart({ a: { labels: { version: "2" } }, b: {}, c: { labels: { version: "2" } } }));
    expect(placesOf(rig, "a", "b", "c")).toEqual(["s1", "s2", "s3"]);
    await rig.apply(apart({ a: { labels: { version: "2" } }, d: {}, c: { labels: { version: "2" } } }));
    expect(placesOf(rig, "a", "d", "c")).toEqual(["s1", "s2", "s3"]);
    await rig.kill("s3");
    await rig.advance(1000);
    expect([new Set(placesOf(rig, "a", "d", "c")), rig.isReady()]).toEqual([new Set(["s1", "s2"]), true]);
  });

  test("holds together with a function's own, and when a function shrinks", async () => {
    const rig = await meshOf({ ...ZONED, s4: { slots: 8, labels: { zone: "b" } } });
    await rig.apply(apart({ a: { replicas: 2, spreadBy: "zone" }, b: { replicas: 6 } }));
    expect(rig.places("g-a").join()).toMatch(/^s[12],s[34]$/);
    await rig.apply(apart({ a: { replicas: 2, spreadBy: "zone" }, b: { replicas: 2 } }));
    expect(placesOf(rig, "a", "b")).toEqual(["s1", "s2", "s3", "s4"]);
  });

  test("is not held back by a target that no Link reaches", async () => {
    const rig = await meshOf({ s1: 8, s2: 8 });
    rig.addTarget("island", 8);
    await rig.apply(apart({ a: {}, b: {}, c: {}, d: {} }));
    expect(placesOf(rig, "a", "b", "c", "d")).toEqual(["s1", "s1", "s2", "s2"]);
  });

  test("leaves a new graph unplaced if it cannot be kept, and says why", async () => {
    const rig = await meshOf({ s1: 8, s2: 1 });
    await rig.apply(apart({ a: {}, b: {}, c: {}, d: {} }));
    expect(rig.problem()).toContain("the graph cannot keep spreadBy target");
  });

  test.each(["", "zone=a", ["zone"]])("refuses %j", async (spreadBy) => {
    const rig = await meshOf({ s1: 8 });
    expect(() => rig.submit(apart({ a: {} }, spreadBy))).toThrow(/write target, or the key of a label/);
  });
});
