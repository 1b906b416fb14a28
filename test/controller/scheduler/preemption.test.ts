import { describe, expect, test } from "vitest";
import { markTenantsChanges } from "../../../controller/engine/admission/tenant-mark.ts";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { slots } from "../leases/manifests.ts";
import { at, deployment } from "../workloads/rig.ts";
import { chainOf, cpu, fragmented, MovesRig, moved, PREEMPTS, STATEFUL, sized } from "./moves-rig.ts";

describe("preemption", () => {
  test("is not used where a move will do", async () => {
    const rig = await fragmented();
    await rig.apply(nf("big", cpu(4, PREEMPTS)));
    expect([moved(rig).length, rig.events("Preempted")]).toEqual([1, []]);
  });

  test("is not used where a move will do once another plan has ended", async () => {
    const rig = sized(4, 4, 4, 4);
    await rig.apply(deployment("a", { replicas: 4, nf: cpu(2, STATEFUL) }));
    await rig.apply(deployment("rude", { replicas: 2, nf: cpu(4, PREEMPTS) }));
    expect([rig.deployment("rude").status.availableReplicas, rig.events("Preempted")]).toEqual([2, []]);
  });

  test("waits for a replica that is starting, and then has it moved", async () => {
    const rig = sized(4, 4);
    await rig.run("b", "s2", cpu(2, { targetName: "s2", priority: 9 }));
    rig.submit(deployment("a", { nf: cpu(2, STATEFUL) }));
    await rig.decide();
    await rig.apply(nf("rude", cpu(4, PREEMPTS)));
    expect([rig.where("rude"), rig.places("a"), rig.events("Preempted")]).toEqual([["s1"], ["s2"], []]);
  });

  test("waits no more than a minute for a Deployment to become Ready", async () => {
    const rig = await fragmented({}, { targetName: "s2", priority: 9 });
    await rig.apply(deployment("a", { version: "2", nf: cpu(9) }));
    await rig.apply(nf("rude", cpu(4, PREEMPTS)));
    await rig.advance(59_000);
    expect(rig.where("rude")).toEqual(["-"]);
    await rig.advance(2000);
    expect([rig.where("rude"), rig.events("Preempted").length]).toEqual([["s1"], 1]);
  });

  test("evicts a standby sooner than the replica that it stands in for", async () => {
    const rig = new MovesRig({ s1: 1, s2: 1 });
    await rig.apply(deployment("d", { standby: 1, nf: STATEFUL }));
    await rig.apply(nf("rude", PREEMPTS));
    expect([rig.places("d"), rig.where("rude"), rig.events("StateReset")]).toEqual([["s1"], ["s2"], []]);
  });

  test("evicts as little as it must, of the lowest priority, and only if it is asked for", async () => {
    const rig = sized(4, 4);
    await rig.run("high", "s1", cpu(4, { priority: 2 }));
    await rig.run("small", "s2", cpu(1));
    await rig.run("large", "s2", cpu(3));
    await rig.apply(nf("polite", cpu(2, { priority: 5 })));
    expect(rig.where("polite")).toEqual(["-"]);
    await rig.apply(nf("rude", cpu(2, PREEMPTS)));
    expect(rig.where("rude", "polite")).toEqual(["s2", "-"]);
    expect(["high", "small", "large"].map(rig.places)).toEqual([["s1"], ["s2"], ["-"]]);
  });

  test("evicts for a whole graph, or not at all", async () => {
    const rig = new MovesRig({ s1: 1, s2: 1 });
    await rig.link("s1-s2");
    await rig.attach("g", "s1", "s2");
    await rig.apply(nf("x"), nf("y"));
    await rig.apply(chainOf("g", { f: PREEMPTS, h: {}, k: {} }));
    expect(rig.events("Preempted")).toEqual([]);
    await rig.delete("ServiceGraph", "g");
    await rig.apply(chainOf("g", { f: PREEMPTS, h: {} }));
    expect([rig.condition("g", "Ready")?.status, rig.where("x", "y")]).toEqual(["True", ["-", "-"]]);
  });

  test("spares NFs of the same priority, and those in a lease", async () => {
    const rig = new MovesRig({ s1: 2 });
    await rig.apply(manifest("Lease", "l", { start: "now", end: at("13:00"), reservations: [slots("r", 1)] }));
    await rig.apply(deployment("leased", { nf: { reservation: "r" } }), nf("peer", { priority: 5 }));
    await rig.apply(nf("rude", PREEMPTS));
    expect([rig.where("rude", "peer"), rig.places("leased")]).toEqual([["-", "s1"], ["s1"]]);
  });
});

