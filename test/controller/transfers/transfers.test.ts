import { describe, expect, test } from "vitest";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { bucketsIn, hashBuckets } from "../../../p4/fabric/buckets.ts";
import { conditionOf, isTrue, withStatus } from "../../../resources/conditions.ts";
import { parseBuckets } from "../../../resources/network-function.ts";
import { config, manifest, nf, rule } from "../../support/manifests.ts";
import { createDice } from "../histories/operations.ts";
import { deployment, rolling } from "../workloads/rig.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "./stateful-fleet.ts";

const DEPLOYMENT = "NetworkFunctionDeployment";
const ROOMY = { s1: 4, s2: 4, s3: 4 };

const fw = (options = {}) => deployment("fw", { ...options, nf: { p4File: STATEFUL, ...options.nf } });
const lone = (targetName, more = {}) => nf("fw", { p4File: STATEFUL, targetName, ...more });

async function running(workload, slots = ROOMY, released = []) {
  const rig = new StatefulFleet(slots, released);
  await rig.apply(workload, THROUGH_FW);
  rig.startCounting();
  return rig;
}

const shares = (rig) =>
  rig
    .nfs()
    .map(({ status }) => bucketsIn(parseBuckets(status.buckets)).length)
    .sort((a, b) => a - b);
const places = (rig) => rig.nfs().map(({ status }) => status.placement?.target);
const resets = (rig) => rig.events("StateReset").map(({ message }) => message);
const drain = (rig, target) => rig.edit("P4Target", target, { verb: "drain", force: true }).warnings;

function expectExact(rig) {
  expect({ broken: rig.broken, dropped: rig.dropped, resets: resets(rig) }).toEqual({
    broken: 0,
    dropped: 0,
    resets: [],
  });
  expect(rig.nfs().filter((each) => each.metadata.deletionTimestamp || !isTrue(each, "Ready"))).toEqual([]);
}

describe("in whatever order the agents act, no packet and no count is lost", () => {
  const cases = {
    "in a rolling update": [fw(), (rig) => rig.submit(fw({ version: "2" }))],
    "in a rolling update that retires a replica before its heir exists": [
      fw({ replicas: 4 }),
      (rig) => rig.submit(fw({ replicas: 4, version: "2" })),
    ],
    "in a rolling update with minReadySeconds": [
      fw({ replicas: 2 }),
      (rig) => rig.submit(fw({ replicas: 2, version: "2", minReadySeconds: 1 })),
    ],
    "in an update of a function that rewrites": [
      fw({ nf: { rewrites: true } }),
      (rig) => rig.submit(fw({ version: "2", nf: { rewrites: true } })),
    ],
    "in a drain": [fw({ replicas: 3 }), (rig) => expect(drain(rig, places(rig)[0])).toEqual([])],
    "in growth": [fw(), (rig) => rig.submit(fw({ replicas: 3 }))],
    "in growth together with an update": [fw(), (rig) => rig.submit(fw({ replicas: 3, version: "2" }))],
    "in a change of targetName": [lone("s1"), (rig) => rig.submit(lone("s2"))],
    "in a move together with a new program": [
      lone("s1"),
      (rig) => rig.submit(lone("s2", { p4File: "builtin:nat", rewrites: true })),
    ],
  };
  test.each(Object.entries(cases))("%s", async (_name, [workload, change]) => {
    for (let seed = 1; seed <= 4; seed++) {
      const dice = createDice(seed);
      const rig = await running(workload);
      const carried = rig.count("StateCarried");
      change(rig);
      await rig.settle({ pick: () => dice.pick([0, 1, 2, 3, 4, 5, 6]) });
      expectExact(rig);
      expect(rig.count("StateCarried")).toBeGreaterThan(carried);
    }
  });

  test("in an update of a graph's function", async () => {
    const graph = (version) =>
      manifest("ServiceGraph", "g", {
        functions: { fw: { p4File: STATEFUL, replicas: 2, labels: { version } } },
        chain: ["src", "fw", "dst"],
      });
    const rig = new StatefulFleet(ROOMY);
    await rig.apply(graph("1"));
    rig.startCounting();
    await rig.apply(graph("2"));
    expectExact(rig);
    expect(rig.get("ServiceGraph", "g").status.phase).toBe("Running");
  });
});

