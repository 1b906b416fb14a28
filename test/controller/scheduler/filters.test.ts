import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { formatExplanation } from "../../../cli/print/explanation.ts";
import { createEngine } from "../../../controller/engine/engine.ts";
import { obedientSwitches } from "../../../controller/engine/plan/obedient-switches.ts";
import { explain } from "../../../controller/scheduler/explain.ts";
import { residents } from "../../../controller/state/indexes.ts";
import { MAX_SLOTS } from "../../../p4/fabric/constants.ts";
import { FEATURES } from "../../../p4/registers/limits.ts";
import { fails } from "../../../resources/conditions.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { buildFiles, forward, loadBuild } from "../../support/tofino-build.ts";
import { deployment } from "../workloads/rig.ts";
import { SchedulerRig, wanting } from "./rig.ts";

const target = (name: string, spec: object) => manifest("P4Target", name, spec);
const many = (count: number, spec: object = {}) => Array.from({ length: count }, (_, at) => nf(`n${at}`, spec));

describe("binding", () => {
  test("writes the target's name, the lowest free slot and an Event, and keeps the generation", async () => {
    const rig = new SchedulerRig({ s1: 4 });
    await rig.apply(nf("a"), nf("b"));
    await rig.delete("NetworkFunction", "a");
    await rig.apply(nf("c"));
    const { spec, status, metadata } = rig.get("NetworkFunction", "c");
    expect([spec.targetName, status.placement?.slot, metadata.generation]).toEqual(["s1", 1, 1]);
    expect(rig.events("Scheduled")).toHaveLength(3);
  });

  test("goes by priority and then by submission, and never evicts", async () => {
    const rig = new SchedulerRig({ s1: 2 });
    await rig.apply(nf("early"), nf("late"), nf("urgent", { priority: 5 }));
    await rig.apply(nf("later", { priority: 9 }));
    expect(rig.where("early", "late", "urgent", "later")).toEqual(["s1", "-", "s1", "-"]);
    await rig.delete("NetworkFunction", "early");
    expect(rig.where("late", "later")).toEqual(["-", "s1"]);
  });

  test("takes a Deployment's replicas at its place in the file", async () => {
    const rig = new SchedulerRig({ s1: 2 });
    await rig.apply(deployment("first", { replicas: 2 }), nf("second"));
    expect([rig.places("first"), rig.where("second")]).toEqual([["s1", "s1"], ["-"]]);
  });

  test("prefers the least loaded target, and spreads replicas before that", async () => {
    const rig = new SchedulerRig({ big: 100, small: 4 });
    await rig.apply(nf("a", { targetName: "small" }), nf("b"), deployment("fw", { replicas: 2 }));
    expect([rig.where("b"), rig.places("fw")]).toEqual([["big"], ["big", "small"]]);
  });

  test("does not wait for a config", async () => {
    const rig = new SchedulerRig({ s1: 1 });
    await rig.apply(nf("a", { configRef: "later" }));
    expect(rig.where("a")).toEqual(["s1"]);
  });
});

