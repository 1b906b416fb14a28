import { describe, expect, test } from "vitest";
import { fail } from "../../../controller/reconcilers/health/evict.ts";
import { historyOf } from "../../../controller/reconcilers/workloads/deployment.ts";
import { conditionOf, isCurrentlyTrue } from "../../../resources/conditions.ts";
import { revisionOf } from "../../../resources/deployment.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { deployment, Rig, rolling } from "./rig.ts";

/** Notes the fewest replicas that were ever available, and the most that there ever were. */
function watchBounds(rig: Rig, name: string) {
  const seen = { fewest: Number.POSITIVE_INFINITY, most: 0 };
  rig.onCommit = () => {
    seen.fewest = Math.min(seen.fewest, rig.deployment(name).status.availableReplicas);
    seen.most = Math.max(seen.most, rig.replicas(name).length);
  };
  return seen;
}

const through = (name: string) => [
  manifest("Endpoint", "h1", { port: "s1:1" }),
  manifest("Endpoint", "h2", { port: "s1:2" }),
  manifest("Link", "l", { a: "s1:3", b: "s2:3" }),
  manifest("FlowRule", "in", { ingressPort: "h1", actions: `OUTPUT=${name}:in` }),
  manifest("FlowRule", "out", { ingressPort: `${name}:out`, actions: "OUTPUT=h2" }),
];

/** Fails the test if a packet from h1 would ever be dropped, or reach a replica that it cannot leave. */
function watchTraffic(rig: Rig): void {
  rig.onCommit = () => {
    const entered = rig.get("FlowRule", "in").status.route?.branches.flatMap(({ legs }) => legs) ?? [];
    const exits = rig.get("FlowRule", "out").status.route?.branches.filter(({ legs }) => legs.length > 0) ?? [];
    expect(entered).not.toEqual([]);
    expect(exits.map(({ from }) => from.uid)).toEqual(expect.arrayContaining(entered.map(({ to }) => to.uid)));
  };
}

describe("a Deployment", () => {
  test("spreads its replicas, and names them the same way in every fleet", async () => {
    const rigs = [new Rig({ s1: 8, s2: 8, s3: 8 }), new Rig({ s1: 8, s2: 8, s3: 8 })];
    for (const rig of rigs) await rig.apply(deployment("fw", { replicas: 3 }));
    const [first, second] = rigs.map((rig) => rig.replicas("fw").map(({ metadata }) => metadata.name));
    expect(first).toEqual(second);
    expect(first?.[2]).toMatch(/^fw-[0-9a-f]{4}-2$/);
    expect(rigs[0]?.places("fw")).toEqual(["s1", "s2", "s3"]);
  });

  test("is Ready only once the switches hold its replicas", async () => {
    const rig = new Rig({ s1: 8 });
    rig.submit(deployment("fw", { replicas: 2 }));
    await rig.decide();
    expect(isCurrentlyTrue(rig.deployment("fw"), "Ready")).toBe(false);
    await rig.settle();
    expect(isCurrentlyTrue(rig.deployment("fw"), "Ready")).toBe(true);
    expect(rig.deployment("fw").status).toMatchObject({ replicas: 2, readyReplicas: 2, availableReplicas: 2 });
  });

  test("keeps its count when a file without one is applied again", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw"));
    await rig.edit("NetworkFunctionDeployment", "fw", { verb: "scale", to: 4 });
    expect(rig.submit(deployment("fw")).results[0]?.outcome).toBe("unchanged");
    expect(rig.replicas("fw")).toHaveLength(4);
  });

  test("scales in by giving up unplaced replicas, and then those that share a target", async () => {
    const rig = new Rig({ s1: 2 });
    await rig.apply(deployment("fw", { replicas: 4 }));
    rig.addTarget("s2", 1);
    await rig.settle();
    await rig.apply(deployment("fw", { replicas: 2 }));
    expect(rig.places("fw")).toEqual(["s1", "s2"]);
  });

  test("takes its ReplicaSets and replicas along when it is deleted", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw", { replicas: 2 }));
    await rig.apply(deployment("fw", { version: "2" }));
    await rig.delete("NetworkFunctionDeployment", "fw");
    expect([...rig.fleet.list("NetworkFunction"), ...rig.fleet.list("NetworkFunctionReplicaSet")]).toEqual([]);
  });

  test("steps over a name that a user's NF has", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw"));
    await rig.apply(nf(rig.replicas("fw")[0]?.metadata.name.replace(/0$/, "1") ?? ""));
    await rig.apply(deployment("fw", { replicas: 2 }));
    expect(rig.replicas("fw").map(({ metadata }) => metadata.name.at(-1))).toEqual(["0", "2"]);
  });

  test("writes nothing when the controller restarts", async () => {
    const rig = new Rig({ s1: 2 });
    await rig.apply(deployment("fw", { replicas: 3 }));
    const { revision } = rig.fleet;
    await rig.restart();
    expect(rig.fleet.revision).toBe(revision);
  });

  test.each([
    ["two replicas that rewrite", [deployment("nat", { replicas: 2, nf: { rewrites: true } })], /use 1 replica/],
    ["a selector that misses the template", [deployment("fw", { selector: { app: "x" } })], /do not meet app=x/],
    ["no surge and no unavailability", [deployment("fw", { strategy: rolling("0%", 0) })], /both 0/],
    ["a fraction of a replica", [deployment("fw", { strategy: rolling(1.5, 0) })], /like 1 or 25%/],
    ["an unknown program", [deployment("fw", { nf: { p4File: "builtin:wyre" } })], /wire/],
    ["the name of an NF", [deployment("fw"), nf("fw")], /must mean one thing/],
  ])("is refused for %s", (_, manifests, cause) => {
    const rig = new Rig();
    expect(() => rig.submit(...manifests)).toThrow(cause);
    expect(rig.fleet.everything()).toEqual([]);
  });

  test("keeps its config from being deleted, even with no replica", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(
      manifest("NetworkFunctionConfig", "c", {}),
      deployment("fw", { replicas: 0, nf: { configRef: "c" } }),
    );
    await expect(rig.delete("NetworkFunctionConfig", "c")).rejects.toThrow(/NetworkFunctionDeployment fw uses/);
  });
});