describe("the owners of a Deployment's buckets", () => {
  test("share them evenly after growth, and each replica of an update takes over from one", async () => {
    const rig = await running(fw());
    await rig.apply(fw({ replicas: 3 }));
    expect(shares(rig)).toEqual([20, 20, 21]);
    const carried = rig.count("StateCarried");
    await rig.apply(fw({ replicas: 3, version: "2" }));
    expect([shares(rig), rig.count("StateCarried") - carried]).toEqual([[20, 20, 21], 3]);
  });

  test("start from the hash when a store has none, so an upgrade moves no flow", async () => {
    const rig = await running(fw({ replicas: 3 }));
    for (const each of rig.nfs()) rig.fleet.put(withStatus(each, { buckets: undefined, portable: undefined }));
    rig.restartController();
    await rig.settle();
    const hashed = hashBuckets(rig.nfs(), ({ metadata }) => metadata.name);
    for (const each of rig.nfs()) {
      expect(bucketsIn(parseBuckets(each.status.buckets))).toEqual(
        hashed.flatMap((owner, at) => (owner === each ? at : [])),
      );
    }
  });

  const losses = {
    "a shrink loses the state of the replicas that go": [{ replicas: 3 }, { replicas: 1 }, 2, /has shrunk/],
    "Recreate loses all state": [{ replicas: 2 }, { version: "2", strategy: { type: "Recreate" } }, 2, /Recreate/],
    "a rollout with no surge loses one replica's state": [
      { replicas: 3 },
      { version: "2", strategy: rolling(0, 1) },
      1,
      /no replica can start/,
    ],
    "an update to a program with no registers loses them": [{}, { nf: { p4File: "builtin:wire" } }, 1, /no registers/],
    "an update with carryState false loses them": [
      { nf: { carryState: false } },
      { version: "2", nf: { carryState: false } },
      1,
      /was retired/,
    ],
  };
  test.each(Object.entries(losses))("%s, and says so", async (_name, [before, after, count, message]) => {
    const rig = await running(fw(before));
    await rig.apply(fw(after));
    expect(resets(rig)).toEqual(new Array(count).fill(expect.stringMatching(message)));
    expect(isTrue(rig.get(DEPLOYMENT, "fw"), "Ready")).toBe(true);
  });

  test("give up one replica's state, and no more, to make room in a full fleet", async () => {
    const rig = await running(fw({ replicas: 4 }), { s1: 2, s2: 2 });
    await rig.apply(fw({ version: "2", strategy: rolling(1, 2) }));
    expect(resets(rig)).toHaveLength(1);
    expect(isTrue(rig.get(DEPLOYMENT, "fw"), "Ready")).toBe(true);
  });

  test("keep all state through a broken version and its undo", async () => {
    const rig = await running(fw({ replicas: 4 }));
    await rig.apply(fw({ version: "broken" }));
    await rig.advance(60_000);
    rig.edit(DEPLOYMENT, "fw", { verb: "undo" });
    await rig.settle();
    expectExact(rig);
  });

  test("lose only the flows of a switch that dies", async () => {
    const rig = await running(fw({ replicas: 3 }));
    const [victim] = rig.nfs();
    rig.kill(victim.status.placement.target);
    await rig.settle();
    expect(rig.broken).toBe(bucketsIn(parseBuckets(victim.status.buckets)).length);
    expect(rig.events("StateReset").map(({ involvedObject }) => involvedObject.name)).toEqual([victim.metadata.name]);
    expect(shares(rig)[0]).toBeGreaterThan(0);
  });

  test("mean nothing to a rule that names a replica", async () => {
    const rig = await running(fw({ replicas: 2 }));
    await rig.apply(rule("in", "src", `${rig.nfs()[0].metadata.name}:in`));
    const { owners, branches } = rig.get("FlowRule", "in").status.route;
    expect([owners, branches[0].legs.length]).toEqual([undefined, 1]);
  });
});

