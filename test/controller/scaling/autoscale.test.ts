import { describe, expect, test } from "vitest";
import { desiredState } from "../../../controller/reconcilers/steering/assignment.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { instancesOf } from "../../../resources/scaling-policy.ts";
import { manifest, rule } from "../../support/manifests.ts";
import { cable, chain, endpoint, GraphRig, graph } from "../graphs/rig.ts";
import { lease, slots } from "../leases/manifests.ts";
import { deployment } from "../workloads/rig.ts";

const ROUND_MS = 2000;
const STATEFUL = { p4File: "builtin:stateful-firewall" };

const policy = (more: object = {}) =>
  manifest("ScalingPolicy", "auto", {
    targets: ["g-fw"],
    maxInstances: 8,
    packetsPerSecond: 100,
    cooldown: 30,
    ...more,
  });
const web = (fw: object = {}) => graph("g", chain({ fw }));
const actions = manifest("ReservationPolicy", "rsv", { lease: "l", startActions: ["auto"], endActions: ["auto"] });

/** A triangle whose agents measure whatever traffic the test sends from its Endpoints, in frames of 125 bytes. */
class TrafficRig extends GraphRig {
  /** Targets whose agents give no new rates. */
  readonly mute = new Set<string>();
  readonly #measured = new Map<string, object>();
  override rates = (target, uid) => this.#measured.get(`${target} ${uid}`);

  static async with(...manifests: object[]): Promise<TrafficRig> {
    const rig = new TrafficRig({ s1: 8, s2: 8, s3: 8 });
    for (const target of ["s1", "s2", "s3"]) rig.upgrade(target);
    await rig.apply(cable("s1:10", "s2:10"), cable("s2:11", "s3:11"), cable("s1:12", "s3:12"));
    await rig.apply(endpoint("src", "s1:1"), endpoint("dst", "s3:1"), ...manifests);
    return rig;
  }

  /** `traffic` is in packets a second, from `src` or by the name of the port that it leaves. */
  async send(traffic: number | Record<string, number>, seconds = 2, isLowerBound = false): Promise<void> {
    const byPort = typeof traffic === "number" ? { src: traffic } : traffic;
    for (let ms = 0; ms < 1000 * seconds; ms += ROUND_MS) {
      await this.advance(ROUND_MS);
      for (const { metadata, spec, status } of this.fleet.list("FlowRule")) {
        const packetsPerSecond = byPort[spec.ingressPort] ?? 0;
        const total = { packetsPerSecond, bitsPerSecond: 1000 * packetsPerSecond };
        for (const { from } of status.route?.branches ?? []) {
          const rates = { atMs: this.fleet.now, total, legs: new Map(), isLowerBound };
          if (!this.mute.has(from.target)) this.#measured.set(`${from.target} ${metadata.uid}`, rates);
        }
      }
      await this.step();
      await this.settle();
    }
  }

  policy = () => this.get("ScalingPolicy", "auto");
  count = (name = "g-fw"): number => this.deployment(name).status.availableReplicas;
  active = () => conditionOf(this.policy(), "ScalingActive");
  limit = () => conditionOf(this.policy(), "ScalingLimited");
  steps = (): string[] =>
    [...this.events("ScaledOut"), ...this.events("ScaledIn")]
      .sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion)
      .map(({ message }) => message);
}