describe("filters", () => {
  test("count the targets behind each reason", async () => {
    const rig = new SchedulerRig({ a: { memory: "1Gi" }, b: { memory: "1Gi" }, c: 1, d: 1, e: 1 });
    await rig.report("e", fails("Blocked", "it has a foreign pipeline"));
    await rig.apply(
      target("c", { unschedulable: true }),
      target("d", { taints: [{ key: "lab", effect: "NoSchedule" }] }),
      nf("big", wanting({ memory: "2Gi" })),
    );
    expect(rig.why("big")).toBe("0/5 targets fit: 2 lack memory, 1 is cordoned, 1 has taint lab, 1 is not Ready");
  });

  test("let a named target skip a cordon and NoSchedule, but not NoExecute or resources", async () => {
    const rig = new SchedulerRig({ s1: 1, s2: 1 });
    await rig.apply(
      target("s1", { unschedulable: true, taints: [{ key: "lab", effect: "NoSchedule" }] }),
      target("s2", { taints: [{ key: "broken", effect: "NoExecute" }] }),
      nf("a", { targetName: "s1" }),
      nf("b", { targetName: "s1" }),
      nf("c", { targetName: "s2" }),
    );
    expect(rig.where("a", "b", "c")).toEqual(["s1", "-", "-"]);
    expect([rig.why("b"), rig.why("c")]).toEqual([
      expect.stringMatching(/lacks slots/),
      expect.stringMatching(/broken/),
    ]);
  });

  test("use a target with PreferNoSchedule last", async () => {
    const rig = new SchedulerRig({ s1: 8, s2: 1 });
    await rig.apply(target("s1", { taints: [{ key: "old", effect: "PreferNoSchedule" }] }), nf("a"), nf("b"));
    expect(rig.where("a", "b")).toEqual(["s2", "s1"]);
  });

  test("read table needs from the program, and fill a cpu with ten tenths", async () => {
    const rig = new SchedulerRig({ s1: { tableEntries: 1, cpu: 1 } });
    await rig.apply(nf("fw", { p4File: "builtin:firewall" }), ...many(11, wanting({ cpu: "100m" })));
    expect([rig.why("fw"), rig.why("n9"), rig.why("n10")]).toEqual([
      "0/1 targets fit: 1 lacks tableEntries",
      undefined,
      "0/1 targets fit: 1 lacks cpu",
    ]);
  });

  test("never give out more slots than the fabric has", async () => {
    const rig = new SchedulerRig({ s1: 1000 });
    await rig.apply(...many(MAX_SLOTS + 1));
    expect(rig.fleet.lookup(residents, "s1")).toHaveLength(MAX_SLOTS);
  });

  test("keep a program that truncates off a Shared target until its agent is upgraded", async () => {
    const rig = new SchedulerRig({ s1: 4 });
    await rig.describe("s1", { features: undefined });
    await rig.apply(nf("cuts", { p4File: rig.truncating() }), nf("plain"));
    expect(rig.where("cuts", "plain")).toEqual(["-", "s1"]);
    expect(rig.why("cuts")).toMatch(/agent too old.*truncate/);
    await rig.describe("s1", { features: FEATURES });
    expect(rig.where("cuts")).toEqual(["s1"]);
  });

  test("give a Dedicated target to one NF, which needs it, asks for it or fits nothing else", async () => {
    const rig = new SchedulerRig({ d1: 8, d2: 8, d3: 8, shared: 1, tofino: 1 });
    for (const name of ["d1", "d2", "d3"]) await rig.describe(name, { mode: "Dedicated" });
    await rig.describe("tofino", { mode: "Dedicated", arch: "tna" });
    await rig.apply(
      nf("needs", { p4File: rig.opaque() }),
      nf("asks", { targetSelector: { mode: "dedicated" } }),
      nf("plain"),
      nf("spills"),
      nf("homeless"),
      nf("native", { p4File: rig.opaque("tna") }),
    );
    expect(rig.where("needs", "asks", "plain", "spills", "homeless", "native").join()).toBe("d1,d2,shared,d3,-,tofino");
  });
});