describe("with an agent of the first release", () => {
  test("as a source, one replica still moves with its state", async () => {
    const rig = await running(fw(), ROOMY, ["a"]);
    await rig.apply(fw({ version: "2" }));
    expectExact(rig);
  });

  test("as a source, several replicas follow the hash, and an Event says that flows moved", async () => {
    const rig = await running(fw(), ROOMY, ["a"]);
    await rig.apply(fw({ replicas: 3 }));
    const { legs } = rig.switches.get("b").held.assignment.rules.find(({ port }) => port === 1);
    const hashed = hashBuckets(legs, ({ replica }) => replica);
    expect(hashed.every(({ buckets }, bucket) => bucketsIn(buckets).includes(bucket))).toBe(true);
    expect(resets(rig)).toContainEqual(expect.stringMatching(/the agent of a is too old/));
  });

  test("its NFs keep neighbours out, and lose their state in a drain", async () => {
    const rig = await running(fw({ nf: { targetSelector: undefined } }), { s1: 4 }, ["s1"]);
    await rig.apply(nf("other"));
    expect(conditionOf(rig.get("NetworkFunction", "other"), "Scheduled").message).toMatch(/would lose the registers/);
    expect(drain(rig, "s1")).toEqual([expect.stringMatching(/are lost when it moves/)]);
  });
});

test("a portable NF lets neighbours in", async () => {
  const rig = await running(fw(), { s1: 2 });
  await rig.apply(nf("other"));
  expect(places(rig)).toEqual(["s1", "s1"]);
});

test("carryState and allowStateReset reach running replicas with no rollout, and outlast an undo", async () => {
  const rig = await running(fw());
  await rig.apply(fw({ version: "2" }));
  const [{ metadata, status }] = rig.nfs();
  await rig.apply(fw({ version: "2", nf: { carryState: false, allowStateReset: true } }));
  expect(rig.nfs()).toMatchObject([
    { metadata: { uid: metadata.uid, generation: 1 }, spec: { allowStateReset: true } },
  ]);
  expect(rig.switches.get(status.placement.target).held.assignment.residents).toMatchObject([{ discardsState: true }]);
  expectExact(rig);
  rig.edit(DEPLOYMENT, "fw", { verb: "undo" });
  await rig.settle();
  expect(rig.nfs()).toMatchObject([{ metadata: { labels: { version: "1" } }, spec: { carryState: false } }]);
});

describe("a transfer", () => {
  async function inStage(stage) {
    const rig = await running(fw(), { s1: 1, s2: 1, s3: 1 });
    const [donor] = places(rig);
    rig.submit(fw({ version: "2" }));
    await rig.reach(stage);
    return { rig, donor, heir: rig.heir().status.placement.target };
  }

  test("does not commit while a source's agent is away, and the rollout says why", async () => {
    const { rig } = await inStage("Copying");
    rig.silence("b");
    await rig.advance(10_000);
    expect(rig.heir().status.transfer.stage).toBe("Copying");
    expect(conditionOf(rig.get(DEPLOYMENT, "fw"), "Ready").message).toMatch(
      /cannot take over the state of fw-.*b is not Ready/,
    );
    rig.connect("b");
    await rig.settle();
    expectExact(rig);
  });

  test("gives the flows back within 2 s if a source does not confirm the flip", async () => {
    const { rig } = await inStage("Flipping");
    const [{ id }, startMs] = [rig.heir().status.transfer, rig.fleet.now];
    await rig.settle({ frozen: ["b"], until: () => rig.heir().status.transfer.id !== id });
    expect(rig.heir().status.transfer.stage).toBe("Copying");
    expect(rig.fleet.now - startMs).toBeLessThan(2000);
    await rig.settle();
    expect([rig.broken, resets(rig), rig.nfs().length]).toEqual([0, [], 1]);
  });

  test.each(["Copying", "Flipping", "Flipped"])("outlasts a restart of the controller in %s", async (stage) => {
    const { rig } = await inStage(stage);
    rig.restartController(30_000);
    await rig.settle();
    expectExact(rig);
  });

  test.each([
    ["Copying", 0],
    ["Flipping", 0],
    ["Flipped", 1],
  ])("leaves the flows with the donor if the heir's switch dies in %s", async (stage, count) => {
    const { rig, heir } = await inStage(stage);
    rig.kill(heir);
    await rig.settle();
    expect([rig.broken, resets(rig).length, shares(rig)]).toEqual([0, count, [61]]);
  });

  test.each(["Copying", "Flipping", "Flipped"])("says that state is lost with a donor in %s", async (stage) => {
    const { rig, donor, heir } = await inStage(stage);
    rig.kill(donor);
    await rig.settle();
    expect([places(rig), shares(rig), rig.heir()]).toEqual([[heir], [61], undefined]);
    expect(resets(rig)).toContainEqual(expect.stringMatching(/is lost|was lost/));
  });
});

