import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { explain } from "../../../controller/scheduler/explain.ts";
import { loadPlugins } from "../../../controller/scheduler/plugins.ts";
import { windowAt } from "../../../resources/time-window.ts";
import { nf } from "../../support/manifests.ts";
import { deployment } from "../workloads/rig.ts";
import { policy, rule, SchedulerRig, typed, wanting } from "./rig.ts";

const NIGHT = { time: "20:00-08:00", timeZone: "America/Los_Angeles" };
const DAY = { time: "08:00-20:00", timeZone: "America/Los_Angeles" };
const BY_TIME = [rule("acme", { availability_zone: "West" }, NIGHT), rule("acme", { availability_zone: "East" }, DAY)];

const ofAcme = (name: string, spec = {}) => ({ ...nf(name, spec), metadata: { name, namespace: "acme" } });

/** It is 04:00 in Los Angeles. */
const zones = (westSlots = 8) =>
  new SchedulerRig({
    east: { slots: 8, labels: { availability_zone: "East" } },
    west: { slots: westSlots, labels: { availability_zone: "West" } },
  });

describe("workload types", () => {
  test("weigh their own dimension most, over the larger of measured and requested usage", async () => {
    const rig = new SchedulerRig({ s1: { cpu: 2 } });
    await rig.describe("s1", { usage: { cpu: 0.1, memory: 0.4, diskIO: 0.7 } });
    await rig.apply(nf("busy", wanting({ cpu: 1 })), typed("a", " Compute-Intensive "));
    const [only] = explain(rig.fleet, rig.get("NetworkFunction", "a")).candidates;
    expect(only?.scores).toEqual([{ weigher: "balanced", score: expect.closeTo(0.6 * 0.5 + 0.2 * 0.6 + 0.2 * 0.3) }]);
  });

  test("are weighed against each other by TypeWeights", async () => {
    const rig = new SchedulerRig({ cpu: 8, disk: 8 });
    await rig.describe("cpu", { usage: { cpu: 0, memory: 0, diskIO: 0.9 } });
    await rig.describe("disk", { usage: { cpu: 1, memory: 0, diskIO: 0 } });
    await rig.apply(typed("a", "io-intensive,compute-intensive"));
    expect(rig.where("a")).toEqual(["cpu"]);
    await rig.delete("NetworkFunction", "a");
    await rig.apply(
      policy([rule("all", { TypeWeights: { "IO-intensive": 3 } })]),
      typed("a", "io-intensive,compute-intensive"),
    );
    expect(rig.where("a")).toEqual(["disk"]);
  });

  test("that are unknown are refused, naming the known three", () => {
    expect(() => zones().submit(typed("a", "io-intensive,gpu"))).toThrow(
      '"gpu" is not a workload type; use one of io-intensive, memory-sensitive, compute-intensive',
    );
  });
});

describe("a tenant's zone", () => {
  test("follows the time of day, and leaves placed NFs where they are", async () => {
    const rig = zones();
    await rig.apply(policy(BY_TIME), ofAcme("night"));
    await rig.until("16:00");
    await rig.apply(ofAcme("day"), ofAcme("night"));
    expect(rig.where("acme/night", "acme/day")).toEqual(["west", "east"]);
  });

  test("lets a Pending NF in at the boundary, with nothing else changing", async () => {
    const rig = zones(0);
    await rig.apply(policy(BY_TIME), ofAcme("a"));
    await rig.until("15:59:59");
    expect(rig.why("acme/a")).toMatch(/outside availability_zone West/);
    await rig.until("16:00");
    expect(rig.where("acme/a")).toEqual(["east"]);
  });

  test.each([
    ["a selector", ofAcme("a", { targetSelector: { availability_zone: "East" } })],
    ["a name", ofAcme("a", { targetName: "east" })],
    [
      "a Deployment",
      { ...deployment("a", { nf: { targetName: "east" } }), metadata: { name: "a", namespace: "acme" } },
    ],
  ])("denies %s that asks for another", (_, asking) => {
    expect(() => zones().submit(policy(BY_TIME), asking)).toThrow(
      expect.objectContaining({ code: "permission_denied", message: expect.stringMatching(/^permission denied/) }),
    );
  });

  test("is overridden while a flag is raised", async () => {
    const rig = zones();
    const rules = [rule("acme", { availability_zone: "East" }, { flag: "outage" }), ...BY_TIME];
    await rig.apply(policy(rules, { flags: ["outage"] }), ofAcme("a"));
    await rig.apply(policy(rules, { flags: { outage: false } }), ofAcme("b"));
    expect(rig.where("acme/a", "acme/b")).toEqual(["east", "west"]);
  });

  test("opens on the hour that summer time skips to", () => {
    const window = { time: "03:00-04:00", timeZone: "America/Los_Angeles" };
    const { isOpen, untilMs } = windowAt(window, Date.parse("2030-03-10T09:50:00Z"));
    expect([isOpen, untilMs, windowAt(window, untilMs).isOpen]).toEqual([
      false,
      Date.parse("2030-03-10T10:00:00Z"),
      true,
    ]);
  });
});

