import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { timelineOf } from "../../cli/print/columns.ts";
import { hosts, lease, slots } from "../controller/leases/manifests.ts";
import { at, Rig } from "../controller/workloads/rig.ts";
import { startFleet } from "../support/live-fleet.ts";
import { deployment, endpoint, manifest, nf } from "../support/manifests.ts";

async function operate() {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} } });
  /** Runs a command line, checks how it exits, and returns all that it printed. */
  async function run(line: string, status = 0, input = ""): Promise<string> {
    const result = await fleet.cli(line.split(" "), { input });
    expect(result, line).toMatchObject({ status });
    return result.stdout + result.stderr;
  }
  const places = async () => (await fleet.list("NetworkFunction")).map(({ status }) => status.placement?.target).sort();
  return { fleet, run, places };
}

test("a rollout is followed, stalls with its cause, and is undone", async () => {
  const { fleet, run } = await operate();
  const example = readFileSync(packagePath("examples", "deployments", "firewall.yaml"), "utf8");
  await run("apply -f -", 0, example);
  expect(await run("rollout status deployment/fw")).toContain("successfully rolled out");
  await run("scale deploy fw --replicas 2 --wait");
  expect(await run("get deployments")).toMatch(/fw +2\/2 +2 +2/);

  await fleet.submit(deployment("fw", 2, { targetSelector: { tier: "none" } }, { progressDeadlineSeconds: 0.1 }));
  expect(await run("rollout status fw", 3)).toMatch(/has stalled: .*tier.*rollout undo/);
  expect(await run("rollout undo fw")).toContain("rolled back");
  expect(await run("rollout history fw")).toMatch(/^2 +0 +builtin:wire.*\n3 +2 +builtin:firewall.*block telnet$/m);
});

test("apply and scale name the switch that has all of a function's replicas", async () => {
  const { fleet, run } = await operate();
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"));
  const functions = { fw: { p4File: "builtin:wire", replicas: 2 } };
  const web = JSON.stringify(manifest("ServiceGraph", "web", { functions, chain: ["h1", "fw", "h2"] }));
  expect(await run("apply -f -", 0, web)).toMatch(/all 2 replicas of function fw of graph web are on s1.*spreadBy/);
  expect(await run("scale deployment/web-fw --replicas 3 --wait")).toMatch(/servicegraph\/web scaled.*all 3 replicas/s);
  expect(await run("apply -f -", 0, JSON.stringify(deployment("apart", 2)))).not.toContain("warning");
});

test("a drain moves replicas, and says what it cannot move", async () => {
  const { fleet, run, places } = await operate();
  await fleet.apply(deployment("fw", 2), nf("lone", { targetName: "s1" }));
  expect(await run("drain s1", 1)).toMatch(/default\/lone.*--force/);
  expect(await run("drain s1 --force")).toContain("p4target/s1 drained");
  expect(await places()).toEqual(["s2", "s2", undefined]);

  expect(await run("drain target/s2", 3)).toMatch(/its replacement has no place: .*cordoned/);
  expect(await run("uncordon s1")).toBe("p4target/s1 uncordoned\n");
  await expect.poll(places).toEqual(["s1", "s1", undefined]);
});

test("edits that arrive together all take effect, and one that would overwrite is refused", async () => {
  const { fleet, run } = await operate();
  const lines = [
    "label target s1 tier=fast",
    "taint nodes s1 lab=ml:NoSchedule",
    "taint s1 old:NoExecute",
    "cordon --all",
  ];
  await Promise.all(lines.map((line) => run(line)));
  const [relabel, agents, untaint, effect] = await Promise.all([
    run("label targets --all tier=slow", 1),
    run("label target/s1 arch-", 1),
    run("taint s1 old-"),
    run("taint s1 lab:NoShedule", 1),
  ]);
  expect([relabel, agents, untaint, effect].join("")).toMatch(/--overwrite.*agent of s1.*untainted.*mean NoSchedule/s);
  const [s1, s2] = await fleet.list("P4Target");
  expect(s1.spec).toEqual({ unschedulable: true, taints: [{ key: "lab", value: "ml", effect: "NoSchedule" }] });
  expect([s1.metadata.labels.tier, s2.metadata.labels.tier]).toEqual(["fast", undefined]);
});

test("a lease that starts now scales out, and is listed with its timeline", async () => {
  const { fleet, run, places } = await operate();
  const end = new Date(Date.now() + 3_600_000).toISOString();
  await fleet.apply(
    manifest("Lease", "l", { start: "now", end, reservations: [slots("r", 2)] }),
    deployment("burst", undefined, { reservation: "r" }),
    manifest("ScalingPolicy", "SP", { targets: ["burst"], increment: 2, maxInstances: 2, cooldown: 0 }),
    manifest("ReservationPolicy", "RSV", { lease: "l", startActions: "SP", endActions: "SP" }),
  );
  expect(await places()).toEqual(["s1", "s1"]);
  expect(await run("get leases")).toMatch(/^l +Active .* \|=+-+ +s1\(2\)/m);
  await run("scale scalingpolicy/SP --in --wait");
  expect(await places()).toEqual([]);
});

test("timelines share one axis, and show even the shortest lease", async () => {
  const rig = new Rig({ s1: 1, s2: 1 });
  await rig.apply(
    lease("a", "12:00-16:00", [hosts("a")], { beforeEnd: at("15:00") }),
    lease("b", "19:59-20:00", [hosts("b")]),
  );
  const all = rig.fleet.list("Lease");
  expect(all.map((each) => timelineOf(each, all, Date.parse(at("14:00"))))).toEqual([
    "========|====----................",
    "........|.......................=",
  ]);
});