describe("a stand-alone NF that moves", () => {
  async function moving(stage) {
    const rig = await running(lone("s1"), { s1: 1, s2: 1, s3: 1 });
    rig.submit(lone("s2"));
    await rig.reach(stage);
    return rig;
  }

  test("changes nothing on its old switch until it has gone, and is not Ready until it has its state", async () => {
    const rig = await running(lone("s1"));
    const { assignment } = rig.dispatch.sessionOf("s1").wanted;
    rig.submit(lone("s2"));
    await rig.reach("Flipped");
    // The detours of the Links to its new switch cross the old one.
    expect({ ...rig.dispatch.sessionOf("s1").wanted.assignment, transits: [] }).toEqual(assignment);
    expect(isTrue(rig.get("NetworkFunction", "fw"), "Ready")).toBe(false);
  });

  const edits = ["Copying", "Flipping", "Flipped"].flatMap((stage) => [
    [stage, "s1"],
    [stage, "s3"],
  ]);
  test.each(edits)("can be sent elsewhere in %s, to %s", async (stage, target) => {
    const rig = await moving(stage);
    await rig.apply(lone(target));
    expectExact(rig);
    expect(places(rig)).toEqual([target]);
  });

  test("takes its predecessor along when it is deleted", async () => {
    const rig = await moving("Flipping");
    rig.delete("NetworkFunction", "fw");
    await rig.settle();
    expect(rig.nfs()).toEqual([]);
  });

  test("goes on serving from its old place if the new one dies, and is mended by an edit", async () => {
    const rig = await moving("Copying");
    rig.kill("s2");
    await rig.advance(60_000);
    expect(rig.get("NetworkFunction", "fw").status.phase).toBe("Failed");
    await rig.apply(lone("s3"));
    expectExact(rig);
    expect(places(rig)).toEqual(["s3"]);
  });

  test("keeps its old config in its old place while it waits for a new one", async () => {
    const rig = await running(lone("s1"));
    await rig.apply(lone("s2", { configRef: "later" }));
    await rig.apply(config("later", {}));
    expectExact(rig);
  });
});

test.each([
  ["an eviction", (rig) => drain(rig, "s1"), /s1 was drained/],
  ["a lost switch", (rig) => rig.kill("s1"), /s1 was lost/],
  ["an edit that fits nowhere", (rig) => rig.submit(lone("nowhere", { carryState: false })), /no longer fits/],
  ["a config that is missing", (rig) => rig.submit(lone("s1", { configRef: "none" })), /no NetworkFunctionConfig/],
  ["a move with carryState false", (rig) => rig.submit(lone("s2", { carryState: false })), /moved to s2/],
])("one Event tells of the state that is lost in %s", async (_name, change, message) => {
  const rig = await running(lone("s1"));
  change(rig);
  await rig.advance(60_000);
  expect(resets(rig)).toEqual([expect.stringMatching(message)]);
});

test("a dry run says whose packets would be held, and whose state lost", async () => {
  const rig = await running(lone("s1"));
  const planOf = async (...manifests) => (await dryRun(rig.fleet, manifests)).plan;
  expect(await planOf(nf("other", { targetName: "s1" }))).toMatchObject({
    relinks: [{ target: "s1", resets: [], holds: ["default/fw"] }],
    stateLosses: [],
  });
  expect(await planOf(lone("s2"))).toMatchObject({
    transfers: [{ from: "fw", to: "fw", target: "s2" }],
    stateLosses: [],
  });
  expect(await planOf(lone("s2", { carryState: false }))).toMatchObject({
    transfers: [],
    stateLosses: [{ name: "fw" }],
  });
  expect((await planOf(lone("s1", { p4File: "builtin:nat" }))).stateLosses).toMatchObject([
    { reason: expect.stringMatching(/drops or reshapes/) },
  ]);
});

test("the flows of an owner that is cut off go to no other replica", async () => {
  const rig = await running(fw({ replicas: 2 }), { s1: 1, s2: 1 });
  const setLinksOfS1 = (phase) => {
    for (const name of ["l0", "l1"]) rig.fleet.put(withStatus(rig.get("Link", name), { phase }));
    return rig.settle();
  };
  await setLinksOfS1("Down");
  expect(rig.broken).toBe(0);
  expect(conditionOf(rig.get("FlowRule", "in"), "Ready").reason).toBe("NoPath");
  await setLinksOfS1("Up");
  expectExact(rig);
});