describe("a rollout", () => {
  test.each([
    [1, 0, 4, 5],
    [0, 1, 3, 4],
    [2, 1, 3, 6],
    ["100%", "0%", 4, 8],
  ])("with maxSurge %s and maxUnavailable %s goes from %i to %i replicas", async (surge, unavailable, fewest, most) => {
    const rig = new Rig({ s1: 8, s2: 8 });
    const options = { replicas: 4, strategy: rolling(surge, unavailable) };
    await rig.apply(deployment("fw", options));
    const seen = watchBounds(rig, "fw");
    await rig.apply(deployment("fw", { ...options, version: "2" }));
    expect(rig.versions("fw")).toEqual(["2", "2", "2", "2"]);
    expect(seen).toEqual({ fewest, most });
  });

  test("leaves a way through at every step", async () => {
    const rig = new Rig({ s1: 1, s2: 1 });
    await rig.apply(deployment("fw"), ...through("fw"));
    watchTraffic(rig);
    await rig.apply(deployment("fw", { version: "2" }));
    expect([rig.versions("fw"), rig.places("fw")]).toEqual([["2"], ["s2"]]);
  });

  test("by Recreate never has two versions at once", async () => {
    const rig = new Rig({ s1: 2, s2: 8 });
    const options = { replicas: 2, strategy: { type: "Recreate" } };
    await rig.apply(deployment("fw", options), ...through("fw"));
    rig.onCommit = () => expect(new Set(rig.versions("fw")).size).toBeLessThan(2);
    await rig.apply(deployment("fw", { ...options, version: "2" }));
    expect(rig.versions("fw")).toEqual(["2", "2"]);
  });

  test("waits for minReadySeconds before it retires an old replica", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw", { minReadySeconds: 30 }));
    await rig.advance(30_000);
    await rig.apply(deployment("fw", { minReadySeconds: 30, version: "2" }));
    await rig.advance(29_999);
    expect(rig.versions("fw")).toEqual(["1", "2"]);
    await rig.advance(1);
    expect(rig.versions("fw")).toEqual(["2"]);
  });

  test("of three replicas on three full switches says what to change, and finishes once that is done", async () => {
    const rig = new Rig({ s1: 1, s2: 1, s3: 1 });
    await rig.apply(deployment("fw", { replicas: 3 }));
    await rig.apply(deployment("fw", { version: "2" }));
    await rig.advance(5000);
    expect(rig.deployment("fw").status.availableReplicas).toBe(3);
    expect(conditionOf(rig.deployment("fw"), "Progressing")).toMatchObject({
      status: "False",
      message: expect.stringMatching(/lack slots.*maxUnavailable to 1/),
    });

    const seen = watchBounds(rig, "fw");
    await rig.apply(deployment("fw", { version: "2", strategy: { rollingUpdate: { maxUnavailable: 1 } } }));
    expect([rig.versions("fw"), seen.fewest]).toEqual([["2", "2", "2"], 2]);
  });

  test("of a broken version stalls with the old one serving, and is undone", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(deployment("fw", { replicas: 2 }), ...through("fw"));
    const before = rig.replicas("fw").map(({ metadata }) => metadata.uid);
    watchTraffic(rig);
    await rig.apply(deployment("fw", { version: "broken" }));
    await rig.advance(3_600_000);
    expect(conditionOf(rig.deployment("fw"), "Progressing")?.message).toMatch(/refused the pipeline.*rollout undo/);

    await rig.edit("NetworkFunctionDeployment", "fw", { verb: "undo" });
    expect(rig.replicas("fw").map(({ metadata }) => metadata.uid)).toEqual(before);
    expect(historyOf(rig.fleet, rig.deployment("fw")).map(revisionOf)).toEqual([3, 2]);
    expect(isCurrentlyTrue(rig.deployment("fw"), "Ready")).toBe(true);
  });

  test("that is stalled gives added replicas to the version that works", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw", { replicas: 2 }));
    await rig.apply(deployment("fw", { version: "broken" }));
    await rig.edit("NetworkFunctionDeployment", "fw", { verb: "scale", to: 3 });
    expect(rig.versions("fw")).toEqual(["1", "1", "1", "broken"]);
  });

  test("that never hears from the switches passes its deadline", async () => {
    const rig = new Rig({ s1: 8 });
    rig.submit(deployment("fw", { progressDeadlineSeconds: 60 }));
    await rig.decide();
    rig.fleet.advanceTo(rig.fleet.now + 60_000);
    await rig.decide();
    expect(conditionOf(rig.deployment("fw"), "Progressing")?.reason).toBe("ProgressDeadlineExceeded");
  });

  test("keeps revisionHistoryLimit old revisions, and names them when asked for another", async () => {
    const rig = new Rig({ s1: 8 });
    for (const version of "1234") await rig.apply(deployment("fw", { version, revisionHistoryLimit: 2 }));
    const undo = (revision: number) => rig.edit("NetworkFunctionDeployment", "fw", { verb: "undo", revision });
    await expect(undo(1)).rejects.toThrow("fw has no revision 1; those that it keeps are: 2, 3, 4");
    await undo(2);
    expect(rig.versions("fw")).toEqual(["2"]);
  });
});