describe("a policy that follows traffic", () => {
  test("grows a graph's function at once, shrinks it after the cooldown, and gives the figures", async () => {
    const rig = await TrafficRig.with(web(), policy());
    await rig.send({ src: 200, dst: 104 });
    expect([rig.count(), rig.isReady(), rig.graph().metadata.generation]).toEqual([3, true, 1]);
    await rig.send(170);
    await rig.send(100, 30);
    expect([rig.count(), rig.limit()?.message]).toEqual([3, expect.stringMatching(/shrinks to 1 after 2030/)]);
    await rig.send(100, 4);
    expect(rig.count()).toBe(1);
    expect(rig.steps()).toEqual([
      "from 1 to 3 instances, because g-fw gets 304 packets/s, and each replica is to get 100 packets/s",
      expect.stringMatching(/^from 3 to 1 instances, .*cooldown: g-fw gets 100 packets\/s/),
    ]);
  });

  test.each([
    [109, 1],
    [111, 2],
    [320, 3],
    [500, 5],
    [2000, 20],
  ])("answers %i packets a second with %i replicas, and stays there", async (packets, replicas) => {
    const rig = await TrafficRig.with(web(), policy({ maxInstances: 24, cooldown: 0 }));
    await rig.send(packets, 20);
    expect([rig.count(), rig.steps().length]).toEqual([replicas, Number(replicas > 1)]);
  });

  test("does not flap on traffic that wavers, or comes in bursts within the cooldown", async () => {
    const rig = await TrafficRig.with(web(), policy({ cooldown: 10 }));
    for (let round = 0; round < 40; round++) await rig.send(220 + 12 * Math.cos(round));
    for (let burst = 0; burst < 5; burst++) {
      await rig.send(0, 10);
      await rig.send(300);
    }
    expect(rig.steps()).toHaveLength(1);
  });

  test("shrinks only to the most that was needed during the cooldown", async () => {
    const rig = await TrafficRig.with(web(), policy({ defaultInstances: 5 }));
    await rig.send(0, 10);
    await rig.send(280);
    await rig.send(0, 26);
    expect(rig.count()).toBe(3);
  });

  test("stores nothing while its count is right, however the rates change", async () => {
    const rig = await TrafficRig.with(web(), policy());
    await rig.send(250, 4);
    const { revision } = rig.fleet;
    for (const packets of [230, 290, 320, 245]) await rig.send(packets);
    expect(rig.fleet.revision).toBe(revision);
  });

  test("goes by its busiest target, and by whichever of its figures needs more", async () => {
    const other = [deployment("other"), endpoint("side", "s2:1"), rule("side", "side", "other:in")];
    const rig = await TrafficRig.with(web(), ...other, policy({ targets: ["g-fw", "other"], bandwidth: "50kbps" }));
    await rig.send({ src: 100, side: 200 });
    expect([rig.count(), rig.count("other")]).toEqual([4, 4]);
    expect(rig.steps()).toEqual([expect.stringContaining("other gets 200 kbps, and each replica is to get 50 kbps")]);
  });

  test("stops at its bounds and at 1, and says so", async () => {
    const rig = await TrafficRig.with(web(), policy({ minInstances: 2, maxInstances: 4, cooldown: 0 }));
    await rig.send(900);
    expect([rig.count(), rig.limit()?.reason]).toEqual([4, "TooManyReplicas"]);
    await rig.send(0, 8);
    expect([rig.count(), rig.limit()?.reason]).toEqual([2, "TooFewReplicas"]);
    await rig.apply(policy({ minInstances: 0, cooldown: 0 }));
    await rig.send(0, 20);
    expect([rig.count(), rig.limit()?.status]).toEqual([1, "False"]);
  });

  test("blames the lack of room, and not its bound, while replicas have no place", async () => {
    const rig = await TrafficRig.with(
      web({ targetName: "s1", resources: { requests: { slots: 3 } } }),
      policy({ maxInstances: 3 }),
    );
    await rig.send(900, 4);
    expect(rig.limit()).toMatchObject({
      reason: "Unschedulable",
      message: expect.stringContaining("g-fw have no place"),
    });
  });

  test("spreads what it adds, and takes no standby for a replica", async () => {
    const rig = await TrafficRig.with(web({ spreadBy: "target", standby: 1 }), policy({ cooldown: 0 }));
    await rig.send(200);
    expect(new Set(rig.places("g-fw")).size).toBe(2);
    await rig.send(0, 8);
    expect([rig.count(), rig.deployment("g-fw").status.readyStandbys]).toEqual([1, 1]);
  });

  test("starts with the replicas that its target has", async () => {
    const rig = await TrafficRig.with(web({ replicas: 3 }));
    await rig.apply(policy());
    expect(rig.count()).toBe(3);
  });

  test("shrinks a function with state only once that has allowStateReset", async () => {
    const rig = await TrafficRig.with();
    expect(await rig.apply(web(STATEFUL), policy())).toEqual([expect.stringContaining("set allowStateReset")]);
    await rig.send(300);
    await rig.send(0, 60);
    expect([rig.count(), rig.limit()?.reason, rig.events("StateReset")]).toEqual([3, "StateWouldBeLost", []]);
    await rig.apply(web({ ...STATEFUL, allowStateReset: true }));
    await rig.send(0, 36);
    expect(rig.count()).toBe(1);
  });

  test("has only the rules into its targets metered, and leaves no trace when it stops following traffic", async () => {
    const rig = await TrafficRig.with(web(), policy());
    const metered = () => desiredState(rig.fleet, "s1").assignment.rules.filter((each) => each.metered);
    expect(metered()).toMatchObject([{ uid: rig.rulesFrom("src")[0].metadata.uid }]);
    await rig.send(200);
    await rig.apply(policy({ packetsPerSecond: undefined }));
    expect([metered(), Object.hasOwn(rig.policy().status, "conditions"), rig.count()]).toEqual([[], false, 2]);
  });
});

