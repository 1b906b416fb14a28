import { describe, expect, test } from "vitest";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { LEAST_NOTICE_MS } from "../../../controller/reconcilers/leases/handover.ts";
import { conditionOf, isTrue } from "../../../resources/conditions.ts";
import { instanceIdOf } from "../../../resources/network-function.ts";
import { config, manifest, nf } from "../../support/manifests.ts";
import { deployment } from "../workloads/rig.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "./stateful-fleet.ts";

const replicated = (options = {}) => deployment("fw", { ...options, nf: { p4File: STATEFUL, ...options.nf } });
const lone = (targetName, more = {}) => nf("fw", { p4File: STATEFUL, targetName, ...more });
const broken = (written) => ({ ...written, metadata: { ...written.metadata, labels: { version: "broken" } } });
const graph = (more = {}) =>
  manifest("ServiceGraph", "g", { functions: { fw: { p4File: STATEFUL } }, chain: ["src", "fw", "dst"], ...more });

async function running(workload, slots = { s1: 2, s2: 2, s3: 2 }, released = []) {
  const rig = new StatefulFleet(slots, released);
  await rig.apply(workload, workload.kind === "ServiceGraph" ? [] : THROUGH_FW);
  rig.startCounting();
  return rig;
}

const fw = (rig) => rig.get("NetworkFunction", "fw");
const places = (rig) => rig.nfs().map(({ status }) => status.placement?.target);
const resets = (rig) => rig.events("StateReset").map(({ message }) => message);
const drain = (rig, target) => rig.edit("P4Target", target, { verb: "drain", force: true }).warnings;
const expectExact = (rig) => expect([rig.broken, rig.dropped, resets(rig)]).toEqual([0, 0, []]);

/** A lease of the whole of s1, for an hour. */
function leaseOfS1(rig, inMs = 0) {
  rig.submit(manifest("P4Target", "s1", {}, { labels: { tier: "leased" } }));
  const [start, end] = [inMs, 3_600_000].map((ms) => new Date(rig.fleet.now + ms).toISOString());
  const reservations = [{ id: "r", resourceType: "physical_host", min: 1, targetSelector: { tier: "leased" } }];
  return manifest("Lease", "l", { start: inMs === 0 ? "now" : start, end, reservations });
}

describe("an NF that comes back to its slot", () => {
  const dropping = (target, more = {}) => lone(target, { carryState: false, ...more });
  const uncordon = (rig) => rig.edit("P4Target", "s1", { verb: "cordon", unschedulable: false });
  const submit = (written) => (rig) => rig.submit(written);
  const absences = {
    "a move": [submit(dropping("s2"))],
    "being Pending": [submit(lone("s2")), submit(dropping("nowhere"))],
    "an eviction": [(rig) => drain(rig, "s1"), uncordon],
    "a wait for its config": [submit(lone("s1", { configRef: "none" }))],
    "a program that was refused": [submit(broken(dropping("s1", { p4File: "builtin:wire" })))],
  };
  test.each(Object.entries(absences))("is a new instance after %s cleared its state", async (_name, steps) => {
    const rig = await running(lone("s1"));
    const before = instanceIdOf(fw(rig));
    for (const step of [...steps, submit(dropping("s1"))]) {
      step(rig);
      await rig.settle();
    }
    expect(fw(rig).status).toMatchObject({ phase: "Running", placement: { target: "s1", slot: 1 } });
    expect(instanceIdOf(fw(rig))).not.toBe(before);
    expect(resets(rig)).not.toEqual([]);
    rig.startCounting();
    rig.sendPackets();
    expect(rig.dropped).toBe(0);
  });

  test("keeps its uid if it has no registers", async () => {
    const p4File = "builtin:wire";
    const rig = await running(lone("s1", { p4File }), { s1: 1, s2: 1 });
    for (const target of ["s2", "s1"]) await rig.apply(lone(target, { p4File }));
    expect(instanceIdOf(fw(rig))).toBe(fw(rig).metadata.uid);
  });
});

