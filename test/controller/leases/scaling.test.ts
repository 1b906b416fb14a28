import { describe, expect, test } from "vitest";
import { manifest } from "../../support/manifests.ts";
import { at, deployment, Rig } from "../workloads/rig.ts";
import { lease, slots } from "./manifests.ts";

const HOUR_MS = 3_600_000;

const scaling = (more: object = {}, name = "SP") =>
  manifest("ScalingPolicy", name, { targets: ["burst"], increment: 2, maxInstances: 5, ...more });
const actions = (more: object = {}, name = "RSV") =>
  manifest("ReservationPolicy", name, { lease: "l", startActions: ["SP"], beforeEndActions: ["SP"], ...more });
const finals = (window = "13:00-14:00") => lease("l", window, [slots("r", 5)]);

async function rigWith(...manifests: object[]): Promise<Rig> {
  const rig = new Rig({ s1: 8 });
  await rig.apply(deployment("burst"), ...manifests);
  return rig;
}
const count = (rig: Rig): number => rig.replicas("burst").length;
const scale = (rig: Rig, to: number | "in" | "out") => rig.edit("ScalingPolicy", "SP", { verb: "scale", to });

describe("a lease's events", () => {
  test("take a Deployment from 0 to 5 and back, whatever the cooldown", async () => {
    const burst = deployment("burst", { nf: { reservation: "r" } });
    const rig = new Rig({ s1: 8 });
    await rig.apply(burst, finals("13:00-13:00:10"), scaling({ increment: 5 }), actions({ endActions: "log" }));
    expect(count(rig)).toBe(0);
    await rig.until("13:00");
    expect(rig.deployment("burst").status.availableReplicas).toBe(5);
    await rig.until("13:00:09");
    expect([count(rig), rig.events("Logged").length]).toEqual([0, 0]);
    await rig.until("13:00:10");
    expect(rig.events("Logged")).toHaveLength(1);
  });

  test("happen once, through restarts and the same files being applied again", async () => {
    const manifests = [finals(), scaling(), actions()];
    const rig = await rigWith(...manifests);
    await rig.restart(1.5 * HOUR_MS);
    expect(count(rig)).toBe(2);
    await rig.restart();
    await rig.apply(deployment("burst", { replicas: 4 }), ...manifests);
    expect(count(rig)).toBe(2);
  });

  test("that all fell due during downtime each happen, and make no replica", async () => {
    const rig = await rigWith(finals(), scaling(), actions());
    await rig.restart(5 * HOUR_MS);
    expect([...rig.events("ScaledOut"), ...rig.events("ScaledIn")].map((event) => event.count)).toEqual([1, 1]);
    expect(rig.fleet.list("NetworkFunctionReplicaSet")[0]?.status.nextOrdinal).toBe(0);
  });

  test("of two leases that share a ScalingPolicy keep their order after downtime", async () => {
    const atTheEnd = { beforeEndActions: [], endActions: ["SP"] };
    const rig = await rigWith(
      finals(),
      lease("second", "14:00-16:00", [slots("r2", 5)]),
      scaling({ increment: 5 }),
      actions({ ...atTheEnd, lease: "second" }, "A"),
      actions(atTheEnd, "B"),
    );
    await rig.restart(3 * HOUR_MS);
    expect(count(rig)).toBe(5);
  });

  test("follow an extension, but one that has happened does not happen again", async () => {
    const rig = await rigWith(finals(), scaling({ defaultInstances: 3 }), actions());
    await rig.until("13:30");
    await rig.apply(finals("13:00-15:00"));
    await rig.until("14:47");
    expect(count(rig)).toBe(5);
    await rig.until("14:48");
    expect(await rig.apply(finals("13:00-16:00"))).toEqual([expect.stringContaining("has had its beforeEnd")]);
    await rig.until("17:00");
    expect(count(rig)).toBe(3);
  });

  test.each([
    ["13:30", 2],
    ["14:30", 0],
  ])("give a policy that comes at %s %i replicas", async (time, replicas) => {
    const rig = await rigWith(finals(), scaling());
    await rig.until(time);
    await rig.apply(actions({ beforeEndActions: [] }));
    expect(count(rig)).toBe(replicas);
  });
});

describe("a ScalingPolicy", () => {
  test("makes a user wait for the cooldown, and stops at its range", async () => {
    const rig = await rigWith(scaling({ defaultInstances: 2, cooldown: 60 }));
    await scale(rig, "out");
    await expect(scale(rig, "out")).rejects.toThrow(`cooldown until ${at("12:01")}`);
    await rig.until("12:01");
    await expect(scale(rig, 6)).rejects.toThrow("allows 0 to 5");
    await scale(rig, "out");
    expect(count(rig)).toBe(5);
  });

  test("owns its targets' counts until it is deleted", async () => {
    const rig = await rigWith(scaling({ minInstances: 3 }));
    const toOne = () => rig.edit("NetworkFunctionDeployment", "burst", { verb: "scale", to: 1 });
    await expect(toOne()).rejects.toThrow("p4fleet scale scalingpolicy/SP");
    await rig.delete("ScalingPolicy", "SP");
    expect(count(rig)).toBe(3);
    await toOne();
    expect(count(rig)).toBe(1);
  });

  test("cannot be deleted from under a ReservationPolicy", async () => {
    const rig = await rigWith(finals(), scaling(), actions());
    await expect(rig.delete("ScalingPolicy", "SP")).rejects.toThrow("ReservationPolicy RSV uses");
  });

  test.each([
    ["min above max", [scaling({ minInstances: 6 })], /below minInstances 6/],
    ["a default outside the range", [scaling({ defaultInstances: 6 })], /defaultInstances is 6/],
    ["an unknown target", [scaling({ targets: ["burts"] })], /burts.*burst/],
    ["a target that another scales", [scaling(), scaling({}, "SP2")], /scales burst already/],
    ["a target that rewrites", [scaling(), deployment("burst", { nf: { rewrites: true } })], /one replica only/],
    ["an unknown action", [finals(), scaling(), actions({ endActions: ["SQ"] })], /called SQ; did you mean SP/],
    ["an unknown lease", [scaling(), actions()], /no Lease called l/],
  ])("with %s is refused, and nothing changes", async (_, manifests, cause) => {
    const rig = await rigWith();
    const before = new Set(rig.fleet.everything());
    expect(() => rig.submit(...manifests)).toThrow(cause);
    expect(new Set(rig.fleet.everything())).toEqual(before);
  });
});
