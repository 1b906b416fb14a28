import { describe, expect, test } from "vitest";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { markTenantsChanges } from "../../../controller/engine/admission/tenant-mark.ts";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { plan } from "../../../controller/engine/plan/plan.ts";
import { Scope } from "../../../controller/server/security/scope.ts";
import { conditionOf, isTrue } from "../../../resources/conditions.ts";
import { chain, endpoint, manifest, nf } from "../../support/manifests.ts";
import { checkCables } from "../histories/invariants.ts";
import { slots } from "../leases/manifests.ts";
import { at, deployment } from "../workloads/rig.ts";
import { chainOf, MovesRig } from "./moves-rig.ts";
import { wanting } from "./rig.ts";

const cpu = (amount: number, more: object = {}) => ({ ...wanting({ cpu: amount }), ...more });
const sized = (...cpus: number[]) =>
  new MovesRig(Object.fromEntries(cpus.map((each, at) => [`s${at + 1}`, { slots: 8, cpu: each }])));
const STATEFUL = { p4File: "builtin:stateful-firewall" };
const PREEMPTS = { priority: 5, preemptionPolicy: "PreemptLowerPriority" };

/** Two targets that are each half full, so an NF that needs a whole one fits only after a move. */
async function fragmented(a: object = {}, b: object = a): Promise<MovesRig> {
  const rig = sized(4, 4);
  await rig.run("a", "s1", cpu(2, a));
  await rig.run("b", "s2", cpu(2, b));
  return rig;
}

const moved = (rig: MovesRig): string[] =>
  rig
    .events("MakingRoom")
    .flatMap(({ involvedObject, message }) =>
      message.startsWith("it is being moved") ? involvedObject.name[0] : [],
    ) as string[];

describe("an NF that fits nowhere", () => {
  test("gets room by one move, which carries the replica's state and never leaves it unavailable", async () => {
    const rig = await fragmented(STATEFUL);
    rig.onCommit = () =>
      expect(["a", "b"].map((name) => rig.deployment(name).status.availableReplicas)).not.toContain(0);
    await rig.apply(nf("big", cpu(4)));
    expect(rig.get("NetworkFunction", "big").status.phase).toBe("Running");
    expect(rig.places("a")).toEqual(rig.places("b"));
    expect([moved(rig).length, rig.events("StateCarried").length, rig.events("StateReset").length]).toEqual([1, 1, 0]);
    expect(rig.planOf("NetworkFunction", "big")).toBeUndefined();
  });

  test("has one large replica moved for it, and not two small ones", async () => {
    const rig = sized(4, 4, 3);
    for (const name of ["a", "b"]) await rig.run(name, "s1", cpu(1));
    await rig.run("c", "s2", cpu(3));
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), moved(rig)]).toEqual([["s2"], ["c"]]);
  });

  test("gets room by a chain of moves, each into the room of the one before, across a restart", async () => {
    const rig = sized(3, 2, 1);
    await rig.run("a", "s1", cpu(2));
    await rig.run("b", "s2", cpu(1));
    rig.submit(nf("big", cpu(3)));
    await rig.decide();
    expect(rig.planOf("NetworkFunction", "big")?.steps).toMatchObject([
      [{ from: "s2", to: "s3" }],
      [{ from: "s1", to: "s2" }],
    ]);
    expect(rig.why("big")).toMatch(/^room is being made for it, with 2 moves to go/);
    await rig.restart();
    expect([...rig.where("big"), ...rig.places("a"), ...rig.places("b")]).toEqual(["s1", "s2", "s3"]);
  });

  test("has nothing moved for it unless that is enough", async () => {
    const rig = sized(4, 1, 1, 1);
    await rig.run("a", "s1", cpu(1));
    await rig.run("b", "s1", cpu(2));
    await rig.apply(nf("big", cpu(4)));
    await rig.advance(120_000);
    expect([rig.where("big"), moved(rig)]).toEqual([["-"], []]);
  });

  test.each([
    ["have a higher priority", { priority: 1 }, { priority: 1 }],
    ["are pinned", { targetName: "s1" }, { targetName: "s2" }],
    ["would lose their state", { ...STATEFUL, carryState: false }, { ...STATEFUL, carryState: false }],
  ])("waits behind replicas that %s", async (_, a, b) => {
    const rig = await fragmented(a, b);
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), moved(rig)]).toEqual([["-"], []]);
  });

  test("does not have a replica moved to where its traffic cannot follow", async () => {
    const rig = await fragmented({}, { targetName: "s2" });
    await rig.apply(endpoint("h1", "s1:101"), endpoint("h2", "s1:102"), ...chain("h1", "a", "h2"), nf("big", cpu(4)));
    expect(rig.where("big")).toEqual(["-"]);
    await rig.link("s1-s2");
    expect(rig.where("big")).toEqual(["s1"]);
  });

  test("keeps the room from NFs that come while it is being made", async () => {
    const rig = await fragmented();
    rig.submit(nf("big", cpu(4)));
    for (let step = 0; rig.where("big")[0] === "-"; step++) {
      expect(step).toBeLessThan(20);
      await rig.step();
      rig.submit(nf(`thief-${step}`, cpu(1, { priority: 9 })));
    }
    await rig.settle();
    expect(rig.where("thief-0")).toEqual(["-"]);
  });

  test("waits out the minute in which a replica has been moved once", async () => {
    const rig = await fragmented();
    await rig.apply(nf("big", cpu(4)));
    const [freed] = rig.where("big");
    await rig.delete("NetworkFunction", "big");
    await rig.apply(nf("next", cpu(4, { ...PREEMPTS, targetName: freed === "s1" ? "s2" : "s1" })));
    await rig.advance(59_000);
    expect([rig.where("next"), moved(rig).length]).toEqual([["-"], 1]);
    await rig.advance(2000);
    expect(rig.where("next")).not.toEqual(["-"]);
    expect(rig.events("Preempted")).toEqual([]);
  });

  test("calls off the moves when it is deleted", async () => {
    const rig = await fragmented();
    rig.submit(nf("big", cpu(4)));
    await rig.decide();
    await rig.delete("NetworkFunction", "big");
    expect([rig.places("a"), rig.places("b")]).toEqual([["s1"], ["s2"]]);
  });

  test("gives up a plan whose later step has lost its target, and makes another", async () => {
    const rig = sized(3, 2, 1);
    await rig.run("a", "s1", cpu(2));
    await rig.run("b", "s2", cpu(1));
    rig.submit(nf("big", cpu(3)));
    await rig.decide();
    await rig.edit("P4Target", "s2", { verb: "cordon", unschedulable: true });
    expect([rig.events("MovesAbandoned").length, rig.places("a"), rig.places("b")]).toEqual([1, ["s1"], ["s2"]]);
    await rig.edit("P4Target", "s2", { verb: "cordon", unschedulable: false });
    expect(rig.where("big")).toEqual(["s1"]);
  });

  test.each([
    ["cordoned", { verb: "cordon", unschedulable: true }],
    ["tainted", { verb: "taint", add: [{ key: "faulty", effect: "NoSchedule" }], remove: [], overwrite: false }],
  ] as const)(
    "gives up its plan when the target that is being cleared is %s, unless it names that",
    async (_, edit) => {
      for (const targetName of [undefined, "s1"]) {
        const rig = sized(3, 2, 1);
        await rig.run("a", "s1", cpu(2));
        await rig.run("b", "s2", cpu(1));
        rig.submit(nf("big", cpu(3, { targetName })));
        await rig.decide();
        await rig.edit("P4Target", "s1", edit);
        expect([...rig.where("big"), ...rig.places("a")]).toEqual(targetName ? ["s1", "s2"] : ["-", "s1"]);
      }
    },
  );

  test("has no replica moved onto the target of its standby", async () => {
    const rig = sized(4, 4);
    await rig.apply(deployment("a", { standby: 1, nf: cpu(2) }));
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), rig.deployment("a").status.readyStandbys]).toEqual([["-"], 1]);
  });

  test("has no replica moved so that a spread becomes uneven", async () => {
    const rig = sized(4, 4);
    await rig.apply(deployment("a", { replicas: 2, spreadBy: "target", nf: cpu(2) }));
    await rig.apply(nf("big", cpu(4)));
    expect([rig.where("big"), rig.places("a")]).toEqual([["-"], ["s1", "s2"]]);
  });
});