describe("preemption across namespaces", () => {
  const inAcme = (written: { metadata: object }) => ({
    ...written,
    metadata: { ...written.metadata, namespace: "acme" },
  });
  const quota = (hard: object) => inAcme(manifest("ResourceQuota", "q", { hard }));
  const DENIAL =
    /namespace acme may not do at this priority: an admin grants that with the priority of a ResourceQuota$/;
  async function occupied(): Promise<MovesRig> {
    const rig = new MovesRig({ s1: 1 });
    await rig.apply(nf("core", { priority: 3 }));
    return rig;
  }

  test("needs nothing set up for an admin", async () => {
    const rig = await occupied();
    await rig.apply(inAcme(nf("rude", PREEMPTS)));
    expect(rig.where("core", "acme/rude")).toEqual(["-", "s1"]);
  });

  test.each([
    ["NetworkFunction", nf("rude", PREEMPTS)],
    [
      "ServiceGraph",
      manifest("ServiceGraph", "rude", {
        functions: { f: { p4File: "builtin:wire", ...PREEMPTS } },
        links: [{ from: "f:out", to: "f:in", oneWay: true }],
      }),
    ],
  ] as const)("waits for a quota to grant a priority, and the %s says so", async (kind, rude) => {
    const rig = await occupied();
    const scheduled = () => conditionOf(rig.get(kind, "rude", "acme"), "Scheduled");
    await rig.apply(quota({ slots: 2 }), inAcme(rude));
    expect([rig.where("core"), scheduled()?.message]).toEqual([["s1"], expect.stringMatching(DENIAL)]);
    await rig.apply(quota({ priority: 3 }));
    expect(rig.where("core")).toEqual(["s1"]);
    await rig.apply(quota({ priority: 5 }));
    expect([rig.where("core"), scheduled()?.status]).toEqual([["-"], "True"]);
  });

  test("is not blamed where it would not help, nor needed inside the namespace", async () => {
    const rig = await occupied();
    await rig.apply(quota({}), inAcme(nf("rude", { ...PREEMPTS, priority: 2 })));
    expect(rig.why("acme/rude")).not.toMatch(DENIAL);
    await rig.delete("NetworkFunction", "core");
    await rig.apply(inAcme(nf("ruder", PREEMPTS)));
    expect(rig.where("acme/rude", "acme/ruder")).toEqual(["-", "s1"]);
  });

  test("is closed to a tenant with no quota, also by way of scaling what an admin wrote", async () => {
    const rig = await occupied();
    const { plan } = await dryRun(rig.fleet, [inAcme(nf("rude", PREEMPTS))], { isTenants: true });
    expect(JSON.stringify(plan.pending)).toContain("ResourceQuota");
    await rig.apply(inAcme(deployment("d", { replicas: 0, nf: PREEMPTS })));
    const policy = manifest("ScalingPolicy", "p", { targets: ["d"], defaultInstances: 1, maxInstances: 1 });
    markTenantsChanges(rig.fleet, rig.submit(inAcme(policy)));
    await rig.restart();
    expect([rig.where("core"), rig.get("NetworkFunctionDeployment", "d", "acme").spec.replicas]).toEqual([["s1"], 1]);
  });
});
