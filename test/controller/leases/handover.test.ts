import { describe, expect, test } from "vitest";
import { desiredState } from "../../../controller/reconcilers/steering/assignment.ts";
import { leaseEndOf } from "../../../controller/state/reservations.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { at, deployment, Rig } from "../workloads/rig.ts";
import { hosts, lease, slots } from "./manifests.ts";

const phase = (rig: Rig, name: string): string => rig.get("NetworkFunction", name).status.phase;
const reason = (rig: Rig, name: string, namespace?: string): string | undefined =>
  conditionOf(rig.get("NetworkFunction", name, namespace), "Scheduled")?.message;
const FAST = { slots: 8, labels: { tier: "fast" } };
const fast = (id: string) => hosts(id, { targetSelector: { tier: "fast" } });

describe("a reservation", () => {
  test("runs its NFs from its start up to its end, and they know the end", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(lease("l", "13:00-14:00", [hosts("r")]), nf("holder", { reservation: "r" }));
    await rig.until("12:59:59.999");
    expect(reason(rig, "holder")).toContain(`lease l, which starts at ${at("13:00")}`);
    await rig.until("13:59:59.999");
    expect(phase(rig, "holder")).toBe("Running");
    expect(leaseEndOf(rig.fleet, rig.get("NetworkFunction", "holder"))).toBe(Date.parse(at("14:00")));
    await rig.until("14:00");
    expect([phase(rig, "holder"), rig.get("Lease", "l").status.phase]).toEqual(["Failed", "Terminated"]);
  });

  test("holds no more NFs than it has instances, and none that is bigger than one", async () => {
    const rig = new Rig({ s1: { slots: 8, memory: "8Gi" } });
    await rig.apply(
      lease("l", "now-14:00", [slots("r", 1, { resources: { requests: { memory: "4Gi" } } })]),
      nf("big", { reservation: "r", resources: { requests: { memory: "5Gi" } } }),
      nf("first", { reservation: "r" }),
      nf("second", { reservation: "r" }),
      nf("outsider", { resources: { requests: { memory: "5Gi" } } }),
    );
    expect(phase(rig, "first")).toBe("Running");
    expect(reason(rig, "big")).toMatch(/too little memory for an instance/);
    expect(reason(rig, "second")).toMatch(/lacks an instance in reservation r of lease l/);
    expect(reason(rig, "outsider")).toMatch(/lacks memory outside lease l/);
  });

  test("is not for a namesake in another namespace, or an NF that names the target", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(
      lease("l", "now-14:00", [hosts("r")]),
      manifest("NetworkFunction", "x", nf("x", { reservation: "r" }).spec, { namespace: "other" }),
      nf("y", { targetName: "s1" }),
    );
    expect([reason(rig, "x", "other"), reason(rig, "y")]).toEqual([
      expect.stringContaining("which no lease has"),
      expect.stringContaining("held by lease l"),
    ]);
  });

  test("keeps its own instances beside a namesake of another namespace on the same target", async () => {
    const rig = new Rig({ s1: 8 });
    const inOther = (each) => ({ ...each, metadata: { ...each.metadata, namespace: "other" } });
    const booked = lease("l", "now-14:00", [slots("r", 1)]);
    await rig.apply(booked, inOther(booked));
    const holders = ["a", "b"].map((name) => nf(name, { reservation: "r" }));
    await rig.apply(...holders);
    await rig.apply(...holders.map(inOther));
    const phasesIn = (namespace: string) =>
      ["a", "b"].map((name) => rig.get("NetworkFunction", name, namespace).status.phase);
    expect(phasesIn("default")).toEqual(["Running", "Pending"]);
    expect(phasesIn("other")).toEqual(["Running", "Pending"]);
  });

  test("evicts its NFs when its lease is deleted", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(lease("l", "now-14:00", [hosts("r")]), nf("holder", { reservation: "r" }));
    await rig.delete("Lease", "l");
    expect(phase(rig, "holder")).toBe("Failed");
  });
});

describe("a graph beside a lease", () => {
  const chain = (reserved: string, others: string) => {
    const wire = (reservation?: string) => ({ p4File: "builtin:wire", reservation });
    const functions = [...[...others].map((name) => [name, wire()]), ...[...reserved].map((name) => [name, wire("r")])];
    return manifest("ServiceGraph", "g", {
      functions: Object.fromEntries(functions),
      chain: ["h1", ...others, ...reserved, "h2"],
    });
  };
  const site = [
    manifest("Endpoint", "h1", { port: "s1:1" }),
    manifest("Endpoint", "h2", { port: "s1:2" }),
    manifest("Link", "cable", { a: "s1:3", b: "s2:3" }),
    lease("l", "now-14:00", [slots("r", 2, { targetSelector: { tier: "fast" } })]),
  ];

  test("is placed at least cost in the room that each function may use", async () => {
    const rig = new Rig({ s1: { ...FAST, slots: 3 }, s2: 2 });
    await rig.apply(...site, chain("xy", "abc"));
    expect([..."abcxy"].flatMap((name) => rig.places(`g-${name}`)).sort()).toEqual(["s1", "s1", "s1", "s2", "s2"]);
    expect(rig.get("ServiceGraph", "g").status).toMatchObject({ cost: 2, optimal: true });
  });

  test("names the lease if it would fit only in reserved room", async () => {
    const rig = new Rig({ s1: { ...FAST, slots: 3 }, s2: 1 });
    await rig.apply(...site, chain("", "abc"));
    expect(conditionOf(rig.get("ServiceGraph", "g"), "Scheduled")?.message).toContain("lacks slots outside lease l");
  });
});

