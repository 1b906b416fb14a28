import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { fabricProgram } from "../../../p4/builtins.ts";
import { FABRIC_TABLES } from "../../../p4/fabric/room.ts";
import { ReportRequestSchema } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { conditionOf, isTrue } from "../../../resources/conditions.ts";
import { chain, config, deployment, endpoint, link, manifest, nf, rule } from "../../support/manifests.ts";
import { Rig } from "../workloads/rig.ts";
import { SimulatedFleet } from "./simulated-fleet.ts";

const within = (namespace, ...manifests) =>
  manifests.flat().map((each) => ({ ...each, metadata: { ...each.metadata, namespace } }));

const rulesTo = (output, count) =>
  Array.from({ length: count }, (_, at) => rule(`r${at}`, "h", output, { protocol: "TCP", tpDst: at + 1 }));

const rulesOf = ({ fleet }, namespace) =>
  fleet.list("FlowRule").filter(({ metadata }) => metadata.namespace === namespace);
const ready = (rules) => rules.filter((each) => isTrue(each, "Ready"));
const waiting = (rules) => rules.filter((each) => conditionOf(each, "Ready").reason === "FabricFull");

test("the sizes that are counted against are those of the fabric's tables", () => {
  const sizes = Object.fromEntries(
    fabricProgram().p4info.tables.map(({ preamble, size }) => [preamble.alias, Number(size)]),
  );
  const { sessions, ...others } = FABRIC_TABLES;
  expect(sizes).toMatchObject({ ...others, ingress_sessions: sessions, egress_sessions: sessions });
});

test("rules that find no room wait, and take what others free", async () => {
  const rig = new Rig({ s1: 8 });
  await rig.apply(endpoint("h", "s1:1"), deployment("pair", 2), ...rulesTo("pair:in", 270));
  const rules = () => rulesOf(rig, "default");
  expect([ready(rules()).length, waiting(rules()).length]).toEqual([268, 2]);
  expect(conditionOf(waiting(rules())[0], "Ready").message).toBe(
    "s1 has no more room for rules that lead to several replicas (the fabric's table buckets holds 16384); remove some rules, links or replicas",
  );
  await rig.restart();
  await rig.delete("FlowRule", ready(rules())[0].metadata.name);
  expect([ready(rules()).length, waiting(rules()).length]).toEqual([268, 1]);
});

test("a rule whose paths have room, and whose buckets have none, comes to rest", async () => {
  const rig = new Rig({ s1: 8, s2: 8 });
  const [near, far] = [deployment("pair", 2, { targetName: "s1" }), deployment("far", 2, { targetName: "s2" })];
  await rig.apply(link("l", "s1:9", "s2:9"), endpoint("h", "s1:1"), near, far, ...rulesTo("pair:in", 268));
  await rig.apply(rule("across", "h", "far:in"));
  expect(waiting(rulesOf(rig, "default")).map(({ metadata }) => metadata.name)).toEqual(["across"]);
  await rig.delete("FlowRule", "r0");
  expect(ready(rulesOf(rig, "default"))).toHaveLength(268);
});

test("a tenant that asks for all of a table leaves room for another to grow", async () => {
  const rig = new Rig({ s1: 8 });
  const quiet = (replicas) =>
    within("quiet", endpoint("a", "s1:2"), endpoint("b", "s1:3"), deployment("fw", replicas), chain("a", "fw", "b"));
  await rig.apply(...quiet(1));
  await rig.apply(...within("greedy", endpoint("h", "s1:1"), deployment("pair", 2), rulesTo("pair:in", 300)));
  const [first] = waiting(rulesOf(rig, "greedy"));
  expect(conditionOf(first, "Ready").message).toContain("namespace greedy has its share of s1's room");
  expect(ready(rulesOf(rig, "greedy"))).toHaveLength(235);
  await rig.apply(...quiet(2));
  expect(ready(rulesOf(rig, "quiet"))).toHaveLength(2);
  expect(rig.get("FlowRule", "from-a", "quiet").status.route.branches[0].legs).toHaveLength(2);
});

test("no Assignment has more rules or paths than a fabric holds", async () => {
  const sim = new SimulatedFleet(
    ["s1", "s2", "s3"],
    [
      ["s1:9", "s3:8"],
      ["s2:9", "s3:9"],
    ],
  );
  const from = (host, at) =>
    rulesTo("far", 2100).map((each) => ({
      ...each,
      metadata: { name: `${each.metadata.name}-${at}` },
      spec: { ...each.spec, ingressPort: host },
    }));
  sim.apply(endpoint("h", "s1:1"), endpoint("g", "s2:1"), endpoint("far", "s3:1"), from("h", 1), from("g", 2));
  await sim.settle();
  expect(sim.held.get("s3").assignment.arrivals).toHaveLength(4096 - 9);
  expect(waiting(sim.fleet.list("FlowRule"))).toHaveLength(4200 - 4087);
});

test("an NF waits if its ports or its config's groups do not fit beside the others'", async () => {
  const rig = new Rig({ s1: 8 });
  const ports = Object.fromEntries(Array.from({ length: 500 }, (_, at) => [`p${at}`, at]));
  const groups = config("groups", {
    multicastGroups: Array.from({ length: 600 }, (_, at) => ({ id: at + 1, replicas: [1] })),
  });
  await rig.apply(groups, nf("wide", { ports }), nf("copier", { configRef: "groups" }));
  await rig.apply(nf("wider", { ports }), nf("second", { configRef: "groups" }), nf("plain"));
  const why = (name) => JSON.stringify(rig.get("NetworkFunction", name).status.conditions);
  expect(why("wider")).toContain("lacks room for its ports");
  expect(why("second")).toContain("lacks room for its multicast groups");
  expect(rig.get("NetworkFunction", "plain").status.phase).toBe("Running");
  await rig.delete("NetworkFunction", "copier");
  expect(rig.get("NetworkFunction", "second").status.phase).toBe("Running");
});