describe("strategies", () => {
  const four = ["a", "b", "c", "d"];
  const aggregates = () =>
    new SchedulerRig(
      Object.fromEntries(
        ["x1", "x2", "y1", "y2"].map((name) => [
          name,
          { slots: 8, memory: "8Gi", labels: { aggregate: name.charAt(0) } },
        ]),
      ),
    );

  test.each([
    ["FirstFit", [rule("all", "FirstFit")], "x1,x1,x1,x1"],
    ["Consolidation", [rule("all", { Consolidation: "slots" })], "x1,x1,x1,x1"],
    ["LoadBalancing", [rule("all", "LoadBalancing")], "x1,x2,y1,y2"],
    [
      "local and global",
      [rule("x", "Consolidation"), rule("y", "LoadBalancing"), rule("all", "LoadBalancing")],
      "x1,y1,x1,y2",
    ],
    ["local under Consolidation", [rule("x", "LoadBalancing"), rule("all", "Consolidation")], "x1,x2,x1,x2"],
    ["local alone", [rule("x", "Consolidation"), rule("y", "Consolidation")], "x1,y1,x1,y1"],
  ])("place as they say: %s", async (_, rules, wanted) => {
    const rig = aggregates();
    await rig.apply(policy(rules), ...four.map((name) => nf(name, wanting({ memory: "1Gi" }))));
    expect(rig.where(...four).join()).toBe(wanted);
  });

  test("change with no restart, and answer to Nova's names", async () => {
    const rig = new SchedulerRig({ s1: { memory: "1Gi" }, s2: { memory: "8Gi" } });
    await rig.apply(nf("before"));
    const effect = { Filters: ["availability_zone_filter", "DiskFilter"], Weighers: ["ram_weigher"] };
    await rig.apply(policy([rule("all", effect)]), nf("during"));
    await rig.apply(policy([rule("all", { Weighers: [{ name: "RAMWeigher", weight: -1 }] })]), nf("after"));
    expect(rig.where("before", "during", "after")).toEqual(["s1", "s2", "s1"]);
  });

  test("that add a filter keep NFs Pending until they are deleted", async () => {
    const rig = new SchedulerRig({ s1: 8 });
    await rig.apply(policy([rule("all", { Filters: ["anti_affinity"] })]), deployment("fw", { replicas: 2 }));
    expect(rig.places("fw")).toEqual(["-", "s1"]);
    await rig.delete("SchedulingPolicy", "rules");
    expect(rig.places("fw")).toEqual(["s1", "s1"]);
  });
});