describe("a graph that fits nowhere", () => {
  test("gets one target cleared for functions that must share it", async () => {
    const rig = new MovesRig({ s1: 2, s2: 2 });
    await rig.link("s1-s2");
    await rig.attach("g", "s1", "s2");
    await rig.run("a", "s1");
    await rig.run("b", "s2");
    await rig.apply(chainOf("g", { f: {}, h: {} }, [{}, { maxLatency: "0.1ms" }]));
    expect([rig.condition("g", "Ready")?.status, moved(rig).length]).toEqual(["True", 1]);
  });

  test("spreads its replicas over the targets that its plan keeps for them", async () => {
    const rig = sized(4, 4, 2);
    await rig.link("s1-s2", "s2-s3");
    await rig.attach("g", "s1", "s2");
    await rig.run("a", "s1", cpu(2));
    await rig.apply(chainOf("g", { f: cpu(4, { replicas: 2, spreadBy: "target" }) }));
    expect([rig.places("g-f"), rig.planOf("ServiceGraph", "g")]).toEqual([["s1", "s2"], undefined]);
  });

  test("gets the bandwidth that another graph's detour takes", async () => {
    const rig = new MovesRig({ s1: 4, s2: 4 });
    await rig.link("s1-s2");
    await rig.attach("old", "s1", "s1");
    await rig.attach("new", "s1", "s2");
    rig.onCommit = () => checkCables(rig.fleet);
    await rig.applyOn(["s2"], chainOf("old", { f: {} }, [{ bandwidth: 40 }, { bandwidth: 40 }]));
    await rig.apply(chainOf("new", { f: {} }, [{ bandwidth: 90 }, { bandwidth: 90 }]));
    expect(rig.places("old-f")).toEqual(["s1"]);
    for (const name of ["old", "new"]) expect(rig.condition(name, "Ready")?.status).toBe("True");
  });
});