describe("others in reserved room", () => {
  test("are moved before the start with no replica missing", async () => {
    const rig = new Rig({ s1: FAST, s2: 8 });
    await rig.apply(lease("l", "13:00-14:00", [fast("r")]), deployment("fw", { replicas: 2 }));
    await rig.until("12:58");
    expect(rig.places("fw")).toEqual(["s1", "s2"]);
    rig.onCommit = () => expect(rig.deployment("fw").status.availableReplicas).toBeGreaterThanOrEqual(2);
    await rig.until("12:59:01");
    expect(rig.places("fw")).toEqual(["s2", "s2"]);
  });

  test("serve until the start if they have nowhere to go, and come back at the end", async () => {
    const rig = new Rig({ s1: 4 });
    await rig.apply(lease("l", "13:00-14:00", [slots("r", 3)]), deployment("fw", { replicas: 3 }));
    await rig.until("12:59:59");
    expect(rig.deployment("fw").status.availableReplicas).toBe(3);
    await rig.until("13:00");
    expect(rig.places("fw")).toEqual(["-", "-", "s1"]);
    await rig.until("14:00");
    expect(rig.places("fw")).toEqual(["s1", "s1", "s1"]);
  });

  test("are warned and then evicted if nothing would replace them, lowest priority first", async () => {
    const rig = new Rig({ s1: 2 });
    await rig.apply(nf("low"), nf("high", { priority: 5 }), lease("l", "13:00-14:00", [slots("r", 1)]));
    await rig.until("12:59:30");
    expect(rig.events("LeaseStarting").map(({ involvedObject }) => involvedObject.name)).toEqual(["low"]);
    await rig.until("13:00");
    expect([phase(rig, "low"), phase(rig, "high")]).toEqual(["Failed", "Running"]);
  });

  test("stay if the lease is called off", async () => {
    const rig = new Rig({ s1: 1 });
    await rig.apply(deployment("fw"), lease("l", "13:00-14:00", [hosts("r")]));
    const [before] = rig.replicas("fw");
    await rig.until("12:59:30");
    await rig.delete("Lease", "l");
    await rig.until("13:30");
    expect(rig.replicas("fw").map(({ metadata }) => metadata.uid)).toEqual([before?.metadata.uid]);
  });
});

describe("a handover", () => {
  test.each([
    ["on time", (rig: Rig) => rig.until("14:00")],
    ["after the controller was down", (rig: Rig) => rig.restart(2.5 * 3_600_000)],
  ])("warns, wipes and then hands over, %s", async (_, passTheEnd) => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(
      lease("old", "now-14:00", [hosts("a")]),
      lease("new", "14:00-15:00", [hosts("b")]),
      nf("last", { reservation: "a" }),
      nf("next", { reservation: "b" }),
    );
    const names = () => desiredState(rig.fleet, "s1").assignment.residents.map(({ name }) => name);
    rig.onCommit = () => expect(names().length).toBeLessThan(2);
    await passTheEnd(rig);
    expect(rig.events("Ending")).toMatchObject([{ involvedObject: { name: "old" }, count: 1 }]);
    expect(names()).toEqual(["default/next"]);
  });
});

describe("a reserved target that fails", () => {
  test.each([
    ["whole", hosts("r")],
    ["in slots", slots("r", 2)],
  ])("is replaced when booked %s, and the replicas follow", async (_, reservation) => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(
      lease("l", "now-14:00", [reservation]),
      deployment("fw", { replicas: 2, nf: { reservation: "r" } }),
    );
    expect(rig.places("fw")).toEqual(["s1", "s1"]);
    await rig.kill("s1");
    expect(rig.places("fw")).toEqual(["s2", "s2"]);
    await rig.revive("s1");
    expect(rig.get("Lease", "l").status.allocations).toMatchObject([{ target: "s2" }]);
  });

  test("is never replaced from another lease, and the lease is Degraded until it is back", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(lease("l", "now-14:00", [hosts("r")]), lease("later", "13:30-15:00", [hosts("x")]));
    await rig.kill("s1");
    expect(conditionOf(rig.get("Lease", "l"), "Ready")).toMatchObject({
      reason: "Degraded",
      message: expect.stringContaining("s1 is not Ready"),
    });
    await rig.apply(lease("l", "now-13:45", [hosts("r")]));
    await rig.revive("s1");
    expect(conditionOf(rig.get("Lease", "l"), "Ready")?.status).toBe("True");
  });

  test("is not one whose agent is merely silent", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(lease("l", "13:00-14:00", [hosts("r")]));
    await rig.report("s1", { status: "Unknown", reason: "AgentSilent" });
    expect(rig.get("Lease", "l").status.allocations).toMatchObject([{ target: "s1" }]);
  });

  test("or is drained hands its replicas over while they serve", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(lease("l", "now-14:00", [hosts("r")]), deployment("fw", { nf: { reservation: "r" } }));
    rig.onCommit = () => expect(rig.deployment("fw").status.availableReplicas).toBeGreaterThan(0);
    await rig.edit("P4Target", "s1", { verb: "drain", force: false });
    expect(rig.places("fw")).toEqual(["s2"]);
  });
});