describe("admission", () => {
  test.each([
    [[rule("all", "Consolidaton")], /did you mean Consolidation/],
    [[rule("all", { LoadBalancing: "Disk" })], /Ram, Cpu, Slots, Tables/],
    [[rule("all", {})], /no effect/],
    [[rule("all", { Weighers: ["rum_weigher"] })], /did you mean ram_weigher/],
    [[rule("all", { TypeWeights: { gpu: 1 } })], /not a workload type/],
    [[rule("all", "FirstFit", { time: "8-20" })], /not a time of day/],
    [[rule("all", "FirstFit", { time: "08:00-20:00", timeZone: "Mars/Base" })], /not a time zone/],
    [[rule("all", "FirstFit", "always")], /all/],
    [
      [rule("a", { service_class: "gold" }), rule("a", { class_service: "silver" })],
      /rules\[1\].*silver.*rules\[0\].*gold/,
    ],
    [[rule("x", "FirstFit", NIGHT), rule("x", "Consolidation", { ...DAY, time: "07:59-20:00" })], /contradicts/],
    // These two meet only in summer.
    [[rule("x", "FirstFit", NIGHT), rule("x", "Consolidation", { time: "02:00-04:00" })], /contradicts/],
  ])("refuses %j", (rules, message) => {
    expect(() => zones().submit(policy(rules))).toThrow(message);
  });

  test.each([
    [{ Filters: ["ram_weigher"] }, [/^ram_weigher is under Filters.*scores nothing; move it to Weighers$/]],
    [{ Weighers: ["DiskFilter"] }, [/^DiskFilter is under Weighers.*rules nothing out; move it to Filters$/]],
    [{ Filters: ["ram", "ram_filter"], Weighers: ["ram", "RAMWeigher"] }, []],
  ])("warns of a name in %j only if its suffix belongs in the other list", async (effect, warnings) => {
    expect(await zones().apply(policy([rule("all", effect)]))).toEqual(
      warnings.map((each) => expect.stringMatching(each)),
    );
  });

  test("says which list a name belongs in, when only the other has it", () => {
    expect(() => zones().submit(policy([rule("all", { Filters: ["load_weigher"] })]))).toThrow(/move it to Weighers/);
  });

  test.each([
    [undefined, 1],
    [{ strom: false }, 1],
    [{ storm: false }, 0],
    [[], 0],
  ])("with the flags %j, gives %i warnings of rules that wait for the flag storm", async (flags, count) => {
    const rules = ["FirstFit", { Weighers: ["ram"] }].map((effect) => rule("all", effect, { flag: "storm" }));
    expect(await zones().apply(policy(rules, { flags }))).toEqual(
      Array(count).fill(expect.stringMatching(/flag storm is not in spec.flags/)),
    );
  });

  test("refuses a rule that contradicts another policy's, and a flag that no rule has", async () => {
    const rig = zones();
    await rig.apply(policy([rule("all", "FirstFit")], {}, "old"));
    expect(() => rig.submit(policy([rule("all", "Consolidation")], {}, "new"))).toThrow(/of new.*contradicts.*of old/);
    expect(() => rig.submit(policy([rule("x", "FirstFit", { flag: "storm" })], { flags: ["strom"] }))).toThrow(
      /no rule/,
    );
  });
});

describe("a plugin", () => {
  function write(source: string): string {
    const folder = mkdtempSync(join(tmpdir(), "p4fleet-plugin-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, "plugin.mjs"), source);
    return join(folder, "plugin.mjs");
  }

  test("that throws rules out only the target that it failed on", async () => {
    const fail = `(nf, target) => { if (target.name === "east") throw new Error("oops"); }`;
    await loadPlugins([write(`export const filters = { shaky: ${fail} }, weighers = { shaky: ${fail} };`)]);
    const rig = zones(1);
    await rig.apply(policy([rule("all", { Weighers: ["shaky"] })]), nf("a"));
    await rig.apply(policy([rule("all", { Filters: ["shaky"] })]), nf("b"), nf("c"));
    expect(rig.where("a", "b", "c")).toEqual(["east", "west", "-"]);
    expect(rig.why("c")).toMatch(/made filter shaky fail \(oops\)/);
  });

  test.each([
    ["export const other = 1;", /adds nothing/],
    ["export const filters = { ram: () => {} };", /has ram_filter already/],
    ["export const filters = { slow: async () => {} };", /without async/],
    ["throw new Error('broken');", /cannot load the plugin .*broken/],
  ])("is refused if it says %s", async (source, message) => {
    await expect(loadPlugins([write(source)])).rejects.toThrow(message);
  });
});