describe("without whole and recent rates, a policy", () => {
  test.each([0, 900])("does nothing on %i packets a second from some sources, and names the agent", async (packets) => {
    const rig = await TrafficRig.with(web(), policy({ defaultInstances: 3, cooldown: 0 }));
    await rig.send(300);
    rig.mute.add("s3");
    await rig.send(packets, 20);
    expect([rig.count(), rig.active()?.message]).toEqual([3, expect.stringContaining("agent of s3")]);
  });

  test("starts its cooldown again after a gap", async () => {
    const rig = await TrafficRig.with(web(), policy({ defaultInstances: 3 }));
    await rig.send(0, 30);
    await rig.advance(60_000);
    expect([rig.count(), rig.active()?.reason, rig.limit()]).toEqual([3, "NoRates", undefined]);
    await rig.send(0, 30);
    expect([rig.count(), rig.active()?.status]).toEqual([3, "True"]);
    await rig.send(0, 6);
    expect(rig.count()).toBe(1);
  });

  test("grows on what a relink has left undercounted, and does not shrink on it", async () => {
    const rig = await TrafficRig.with(web(), policy({ cooldown: 0 }));
    await rig.send(300, 2, true);
    await rig.send(0, 20, true);
    expect(rig.count()).toBe(3);
  });

  test("says that an agent is too old, that no rule leads to its target, or that no fabric can count", async () => {
    const rig = await TrafficRig.with(web(), deployment("idle"), policy());
    await rig.describe("s1", { features: undefined });
    expect(rig.active()).toMatchObject({ reason: "AgentTooOld", message: expect.stringContaining("s1") });
    await rig.apply(policy({ targets: ["idle"] }));
    expect(rig.active()?.reason).toBe("NoRules");
    rig.addTarget("d1", 1);
    await rig.describe("d1", { mode: "Dedicated" });
    await rig.apply(endpoint("bare", "d1:1"), rule("bare", "bare", "idle:in"));
    expect(rig.active()).toMatchObject({ reason: "Unmeasurable", message: expect.stringContaining("d1:1") });
  });
});

describe("with a lease's actions, traffic", () => {
  const booked = lease("l", "12:01-12:05", [slots("r", 4)]);

  test("adds to the lease's count, shrinks no further than that, and keeps what it needs at the end", async () => {
    const rig = await TrafficRig.with(web(), booked, policy({ minInstances: 1, increment: 2 }), actions);
    await rig.send(0, 120);
    expect([rig.count(), rig.limit()?.message]).toEqual([3, expect.stringContaining("lease l has scaled it to 3")]);
    await rig.send(500);
    expect(rig.count()).toBe(5);
    await rig.send(0, 40);
    expect(rig.count()).toBe(3);
    await rig.send(200, 144);
    expect([rig.count(), rig.steps().at(-1)]).toEqual([2, expect.stringContaining("end event of lease l")]);
  });

  test("starts no replica outside the lease of a function that runs only in its reservation", async () => {
    const rig = await TrafficRig.with(web({ reservation: "r" }), booked, policy({ increment: 2 }), actions);
    await rig.send(400, 30);
    expect([instancesOf(rig.policy()), rig.active()?.reason]).toEqual([0, "ScaledToZero"]);
    await rig.send(400, 60);
    expect(rig.count()).toBe(4);
    await rig.send(400, 220);
    expect(rig.replicas("g-fw")).toEqual([]);
  });

  test("is let go of by a lease that is deleted", async () => {
    const rig = await TrafficRig.with(web(), booked, policy({ minInstances: 1, increment: 2 }), actions);
    await rig.send(0, 70);
    await rig.delete("ReservationPolicy", "rsv");
    await rig.send(0, 36);
    expect(rig.count()).toBe(1);
  });
});