describe("drivers", () => {
  async function prepare(drivers: Record<string, string>, build?: object) {
    const rig = new SchedulerRig(Object.fromEntries(Object.keys(drivers).map((name) => [name, 1])));
    for (const [name, written] of Object.entries(drivers)) {
      const [driver, arch = "tna"] = written.split(" ");
      await rig.describe(name, { mode: "Dedicated", arch, switch: { address: "", deviceId: "1", driver } });
    }
    const { p4File, packed } = await loadBuild(buildFiles(build));
    rig.fleet.programs.add(packed);
    return { rig, router: (name: string, spec = {}) => nf(name, { p4File, ...spec }) };
  }
  const config = (spec: object) => manifest("NetworkFunctionConfig", "c", spec);
  const entry = (table: string, written: object) => ({ tables: { [table]: { entries: [written] } } });
  const group = (...actions: object[]) => entry("ecmp", { match: { next_id: 1 }, actions });
  const WEIGHTED = group({ ...forward(1), weight: 2 });
  const BOTH = { a: "stratum", b: "bf-switchd" };

  test.each([
    ["stratum", WEIGHTED, "takes no weights above 1"],
    ["stratum", group(forward(1), forward(1)), "takes no weights above 1"],
    [
      "stratum",
      entry("acl", { priority: 1, action: "drop", meter: { cir: 1, cburst: 1 } }),
      "cannot set direct meters",
    ],
    [
      "stratum",
      entry("vlans", { match: { vid: 1 }, priority: 1, action: "drop" }),
      "takes no optional matches; make vid ternary",
    ],
    ["stratum", entry("acl", { priority: 2 ** 24, action: "drop" }), "takes no priority above 16777215"],
    ["stratum", { cloneSessions: [{ id: 1016, replicas: [1] }] }, "takes no clone session id above 1015"],
    ["stratum", { cloneSessions: [{ id: 1, replicas: [1, 2] }] }, "takes only clone sessions with one replica"],
    ["bf-switchd", group({ ...forward(1), weight: 17 }), "takes no group whose weights add up to more than 16"],
    ["bf-switchd", { meters: [{ name: "bytes", cir: 1, cburst: 2 ** 32 }] }, "takes no burst above 4294967295"],
    ["bf-switchd", { registers: [{ name: "flows", value: 1 }] }, "cannot reach registers"],
  ])("apply points to what the only target's driver, %s, cannot do (%#)", async (driver, spec, why) => {
    const { rig, router } = await prepare({ t: driver });
    const refusal = await rig.apply(config(spec), router("r", { configRef: "c" })).catch((error) => error);
    expect(refusal.message).toContain(`on target t, the ${driver} driver ${why}`);
    expect([...refusal.path.slice(0, 3), refusal.path.at(-1)]).toEqual([0, "spec", Object.keys(spec)[0], 0]);
  });

  test("an NF goes to the target that can hold its entries, or waits until they change", async () => {
    const { rig, router } = await prepare(BOTH);
    await rig.apply(config(WEIGHTED), router("r1", { configRef: "c" }), router("r2", { configRef: "c" }));
    expect(rig.where("r1", "r2")).toEqual(["b", "-"]);
    expect(rig.why("r2")).toContain("1 has driver stratum (it takes no weights above 1)");
    await expect(rig.apply(router("r3", { configRef: "c", targetName: "a" }))).rejects.toThrow(
      "at tables.ecmp.entries.0 of config c, on target a",
    );
    await rig.apply(config(group(forward(1))));
    expect(rig.where("r1", "r2")).toEqual(["b", "a"]);
    await expect(rig.apply(config(WEIGHTED))).rejects.toThrow("on target a, the stratum driver");
  });

  test("a program goes to its chip, and to Stratum if it has several pipelines", async () => {
    const { rig, router } = await prepare(
      { a: "stratum", b: "bf-switchd t2na", c: "stratum t2na" },
      { chip: "tofino2", pipes: ["x", "y"] },
    );
    await rig.apply(router("r"));
    expect(rig.where("r")).toEqual(["c"]);
    await expect(rig.apply(router("pinned", { targetName: "b" }))).rejects.toThrow("with several pipelines");
    await expect(rig.apply(nf("bare", { p4File: rig.opaque("tna") }))).rejects.toThrow("is in no packing");
  });

  test("a string must be written as one", async () => {
    const { rig, router } = await prepare(BOTH);
    const numbered = config(entry("ports", { match: { in_port: 16 }, action: "drop" }));
    await expect(rig.apply(numbered, router("r", { configRef: "c" }))).rejects.toThrow(
      "in_port is a string; put its value in quotes",
    );
  });
});

describe("registers", () => {
  test("may be loaded together with others, and then keep newcomers away", async () => {
    const rig = new SchedulerRig({ s1: 8 });
    await rig.apply(nf("nat", { p4File: rig.stateful() }), nf("along"));
    await rig.apply(nf("late"));
    expect(rig.where("nat", "along", "late")).toEqual(["s1", "s1", "-"]);
    expect(rig.why("late")).toMatch(/allowStateReset/);
  });

  test("let newcomers in once their NF allows a reset", async () => {
    const rig = new SchedulerRig({ s1: 8 });
    await rig.apply(nf("nat", { p4File: rig.stateful() }));
    await rig.apply(nf("late"));
    await rig.apply(nf("nat", { p4File: rig.stateful(), allowStateReset: true }));
    expect(rig.where("late")).toEqual(["s1"]);
  });

  test("are lost, with a warning, when their NF moves", async () => {
    const rig = new SchedulerRig({ s1: 8, s2: 8 });
    await rig.apply(nf("nat", { p4File: rig.stateful() }));
    await rig.apply(nf("nat", { p4File: rig.stateful(), targetName: "s2" }));
    expect(rig.events("StateReset").map(({ message }) => message)).toEqual([expect.stringMatching(/moved to s2/)]);
  });

  test("send a neighbour elsewhere when its program changes, and not for another edit", async () => {
    const rig = new SchedulerRig({ s1: 8 });
    await rig.apply(nf("nat", { p4File: rig.stateful() }), nf("along"));
    rig.addTarget("s2", 8);
    await rig.apply(nf("along", { priority: 1 }));
    expect(rig.where("along")).toEqual(["s1"]);
    await rig.apply(nf("along", { p4File: "builtin:firewall" }));
    expect(rig.where("along")).toEqual(["s2"]);
  });
});