test("an entry that a switch refuses fails its own rule, until the switch takes it", async () => {
  const sim = new SimulatedFleet(["s1", "s2"], [["s1:9", "s2:9"]]);
  sim.apply(endpoint("h", "s1:1"), endpoint("far", "s2:1"), rulesTo("far", 3));
  await sim.settle();
  const stored = (name) => sim.fleet.get("FlowRule", name, "default");
  async function report(target, refusedRules) {
    const session = sim.dispatch.sessionOf(target);
    sim.dispatch.acknowledge(session, create(ReportRequestSchema, { ...session.report, refusedRules }));
    await sim.settle();
  }
  await report("s1", [{ uid: stored("r0").metadata.uid, reason: "table is full" }]);
  await report("s2", [{ path: stored("r1").status.route.branches[0].legs[0].path, reason: "no memory" }]);
  expect(["r0", "r1"].map((name) => conditionOf(stored(name), "Ready"))).toMatchObject([
    { reason: "RuleRefused", message: expect.stringContaining("s1 refused one of its entries (table is full)") },
    { reason: "RuleRefused", message: expect.stringContaining("s2 refused one of its entries (no memory)") },
  ]);
  expect(isTrue(stored("r2"), "Ready")).toBe(true);
  for (const target of ["s1", "s2"]) await report(target, []);
  expect(ready(sim.fleet.list("FlowRule"))).toHaveLength(3);
});

const cordon = (...names) =>
  ["s1", "s2", "s3"].map((name) => manifest("P4Target", name, { unschedulable: names.includes(name) }));

/** A chain through `w` on s1. Host `h` and the two replicas of `pair` are on s2, which alone is not cordoned. */
async function running() {
  const sim = new SimulatedFleet(
    ["s1", "s2", "s3"],
    [
      ["s1:8", "s2:8"],
      ["s1:9", "s3:9"],
      ["s2:7", "s3:7"],
    ],
  );
  sim.apply(cordon("s2", "s3"), endpoint("h1", "s1:1"), endpoint("h2", "s1:2"));
  sim.apply(deployment("w", 1), chain("h1", "w", "h2"));
  await sim.settle();
  sim.apply(cordon("s1", "s3"), endpoint("h", "s2:1"), deployment("pair", 2));
  await sim.settle();
  return Object.assign(sim, {
    expectServed: () => expect(sim.fates("s1", 0, 1)).toEqual(["w s1:2"]),
    problem: () => conditionOf(sim.fleet.get("NetworkFunctionDeployment", "w", "default"), "Ready").message,
  });
}

/** Gives one of the rules to `pair` a single destination, which frees its buckets. */
async function expectToEndOnceRoomIsFreed(sim) {
  sim.apply(rule("r0", "h", "h2"));
  await sim.settle(undefined, sim.expectServed);
  expect(sim.problem()).toBeUndefined();
}

const ASIDE = rule("aside", "w:out", "pair:in", { priority: 1, tosBits: 4 });
const FIREWALL = { p4File: "builtin:firewall" };

test("a rollout keeps the old replica until the rules that leave the new one have room", async () => {
  const sim = await running();
  sim.apply(deployment("w", 1, FIREWALL));
  await sim.commit();
  sim.apply(rulesTo("pair:in", 268));
  await sim.commit();
  sim.apply(ASIDE);
  await sim.settle(undefined, sim.expectServed);
  expect(sim.problem()).toContain("FlowRule aside: s2 has no more room");
  await expectToEndOnceRoomIsFreed(sim);
});

test("a rollout keeps the old replica while a switch refuses a rule that leaves the new one", async () => {
  const sim = await running();
  const refusedRules = [{ uid: sim.fleet.get("FlowRule", "from-w", "default").metadata.uid, reason: "no memory" }];
  const acknowledge = sim.dispatch.acknowledge.bind(sim.dispatch);
  sim.dispatch.acknowledge = (session, report) =>
    acknowledge(session, session.target === "s2" ? { ...report, refusedRules } : report);
  sim.apply(deployment("w", 1, FIREWALL));
  await sim.settle(undefined, sim.expectServed);
  expect(sim.problem()).toContain("FlowRule from-w: s2 refused one of its entries");
});

test("a new replica waits for a target that has room for its rules", async () => {
  const sim = await running();
  sim.apply(rulesTo("pair:in", 268), ASIDE);
  await sim.settle();
  sim.apply(deployment("w", 1, FIREWALL));
  await sim.settle(undefined, sim.expectServed);
  expect(sim.problem()).toContain("1 lacks room for its rules' buckets");
  await expectToEndOnceRoomIsFreed(sim);
});

test("a rollout names the rule that has no room to leave its old replica", async () => {
  const sim = await running();
  sim.apply(cordon("s2", "s3"), deployment("near", 2));
  await sim.settle();
  sim.apply(rulesTo("near:in", 268).map((each) => ({ ...each, spec: { ...each.spec, ingressPort: "h2" } })));
  await sim.settle();
  sim.apply(deployment("w", 2, FIREWALL, { strategy: { rollingUpdate: { maxSurge: 2 } } }));
  await sim.settle(undefined, sim.expectServed);
  expect(sim.problem()).toContain("FlowRule from-h1 cannot leave them: s1 has no more room");
});