describe("an edit that fits nowhere", () => {
  async function blocked() {
    const rig = await running(lone("s1"), { s1: 1, s2: 1 });
    await rig.apply(nf("other", { targetName: "s2" }));
    await rig.apply(lone("s2"));
    return rig;
  }

  test("leaves the NF serving, and not Ready, until there is room", async () => {
    const rig = await blocked();
    rig.restartController();
    await rig.advance(60_000);
    for (const type of ["Scheduled", "Ready"]) {
      const message = expect.stringMatching(/lacks slots.*it stays on s1/);
      expect(conditionOf(fw(rig), type)).toMatchObject({ status: "False", reason: "Unschedulable", message });
    }
    rig.delete("NetworkFunction", "other");
    await rig.settle();
    expect([places(rig), isTrue(fw(rig), "Ready")]).toEqual([["s2"], true]);
    expectExact(rig);
  });

  test.each(["s1", undefined])("is undone by the targetName %s", async (target) => {
    const rig = await blocked();
    await rig.apply(lone(target));
    expect([fw(rig).spec.targetName, isTrue(fw(rig), "Ready")]).toEqual(["s1", true]);
    expectExact(rig);
  });

  test("takes no more room than the NF had", async () => {
    const rig = await running(lone("s1"));
    await rig.apply(lone("s1", { resources: { requests: { slots: 5 } } }));
    await rig.apply(nf("other", { targetName: "s1" }));
    expect(places(rig)).toEqual(["s1", "s1"]);
  });

  test("does not shield the NF from a lease", async () => {
    const rig = await blocked();
    await rig.apply(leaseOfS1(rig));
    expect([fw(rig).status.phase, resets(rig).length]).toEqual(["Failed", 1]);
  });

  test("shows in a dry run", async () => {
    const rig = await running(lone("s1"));
    const { plan } = await dryRun(rig.fleet, [lone("nowhere")]);
    expect(plan.stateLosses).toEqual([]);
    expect(plan.pending).toMatchObject([{ workload: "fw", reason: expect.stringMatching(/it stays on s1/) }]);
  });
});

describe("a target that cannot carry registers", () => {
  const workloads = { Deployment: replicated(), graph: graph(), "spread graph": graph({ placement: "Distribute" }) };
  test.each(Object.entries(workloads))("is passed over in the drain of a %s", async (_name, workload) => {
    const rig = await running(workload);
    const [first] = places(rig);
    const [poor, capable] = ["s1", "s2", "s3"].filter((name) => name !== first);
    rig.dropChannel(poor);
    expect(drain(rig, first)).toEqual([]);
    await rig.settle();
    expect(places(rig)).toEqual([capable]);
    expectExact(rig);
  });

  test.each(Object.entries(workloads))("takes a %s if no other can, and the drain warns", async (_name, workload) => {
    const rig = await running(workload, { s1: 1, s2: 1 });
    const [first] = places(rig);
    const poor = first === "s1" ? "s2" : "s1";
    rig.dropChannel(poor);
    expect(drain(rig, first)).toEqual([expect.stringMatching(/no target with room for it can carry them/)]);
    await rig.settle();
    expect([places(rig), resets(rig).length]).toEqual([[poor], 1]);
  });

  test("is as good as any for an NF with no state to carry", async () => {
    const rig = new StatefulFleet({ s1: 4, s2: 4 });
    rig.dropChannel("s1");
    await rig.apply(nf("a"), lone(), nf("b", { p4File: STATEFUL, carryState: false }));
    expect(places(rig)).toEqual(["s1", "s2", "s1"]);
  });
});

