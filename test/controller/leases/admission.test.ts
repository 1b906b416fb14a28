import { describe, expect, test } from "vitest";
import { manifest, nf } from "../../support/manifests.ts";
import { at, Rig } from "../workloads/rig.ts";
import { hosts, lease, slots } from "./manifests.ts";

const booked = (rig: Rig, name: string): string[] =>
  rig
    .get("Lease", name)
    .status.allocations.map(({ target, instances }) => (instances ? `${instances} on ${target}` : target))
    .sort();

function expectRefusal(rig: Rig, refused: object, cause: RegExp | string): void {
  const before = new Set(rig.fleet.everything());
  expect(() => rig.submit(refused)).toThrow(cause);
  expect(new Set(rig.fleet.everything())).toEqual(before);
}

describe("a new lease", () => {
  test("that clashes is refused with the first gap that is long enough", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(lease("a", "13:00-15:00", [hosts("a")]), lease("b", "16:00-18:00", [slots("b", 1)]));
    expectRefusal(rig, lease("c", "14:00-16:00", [hosts("c")]), `lease a; the earliest free time is ${at("18:00")}`);
    expectRefusal(rig, lease("c", "14:00-15:00", [hosts("c")]), `the earliest free time is ${at("15:00")}`);
    await rig.apply(lease("c", "15:00-16:00", [hosts("c")]));
  });

  test("that could never fit is told so", () => {
    const rig = new Rig({ s1: 8 });
    expectRefusal(
      rig,
      lease("a", "13:00-14:00", [slots("a", 9)]),
      /needs 9 instances, and 8 can be had; no other time/,
    );
    expectRefusal(rig, lease("a", "13:00-14:00", [hosts("a", { targetSelector: { tier: "x" } })]), /where tier=x/);
  });

  test("is checked against the peak of the others, and not their sum", async () => {
    const rig = new Rig({ s1: 6 });
    await rig.apply(lease("a", "13:00-14:00", [slots("a", 4)]), lease("b", "14:00-15:00", [slots("b", 3)]));
    expectRefusal(rig, lease("c", "12:30-16:00", [slots("c", 3)]), at("14:00"));
    await rig.apply(lease("c", "12:30-16:00", [slots("c", 2)]));
  });

  test("takes up to max targets, but not those that another of its reservations needs", async () => {
    const rig = new Rig({ a: { slots: 1, labels: { tier: "fast" } }, b: 1, c: 1 });
    await rig.apply(
      lease("l", "13:00-14:00", [hosts("any", { max: 5 }), hosts("fast", { targetSelector: { tier: "fast" } })]),
    );
    const { allocations } = rig.get("Lease", "l").status;
    expect(allocations.map(({ reservation, target }) => `${reservation} ${target}`).sort()).toEqual([
      "any b",
      "any c",
      "fast a",
    ]);
  });

  test.each([
    [true, ["3 on s2"]],
    [false, ["1 on s1", "1 on s2", "1 on s3"]],
    [null, ["1 on s2", "2 on s1"]],
  ])("with affinity %s is booked as %j", async (affinity, expected) => {
    const rig = new Rig({ s1: 2, s2: 3, s3: 1 });
    await rig.apply(lease("l", "13:00-14:00", [slots("r", 3, { affinity })]));
    expect(booked(rig, "l")).toEqual(expected);
  });

  test("counts each instance's resources", async () => {
    const rig = new Rig({ s1: { slots: 8, cpu: 1 } });
    const wanting = (amount: number) => lease("l", "13:00-14:00", [slots("r", amount, { resources: { cpu: "200m" } })]);
    expectRefusal(rig, wanting(6), /5 can be had/);
    await rig.apply(wanting(5));
  });

  test("passes over targets that are down, cordoned or in use while others are free", async () => {
    const rig = new Rig({ s1: 8, s2: 8, s3: 8, s4: 8 });
    await rig.kill("s1");
    await rig.edit("P4Target", "s2", { verb: "cordon", unschedulable: true });
    await rig.apply(nf("busy", { targetName: "s3" }));
    await rig.apply(lease("l", "13:00-14:00", [hosts("r")]));
    expect(booked(rig, "l")).toEqual(["s4"]);
  });

  test.each([
    [{ start: "2030-01-10 18:00", end: "2030-01-10T23:00:00+01:00" }, ["18:00", "21:36", "22:00"]],
    [{ start: "now", end: at("23:00") }, ["12:00", "22:00", "23:00"]],
    [{ start: at("01:00"), end: at("13:00"), beforeEnd: at("02:00") }, ["12:00", "12:00", "13:00"]],
  ])("reads the times %j", async (times, expected) => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(manifest("Lease", "l", { ...times, reservations: [hosts("r")] }));
    expect(Object.values(rig.get("Lease", "l").status.times ?? {})).toEqual(expected.map(at));
  });

  test.each([
    [{ end: at("13:00") }, /is not after the start/],
    [{ start: at("10:00"), end: at("11:00") }, /not in the future/],
    [{ start: "2030-02-30 10:00" }, /is not a time/],
    [{ end: "tomorrow" }, /is not a time/],
    [{ beforeEnd: at("14:00") }, /outside the lease/],
    [{ reservations: [hosts("r", { min: 2, max: 1 })] }, /below min/],
    [{ reservations: [hosts("r"), slots("r", 1)] }, /two reservations/],
    [{ reservations: [hosts("taken")] }, /lease other has a reservation called taken/],
    [{ reservations: [{ id: "r", resourceType: "physical:host" }] }, /physical_host or virtual_instance/],
    [{ reservations: [hosts("r", { amount: 2 })] }, /amount/],
  ])("is refused for %j", async (mistake, cause) => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(lease("other", "20:00-21:00", [hosts("taken")]));
    expectRefusal(rig, lease("l", "13:00-14:00", [hosts("r")], mistake), cause);
  });
});