test("an edited NF keeps its slot on a full and cordoned target, moves when it must, and else is unbound", async () => {
  const rig = new SchedulerRig({ s1: { slots: 2, memory: "1Gi" } });
  await rig.apply(nf("other"), nf("a"));
  rig.addTarget("s2", { memory: "2Gi" });
  await rig.apply(target("s1", { unschedulable: true }), nf("a", wanting({ memory: "1Gi" })));
  expect(rig.get("NetworkFunction", "a").status.placement).toMatchObject({ target: "s1", slot: 2, generation: 2 });
  await rig.apply(nf("a", wanting({ memory: "2Gi" })));
  expect(rig.where("a")).toEqual(["s2"]);
  await rig.apply(nf("a", wanting({ memory: "3Gi" })));
  expect([rig.where("a"), rig.get("NetworkFunction", "a").spec.targetName]).toEqual([["-"], undefined]);
});

test("a Pending NF is tried again when a target changes, and not when only its usage does", async () => {
  const rig = new SchedulerRig({ s1: 0 });
  const engine = createEngine(rig.fleet, obedientSwitches(rig.fleet));
  rig.submit(nf("a"));
  await engine.settle();
  const report = (change: object): boolean => {
    const stored = rig.get("P4Target", "s1");
    rig.fleet.put({ ...stored, status: { ...stored.status, ...change } });
    return engine.needsScheduling();
  };
  expect(report({ usage: { cpu: 0.5, memory: 0, diskIO: 0 } })).toBe(false);
  expect(report({ allocatable: { slots: 1 } })).toBe(true);
  await engine.settle();
  expect(rig.where("a")).toEqual(["s1"]);
});

test("a long round lets the event loop run, and an aborted one leaves the rest due", async () => {
  const rig = new SchedulerRig(Object.fromEntries(Array.from({ length: 100 }, (_, at) => [`s${at}`, 20])));
  const engine = createEngine(rig.fleet, obedientSwitches(rig.fleet));
  rig.submit(...many(1000));
  const stopping = new AbortController();
  setImmediate(() => stopping.abort());
  await expect(engine.schedule(stopping.signal)).rejects.toMatchObject({ name: "AbortError" });
  await engine.schedule();
  expect(rig.fleet.list("NetworkFunction").filter(({ status }) => !status.placement)).toEqual([]);
});

test("an explanation gives every reason for a target that is ruled out, and the scores of the rest", async () => {
  const rig = new SchedulerRig({ s1: 1, s2: 4, s3: 4 });
  await rig.apply(nf("a"), nf("b"), nf("c"));
  await rig.apply(target("s1", { unschedulable: true }));
  const explanation = explain(rig.fleet, rig.get("NetworkFunction", "c"));
  expect(explanation.candidates).toEqual([
    { target: "s3", scores: [{ weigher: "load", score: 1 }] },
    { target: "s2", scores: [{ weigher: "load", score: 0.75 }] },
  ]);
  expect(formatExplanation(explanation)).toMatch(/s3 \* +1\.000.*s1 +is cordoned; lacks slots/s);
});

test("no history overbooks a target, shares a slot, or leaves an NF Pending that would fit", async () => {
  const step = fc.record({ name: fc.integer({ min: 0, max: 9 }), memory: fc.nat(5), isDelete: fc.boolean() });
  const sizes = fc.array(fc.record({ slots: fc.nat(3), memory: fc.nat(8) }), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(sizes, fc.array(step, { minLength: 10, maxLength: 25 }), async (targets, steps) => {
    const rig = new SchedulerRig(Object.fromEntries(targets.map((size, at) => [`s${at}`, size])));
    for (const { name, memory, isDelete } of steps) {
      const exists = rig.fleet.get("NetworkFunction", `n${name}`, "default");
      await (isDelete && exists
        ? rig.delete("NetworkFunction", `n${name}`)
        : rig.apply(nf(`n${name}`, wanting({ memory }))));
      const all = rig.fleet.list("NetworkFunction");
      const memoryOf = (nfs: typeof all) =>
        nfs.reduce((sum, { spec }) => sum + Number(spec.resources?.requests?.memory), 0);
      for (const [at, size] of targets.entries()) {
        const there = rig.fleet.lookup(residents, `s${at}`);
        expect(new Set(there.map(({ status }) => status.placement?.slot)).size).toBe(there.length);
        expect(there.length <= size.slots && memoryOf(there) <= size.memory).toBe(true);
        const fits = (each: (typeof all)[number]) =>
          there.length < size.slots && memoryOf([...there, each]) <= size.memory;
        expect(all.filter((each) => !each.status.placement && fits(each))).toEqual([]);
      }
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});