describe("a lease", () => {
  const cases = [0, 100, 30_000].flatMap((inMs) => [
    ["replica", inMs, replicated()],
    ["graph's replica", inMs, graph()],
    ["stand-alone NF", inMs, lone()],
  ]);
  test.each(cases)("moves a %s with its state, given %i ms", async (_name, inMs, workload) => {
    const rig = await running(workload);
    expect(places(rig)).toEqual(["s1"]);
    await rig.apply(leaseOfS1(rig, inMs));
    await rig.advance(60_000);
    expect(places(rig)).toEqual([expect.stringMatching(/s2|s3/)]);
    expect([isTrue(rig.get("Lease", "l"), "Ready"), rig.count("Displaced")]).toEqual([true, 0]);
    expectExact(rig);
  });

  test.each([replicated(), lone()])("waits a few seconds for a $kind with nowhere to go", async (workload) => {
    const rig = await running(workload, { s1: 1 });
    const lease = leaseOfS1(rig);
    expect((await dryRun(rig.fleet, [lease])).plan.stateLosses).toHaveLength(1);
    const startMs = rig.fleet.now;
    await rig.apply(lease, nf("holder", { reservation: "r" }));
    expect(conditionOf(rig.get("Lease", "l"), "Ready")).toMatchObject({ status: "False", reason: "Progressing" });
    expectExact(rig);
    await rig.advance(startMs + LEAST_NOTICE_MS - rig.fleet.now);
    expect([isTrue(rig.get("Lease", "l"), "Ready"), resets(rig).length]).toEqual([true, 1]);
    expect(rig.get("NetworkFunction", "holder").status.phase).toBe("Running");
  });

  test.each([lone("s1"), lone(undefined, { carryState: false }), nf("fw")])("evicts others at once", async (each) => {
    const rig = await running(each);
    rig.submit(leaseOfS1(rig));
    await rig.commit();
    expect([fw(rig).status.phase, isTrue(rig.get("Lease", "l"), "Ready")]).toEqual(["Failed", true]);
  });
});

describe("StateReset", () => {
  test.each([[[]], [["s1"]]])("waits until a switch that is out of reach is given up", async (released) => {
    const rig = await running(lone("s1"), { s1: 1 }, released);
    rig.cutOff("s1");
    await rig.advance(1000);
    rig.connect("s1");
    await rig.settle();
    expect([fw(rig).status.phase, rig.broken, resets(rig)]).toEqual(["Running", 0, []]);
    rig.cutOff("s1");
    await rig.advance(1000);
    await rig.advance(60_000);
    expect(resets(rig)).toEqual([expect.stringMatching(/s1 was lost/)]);
  });

  test("is raised when an NF leaves a switch that is out of reach", async () => {
    const rig = await running(lone("s1"));
    rig.cutOff("s1");
    await rig.settle();
    await rig.apply(lone("s2"));
    expect(resets(rig)).toEqual([expect.stringMatching(/moved to s2/)]);
  });

  test("is not raised for an update that is refused and undone", async () => {
    const rig = await running(lone("s1"));
    const before = instanceIdOf(fw(rig));
    await rig.apply(broken(lone("s1", { p4File: "builtin:nat" })));
    expect(conditionOf(fw(rig), "Ready").reason).toBe("Refused");
    await rig.apply(lone("s1"));
    expect([isTrue(fw(rig), "Ready"), instanceIdOf(fw(rig)), resets(rig)]).toEqual([true, before, []]);
  });
});

test("an NF whose program and config are edited together stays assigned until the scheduler has looked", async () => {
  const rig = new StatefulFleet({ s1: 1 });
  const filling = (name) => config("c", { registers: [{ name, value: 0 }] });
  const registerOf = (p4File) => rig.fleet.programs.resolve(p4File).p4info.registers[0].preamble.name;
  const version = (p4File) => [lone("s1", { p4File, configRef: "c" }), filling(registerOf(p4File))];
  await rig.apply(version(STATEFUL));
  const { residents } = rig.dispatch.sessionOf("s1").wanted.assignment;
  rig.submit(version("builtin:nat"));
  rig.engine.reconcile();
  rig.dispatch.prepare().send();
  expect(rig.dispatch.sessionOf("s1").wanted.assignment.residents).toEqual(residents);
  await rig.settle();
  expect([isTrue(fw(rig), "Ready"), resets(rig)]).toEqual([true, []]);
});