describe("a drain", () => {
  const TIED = [{}, { maxLatency: "0.1ms" }];
  async function triangle(targets: Record<string, number>): Promise<MovesRig> {
    const rig = new MovesRig(targets);
    await rig.link("s1-s2", "s2-s3", "s1-s3");
    await rig.attach("g", "s1", "s3");
    return rig;
  }
  const drain = (rig: MovesRig, name: string) => rig.edit("P4Target", name, { verb: "drain", force: false });

  test.each([
    ["a latency", TIED, {}],
    ["a bandwidth", [{}, { bandwidth: 500 }], {}],
    ["a latency, with their state", TIED, STATEFUL],
  ])("moves functions together that share a switch for %s", async (_, limits, spec) => {
    const rig = await triangle({ s1: 1, s2: 2, s3: 2 });
    await rig.applyOn(["s2"], chainOf("g", { f: spec, h: spec }, limits));
    await drain(rig, "s2");
    expect([rig.places("g-f"), rig.places("g-h"), rig.events("StateReset")]).toEqual([["s3"], ["s3"], []]);
    expect(rig.condition("g", "Ready")?.status).toBe("True");
  });

  test("moves them together though another function has nowhere to go", async () => {
    const rig = await triangle({ s1: 0, s2: 3, s3: 2 });
    await rig.applyOn(["s2"], chainOf("g", { f: {}, h: {}, k: {} }, TIED));
    await drain(rig, "s2");
    expect([rig.places("g-f"), rig.places("g-h"), rig.places("g-k")]).toEqual([["s3"], ["s3"], ["-", "s2"]]);
  });

  test("takes along a function from another switch, to which the drained one must stay near", async () => {
    const rig = new MovesRig({ s1: 1, s2: 1, s3: 0, s4: 2 });
    await rig.link("s1-s2", "s2-s3", "s3-s4");
    await rig.attach("g", "s1", "s4");
    await rig.applyOn(["s1", "s2"], chainOf("g", { f: {}, h: {} }, [{}, { maxLatency: "1ms" }]));
    await drain(rig, "s1");
    expect([rig.places("g-f"), rig.places("g-h")]).toEqual([["s4"], ["s4"]]);
    expect(rig.condition("g", "Ready")?.status).toBe("True");
  });

  test("of two switches at once moves every replica", async () => {
    const rig = await triangle({ s1: 4, s2: 4, s3: 4 });
    await rig.applyOn(["s2"], chainOf("g", { f: { replicas: 2 }, h: { replicas: 2 } }, TIED));
    const both = ["s1", "s2"].map((name) => ({ kind: "P4Target" as const, name }));
    applyEdit(rig.fleet, both, { verb: "drain", force: false });
    await rig.settle();
    expect([...rig.places("g-f"), ...rig.places("g-h")]).toEqual(["s3", "s3", "s3", "s3"]);
  });
});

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

describe("the plan", () => {
  test("is shown by a dry run, which moves nothing", async () => {
    const rig = await fragmented({}, { targetName: "s2" });
    const { plan } = await dryRun(rig.fleet, [nf("big", cpu(4))]);
    const [{ metadata } = { metadata: {} }] = rig.replicas("a");
    expect(plan.roomMade).toMatchObject([
      { name: "big", moves: [{ step: 1, name: Object(metadata).name, from: "s1", to: "s2" }] },
    ]);
    expect([plan.pending, rig.places("a")]).toEqual([[], ["s1"]]);
  });

  test("is shown by `plan`", async () => {
    const targets = ["s1", "s2"].map((name) => ({
      ...manifest("P4Target", name, {}),
      status: { allocatable: { cpu: 4 } },
    }));
    const made = await plan([...targets, deployment("a", { replicas: 2, nf: cpu(2) }), nf("big", cpu(4))], { atMs: 0 });
    expect([made.plan.pending, made.plan.roomMade?.[0]?.moves.length]).toEqual([[], 1]);
  });

  test("does not tell a tenant whose replicas move, nor their owner for whom", async () => {
    const rig = await fragmented();
    const scope = new Scope({ name: "acme", role: "tenant", namespace: "acme" } as ConstructorParameters<
      typeof Scope
    >[0]);
    const big = manifest("NetworkFunction", "big", { p4File: "builtin:wire", ...cpu(4) }, { namespace: "acme" });
    const preview = scope.preview((await dryRun(rig.fleet, [big])).plan);
    rig.submit(big);
    await rig.decide();
    const of = (namespace: string) => rig.fleet.everything().filter(({ metadata }) => metadata.namespace === namespace);
    const mover = rig.fleet.list("NetworkFunction").find((each) => isTrue(each, "DisruptionTarget"))?.metadata;
    const seen = JSON.stringify([preview, of("acme").map((each) => scope.view(each))]);
    expect(preview.roomMade?.[0]?.moves).toHaveLength(1);
    for (const secret of [mover?.name, mover?.uid, "default"]) expect(seen).not.toContain(secret);
    expect(JSON.stringify(of("default"))).not.toMatch(/acme|big/);
  });
});