describe("a graph's function", () => {
  const scale = (rig: TrafficRig, to: number) => rig.edit("NetworkFunctionDeployment", "g-fw", { verb: "scale", to });

  test("keeps its policy's count through edits and restarts, and has the graph's again when the policy goes", async () => {
    const rig = await TrafficRig.with(web({ replicas: 2 }), policy());
    await rig.send(400);
    await rig.apply(graph("g", chain({ fw: { replicas: 2, labels: { version: "2" } }, added: {} })));
    await rig.restart();
    expect([rig.versions("g-fw"), rig.isReady()]).toEqual([["2", "2", "2", "2"], true]);
    expect(rig.graph().status.paths.filter(({ from }) => from === "src")).toHaveLength(4);
    await expect(scale(rig, 1)).rejects.toThrow("p4fleet scale scalingpolicy/auto");
    await rig.delete("ScalingPolicy", "auto");
    expect(rig.count()).toBe(2);
  });

  test("loses no state unasked when its policy is deleted or drops it", async () => {
    const rig = await TrafficRig.with(web(STATEFUL), deployment("other"), policy());
    await rig.send(300);
    const refusal = /would shrink from 3 replicas to 1, .* first give it replicas: 3 in the graph, or allowStateReset/;
    await expect(rig.delete("ScalingPolicy", "auto")).rejects.toThrow(refusal);
    await expect(rig.apply(policy({ targets: ["other"] }))).rejects.toThrow(refusal);
    await rig.apply(web({ ...STATEFUL, replicas: 3 }));
    await rig.delete("ScalingPolicy", "auto");
    expect([rig.count(), rig.events("StateReset")]).toEqual([3, []]);
  });

  test("is scaled by hand through its graph, with no rollout", async () => {
    const rig = await TrafficRig.with(web());
    const [first] = rig.replicas("g-fw");
    await scale(rig, 3);
    expect([rig.graph().spec.functions.fw.replicas, rig.count(), rig.isReady()]).toEqual([3, 3, true]);
    expect(rig.replicas("g-fw")[0].metadata.uid).toBe(first.metadata.uid);
    await expect(rig.edit("ServiceGraph", "g", { verb: "scale", to: 2 })).rejects.toThrow("scale deployment/g-fw");
  });
});

test.each([
  ["a rate of zero", [policy({ packetsPerSecond: 0 })], /0 is not a rate of packets; write one above zero/],
  ["a negative rate", [policy({ packetsPerSecond: -5 })], /above zero/],
  ["a bandwidth of zero", [policy({ bandwidth: "0Mbps" })], /above zero/],
  ["no instance to take the traffic", [policy({ maxInstances: 0 })], /maxInstances is 0/],
  ["a function's name for its Deployment's", [policy({ targets: ["fw"] })], /GRAPH-FUNCTION, so write g-fw/],
  ["a function that rewrites", [web({ rewrites: true }), policy()], /one replica only/],
  ["more paths than a graph may have", [policy({ maxInstances: 6000 })], /12000 pairs of replicas/],
])("a policy with %s is refused", async (_, manifests, cause) => {
  const rig = await TrafficRig.with(web());
  expect(() => rig.submit(...manifests)).toThrow(cause);
});

test.each([
  [{ minInstances: 8 }, /no room to follow traffic/],
  [{ defaultInstances: 0 }, /has 0 instances, and traffic starts none/],
])("a policy with %j is warned of", async (more, warning) => {
  const rig = await TrafficRig.with(web());
  expect(await rig.apply(policy(more))).toEqual([expect.stringMatching(warning)]);
});