describe("healing", () => {
  test("replaces the replicas of a dead switch at once, and its return brings nothing back", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(deployment("fw", { replicas: 2 }));
    await rig.kill("s1");
    expect(rig.places("fw")).toEqual(["s2", "s2"]);
    await rig.revive("s1");
    expect(rig.places("fw")).toEqual(["s2", "s2"]);
    await rig.kill("s2");
    expect(rig.places("fw")).toEqual(["s1", "s1"]);
  });

  test("waits ever longer for replicas that fail before they serve", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw", { version: "broken" }));
    const failedAt: number[] = [];
    for (let second = 0; second < 20; second++) {
      for (const replica of rig.replicas("fw").filter(({ status }) => status.phase !== "Failed")) {
        fail(rig.fleet, replica, "Evicted", "it was told to");
        failedAt.push(second);
      }
      await rig.settle();
      await rig.advance(1000);
    }
    expect(failedAt).toEqual([0, 1, 2, 3, 7, 15]);
  });
});

describe("a drain", () => {
  const drain = (rig: Rig, force = false) => rig.edit("P4Target", "s1", { verb: "drain", force });

  test("moves replicas while a way through is always open", async () => {
    const rig = new Rig({ s1: 8, s2: 4 });
    await rig.apply(deployment("fw"), ...through("fw"));
    expect(rig.places("fw")).toEqual(["s1"]);
    watchTraffic(rig);
    await drain(rig);
    expect(rig.places("fw")).toEqual(["s2"]);
  });

  test("leaves a replica serving while it has nowhere to go, and is called off by uncordon", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(deployment("fw"));
    const [{ metadata } = { metadata: undefined }] = rig.replicas("fw");
    await drain(rig);
    expect(rig.places("fw")).toEqual(["-", "s1"]);
    await rig.edit("P4Target", "s1", { verb: "cordon", unschedulable: false });
    expect(rig.replicas("fw").map((replica) => replica.metadata.uid)).toEqual([metadata?.uid]);
    expect(rig.get("P4Target", "s1").spec).toEqual({});
  });

  test("does not chase a replica that its template pins", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(deployment("fw", { nf: { targetName: "s1" } }));
    await drain(rig);
    expect(rig.places("fw")).toEqual(["s1"]);
  });

  test("needs force to evict an NF that nothing would replace, and otherwise changes nothing", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(nf("lone"));
    await expect(drain(rig)).rejects.toThrow(/default\/lone.*--force/);
    expect(rig.get("P4Target", "s1").spec).toEqual({});
    await drain(rig, true);
    expect(rig.get("NetworkFunction", "lone").status.phase).toBe("Failed");
  });
});
