import { expect, test } from "vitest";
import { LinkDiscovery } from "../../controller/reconcilers/health/link-discovery.ts";
import { withMtuFaults } from "../../controller/reconcilers/health/mtu.ts";
import { desiredState } from "../../controller/reconcilers/steering/assignment.ts";
import { Health_State } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { conditionOf, withStatus } from "../../resources/conditions.ts";
import { deployment, endpoint, link, manifest, nf } from "../support/manifests.ts";
import { SimulatedFleet } from "./steering/simulated-fleet.ts";

async function fleetWith(names, ...manifests) {
  const simulated = new SimulatedFleet(names, []);
  simulated.apply(...manifests);
  await simulated.settle();
  return Object.assign(simulated, {
    async pass(seconds) {
      simulated.fleet.advanceTo(simulated.fleet.now + 1000 * seconds);
      await simulated.settle();
    },
    async tell(state, ...targets) {
      for (const target of targets) simulated.report(target, state);
      await simulated.settle();
    },
    placements: () =>
      simulated.fleet
        .list("NetworkFunction")
        .map(({ status }) => status.placement?.target ?? status.phase)
        .sort(),
  });
}

const { READY, UNREACHABLE, BLOCKED } = Health_State;

test("a replica moves at once from a dead switch, and an NF on its own waits ten seconds and then fails", async () => {
  const simulated = await fleetWith(["s1"], nf("alone"), deployment("d", 1));
  simulated.dispatch.open("s2");
  await simulated.tell(READY, "s2");
  await simulated.tell(UNREACHABLE, "s1");
  expect(simulated.placements()).toEqual(["s1", "s2"]);
  await simulated.pass(10);
  expect(simulated.placements()).toEqual(["Failed", "s2"]);
  await simulated.tell(READY, "s1");
  expect(simulated.placements()).toEqual(["Failed", "s2"]);

  simulated.apply(nf("alone", { priority: 1 }));
  await simulated.settle();
  expect(simulated.placements()).toEqual(["s1", "s2"]);
});