describe("an edit of a lease", () => {
  test("that changes nothing keeps a start of now where it was, even after the end", async () => {
    const rig = new Rig({ s1: 8 });
    const same = lease("l", "now-14:00", [hosts("r")]);
    await rig.apply(same);
    for (const time of ["13:00", "15:00"]) {
      await rig.until(time);
      expect(rig.submit(same).results[0]?.outcome).toBe("unchanged");
    }
    expect(rig.get("Lease", "l").status.times?.start).toBe(at("12:00"));
    expectRefusal(rig, lease("l", "now-16:00", [hosts("r")]), /ended at/);
  });

  test("that runs into another is refused with the latest end, and changes nothing", async () => {
    const rig = new Rig({ s1: 8 });
    await rig.apply(lease("l", "now-14:00", [hosts("r")]), lease("next", "15:00-16:00", [hosts("n")]));
    await rig.apply(nf("holder", { reservation: "r" }));
    rig.addTarget("s2", 8);
    await rig.settle();
    expectRefusal(rig, lease("l", "now-17:00", [hosts("r")]), `lease next; the latest end that fits is ${at("15:00")}`);

    await rig.apply(lease("l", "now-15:00", [hosts("r")]));
    await rig.until("14:59");
    expect(rig.get("NetworkFunction", "holder").status.phase).toBe("Running");
  });

  test("moves one that has not started to another target if it must", async () => {
    const rig = new Rig({ s1: 8, s2: 8 });
    await rig.apply(lease("l", "13:00-14:00", [hosts("r")]), lease("next", "15:00-16:00", [hosts("n")]));
    await rig.apply(lease("l", "13:00-17:00", [hosts("r")]));
    expect([booked(rig, "l"), booked(rig, "next")]).toEqual([["s2"], ["s1"]]);
  });

  test("can end it now, which frees its room", async () => {
    const rig = new Rig({ s1: 8 });
    const more = { beforeEnd: at("13:50") };
    await rig.apply(lease("l", "now-14:00", [hosts("r")], more), nf("holder", { reservation: "r" }), nf("waiting"));
    await rig.until("13:00");
    await rig.apply(lease("l", "now-now", [hosts("r")], more));
    expect(["holder", "waiting"].map((name) => rig.get("NetworkFunction", name).status.phase)).toEqual([
      "Failed",
      "Running",
    ]);
  });

  test("can grow it while it runs, but not take room from under its NFs or move its start", async () => {
    const rig = new Rig({ s1: 8 });
    const sized = (amount: number) => lease("l", "now-14:00", [slots("r", amount)]);
    await rig.apply(sized(1), nf("a", { reservation: "r" }), nf("b", { reservation: "r" }));
    await rig.apply(sized(3));
    expect(rig.get("NetworkFunction", "b").status.phase).toBe("Running");
    await rig.apply(sized(2));
    expectRefusal(rig, sized(1), /runs on s1 in reservation r/);
    expectRefusal(rig, lease("l", "13:00-14:00", [slots("r", 2)]), /started at/);
  });
});