test("frames that exceed a port's MTU are explained on its Link or Endpoint, once, and on the target while it lasts", async () => {
  const ports = [link("l", "s1:7", "s2:7", { mtu: 1522 }), endpoint("h1", "s1:1"), endpoint("h2", "s1:2")];
  const { fleet } = await fleetWith(["s1", "s2"], ...ports);
  expect(desiredState(fleet, "s1").assignment.portMtus).toEqual({ 7: 1522 });
  const report = (faults) => fleet.put(withMtuFaults(fleet, fleet.get("P4Target", "s1"), faults));
  const faults = [
    { port: 1, mtu: 1500, ofInterface: true },
    { port: 2, mtu: 1500 },
    { port: 7, mtu: 1522 },
  ];
  report(faults);
  expect(conditionOf(report(faults), "WithinMtu")).toMatchObject({ status: "False", reason: "MtuExceeded" });
  const events = fleet.list("Event").filter(({ reason, count }) => reason === "MtuExceeded" && count === 1);
  expect(Object.fromEntries(events.map(({ involvedObject, message }) => [involvedObject.name, message]))).toEqual({
    h1: expect.stringMatching(/s1:1 are longer than its interface's MTU of 1500, and are lost; raise/),
    h2: expect.stringMatching(
      /assumed MTU of 1500, and are lost unless.*Endpoint's spec.mtu, or start the agent with -i/,
    ),
    l: expect.stringMatching(/MTU of 1522, and are lost; raise.*to 1522 plus the bytes that NFs add.*Link's spec.mtu/),
  });
  expect(conditionOf(report([]), "WithinMtu")).toBeUndefined();
});

test("an NF on its own runs again when its switch is back in time", async () => {
  const simulated = await fleetWith(["s1"], nf("alone"));
  await simulated.tell(UNREACHABLE, "s1");
  await simulated.pass(5);
  await simulated.tell(READY, "s1");
  await simulated.pass(60);
  expect(simulated.fleet.get("NetworkFunction", "alone", "default").status.phase).toBe("Running");
});

test("a switch that answers but cannot be programmed keeps its replicas", async () => {
  const simulated = await fleetWith(["s1", "s2"], deployment("d", 1));
  await simulated.tell(BLOCKED, "s1");
  await simulated.pass(600);
  expect(simulated.placements()).toEqual(["s1"]);
});

test("losing half of the fleet at once moves nothing for a minute, and then does", async () => {
  const simulated = await fleetWith(["s1", "s2", "s3", "s4", "s5", "s6"], deployment("d", 3));
  await simulated.tell(UNREACHABLE, "s1", "s2", "s3");
  await simulated.pass(58);
  expect(simulated.placements()).toEqual(["s1", "s2", "s3"]);
  await simulated.pass(62);
  expect(simulated.placements()).toEqual(["s4", "s5", "s6"]);
});

test("a target that keeps failing takes no new NFs until it has waited", async () => {
  const simulated = await fleetWith(["s1"]);
  for (let flap = 0; flap < 5; flap++) {
    await simulated.tell(UNREACHABLE, "s1");
    await simulated.tell(READY, "s1");
  }
  simulated.apply(nf("a"));
  await simulated.settle();
  expect(simulated.placements()).toEqual(["Pending"]);
  await simulated.pass(8);
  await simulated.tell(READY, "s1");
  expect(simulated.placements()).toEqual(["s1"]);
});

test("a NoExecute taint evicts those that do not tolerate it", async () => {
  const simulated = await fleetWith(["s1"], nf("a"), nf("b", { tolerations: [{ key: "k", operator: "Exists" }] }));
  simulated.apply(manifest("P4Target", "s1", { taints: [{ key: "k", effect: "NoExecute" }] }));
  await simulated.settle();
  expect(simulated.placements()).toEqual(["Failed", "s1"]);
});

const forSeconds = (key, tolerationSeconds) => ({ key, operator: "Exists", effect: "NoExecute", tolerationSeconds });
const tainted = (name, ...keys) =>
  manifest("P4Target", name, { taints: keys.map((key) => ({ key, effect: "NoExecute" })) });

test("tolerationSeconds evicts when the shortest is over, and counts anew if the taints go and come back", async () => {
  const simulated = await fleetWith(
    ["s1"],
    nf("a", { tolerations: [forSeconds("long", 300), forSeconds("short", 60)] }),
  );
  const taintFor = async (seconds, ...keys) => {
    simulated.apply(tainted("s1", ...keys));
    await simulated.settle();
    await simulated.pass(seconds);
    return simulated.placements();
  };
  expect(await taintFor(290, "long")).toEqual(["s1"]);
  expect(await taintFor(1000)).toEqual(["s1"]);
  expect(await taintFor(30, "long")).toEqual(["s1"]);
  expect(await taintFor(20, "long", "short")).toEqual(["s1"]);
  expect(await taintFor(10, "long", "short")).toEqual(["Failed"]);
});

test("a replica whose tolerationSeconds are over is replaced on an untainted target, however full", async () => {
  const simulated = await fleetWith(["s1", "s2"], deployment("d", 2, { tolerations: [forSeconds("k", 10)] }));
  simulated.apply(tainted("s1", "k"));
  await simulated.settle();
  expect(simulated.placements()).toEqual(["s1", "s2"]);
  await simulated.pass(10);
  expect(simulated.placements()).toEqual(["s2", "s2"]);
});

test("an NF is placed under a taint that it tolerates for a time, which counts from then, and not for 0 s", async () => {
  const simulated = await fleetWith(["s1"], tainted("s1", "k"));
  await simulated.pass(100);
  const always = { operator: "Exists", effect: "" };
  simulated.apply(
    ...[[forSeconds("k", 60), always], [forSeconds("k", -1)], [always, forSeconds("k", 1)]].map((tolerations, at) =>
      nf(`n${at}`, { tolerations }),
    ),
  );
  await simulated.settle();
  await simulated.pass(50);
  expect(simulated.placements()).toEqual(["Pending", "s1", "s1"]);
  await simulated.pass(10);
  expect(simulated.placements()).toEqual(["Failed", "Pending", "s1"]);
});

test("an admin's labels win over an agent's, and outlast its reports", async () => {
  const simulated = await fleetWith(["s1"], manifest("P4Target", "s1", {}, { labels: { arch: "mine", site: "edge" } }));
  await simulated.tell(READY, "s1");
  expect(simulated.fleet.get("P4Target", "s1").metadata.labels).toEqual({ arch: "mine", mode: "Shared", site: "edge" });
});

const port = (number, token, heard) => ({ number, token, heard, up: true, loss: 0 });
const phases = (fleet) =>
  Object.fromEntries(fleet.list("Link").map(({ metadata, status }) => [metadata.name, status.phase]));

test("a Link is discovered only when both ports hear each other, so a host that replays probes makes none", async () => {
  const { fleet } = await fleetWith(["s1", "s2"]);
  const discovery = new LinkDiscovery();
  discovery.accept(fleet, "s1", [port(1, "a1", "b1"), port(2, "a2", "b1")]);
  expect(phases(fleet)).toEqual({});
  discovery.accept(fleet, "s2", [port(1, "b1", "a1")]);
  discovery.accept(fleet, "s1", [port(1, "a1", "b1"), port(2, "a2", "b1")]);
  expect(phases(fleet)).toEqual({ "s1.1-s2.1": "Up" });
});

test("a declared Link is Unknown until it is probed, and Down when its port is cabled elsewhere", async () => {
  const { fleet } = await fleetWith(["s1", "s2", "s3"], link("declared", "s1:1", "s2:1"));
  expect(phases(fleet)).toEqual({ declared: "Unknown" });
  const discovery = new LinkDiscovery();
  discovery.accept(fleet, "s3", [port(1, "c", "a")]);
  discovery.accept(fleet, "s1", [port(1, "a", "c")]);
  expect(phases(fleet)).toEqual({ declared: "Down" });
});

test.each([
  ["at once on a calm host", { cpu: 0.5 }, "Down"],
  ["at once if the other's agent does not answer", { mute: ["s2"] }, "Down"],
  ["as soon as the other end agrees", { isAgreed: true }, "Down"],
  ["only after 5 s on a busy host", {}, "Up"],
])("a Link that one end has lost is Down %s", async (_, { cpu = 1, mute, isAgreed }, phase) => {
  const { fleet } = await fleetWith(["s1", "s2"], link("l", "s1:1", "s2:1"));
  fleet.put(withStatus(fleet.get("P4Target", "s2"), { usage: { cpu, memory: 0, diskIO: 0 } }));
  const discovery = new LinkDiscovery();
  discovery.accept(fleet, "s2", [port(1, "b", "a")]);
  const reportLoss = () => discovery.accept(fleet, "s1", [{ ...port(1, "a", "b"), up: false }], mute);
  reportLoss();
  if (isAgreed) discovery.accept(fleet, "s2", [{ ...port(1, "b", "a"), up: false }]);
  expect(phases(fleet)).toEqual({ l: phase });
  fleet.advanceTo(fleet.now + 5000);
  reportLoss();
  expect(phases(fleet)).toEqual({ l: "Down" });
});

test("a target that comes back as Dedicated keeps one NF", async () => {
  const simulated = await fleetWith(["s1"], nf("a"), nf("b"));
  const target = simulated.fleet.get("P4Target", "s1");
  simulated.fleet.put({ ...target, status: { ...target.status, mode: "Dedicated" } });
  await simulated.settle();
  expect(simulated.placements()).toEqual(["Failed", "s1"]);
});
