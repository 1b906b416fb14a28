import { describe, expect, test } from "vitest";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { conditionOf, isTrue } from "../../../resources/conditions.ts";
import { manifest, rule } from "../../support/manifests.ts";
import { STATEFUL } from "../transfers/stateful-fleet.ts";
import { rolling } from "../workloads/rig.ts";
import { actives, DEPLOYMENT, fw, messages, nameOf, reasons, running, standbys, targetOf } from "./rig.ts";

const graph = (settings) =>
  manifest("ServiceGraph", "g", { functions: { fw: { p4File: STATEFUL, ...settings } }, chain: ["src", "fw", "dst"] });
const workloads = {
  Deployment: (settings = {}) => fw(settings),
  graph: ({ version = "1", ...settings } = {}) => graph({ standby: 1, labels: { version }, ...settings }),
};
const isReady = (rig) =>
  [...rig.fleet.list(DEPLOYMENT), ...rig.fleet.list("ServiceGraph")].every((each) => isTrue(each, "Ready"));
const lossOf = (rig) => ({ broken: rig.broken, dropped: rig.dropped, resets: messages(rig, "StateReset") });
const NO_LOSS = { broken: 0, dropped: 0, resets: [] };

describe.each(Object.entries(workloads))("the standby of a %s", (_kind, workload) => {
  test("is on another target, gets no traffic, and counts as no replica", async () => {
    const rig = await running(workload());
    const [[active], [standby]] = [actives(rig), standbys(rig)];
    expect(rig.nfs()).toHaveLength(2);
    expect(targetOf(standby)).not.toBe(targetOf(active));
    expect(conditionOf(standby, "Standby")).toMatchObject({
      reason: "InSync",
      message: `it stands in for ${nameOf(active)}`,
    });
    expect(isTrue(standby, "Serving")).toBe(false);
    expect(rig.switches.get(targetOf(standby)).residents.get(standby.metadata.uid).queue).toEqual([]);
    expect(rig.fleet.list(DEPLOYMENT)[0].status).toMatchObject({ replicas: 1, availableReplicas: 1, readyStandbys: 1 });
    expect(isReady(rig)).toBe(true);
  });

  test("stays Pending if there is no other target, and comes when there is one", async () => {
    const rig = await running(workload(), { s1: 4, s2: 4 });
    const [{ status }] = standbys(rig);
    rig.edit("P4Target", status.placement.target, { verb: "drain", force: false });
    await rig.settle();
    expect(standbys(rig).map((nf) => nf.status.phase)).toEqual(["Pending"]);
    expect(conditionOf(standbys(rig)[0], "Standby").message).toMatch(
      /no other target.*1 has a replica that it would stand in for/,
    );
    expect(conditionOf(rig.fleet.list(DEPLOYMENT)[0], "StandbysReady")).toMatchObject({
      status: "False",
      reason: "Unschedulable",
    });
    expect(isReady(rig)).toBe(true);

    rig.edit("P4Target", status.placement.target, { verb: "cordon", unschedulable: false });
    await rig.settle();
    expect(reasons(rig)).toEqual(["InSync"]);
    expect(lossOf(rig)).toEqual(NO_LOSS);
  });

  test("is added, retimed and removed with no rollout", async () => {
    const rig = await running(workload({ standby: undefined }));
    const before = rig.nfs().map(nameOf);
    expect(JSON.stringify(rig.fleet.everything())).not.toMatch(
      /standby"?:|checkpointInterval|readyStandbys|StandbysReady/,
    );
    for (const [standby, checkpointInterval] of [[2], [2, "250ms"], [1, 5], [0]]) {
      await rig.apply(workload({ standby, checkpointInterval }));
      expect(reasons(rig)).toEqual(new Array(standby).fill("InSync"));
      expect(actives(rig).map(nameOf)).toEqual(before);
      const intervals = [...rig.switches.values()].flatMap(({ residents }) =>
        [...residents.values()].flatMap(({ transfer }) => transfer?.checkpoints.intervalMs ?? []),
      );
      expect(intervals).toEqual(
        new Array(standby).fill({ undefined: 1000, "250ms": 250, 5: 5000 }[checkpointInterval]),
      );
    }
    expect(rig.fleet.list("NetworkFunctionReplicaSet")).toHaveLength(1);
    expect(lossOf(rig)).toEqual(NO_LOSS);
  });

  test("is replaced by one of the new version in a rollout, and the old replica has its own to the end", async () => {
    const rig = await running(workload());
    const [old] = actives(rig);
    rig.submit(workload({ version: "2" }));
    const until = () => {
      const hasState = rig.get("NetworkFunction", nameOf(old))?.status.buckets === old.status.buckets;
      const guarded = standbys(rig).flatMap(({ status }) => status.standby.actives.map(({ name }) => name));
      if (hasState) expect(guarded).toContain(nameOf(old));
      return false;
    };
    await rig.settle({ until });
    expect(rig.nfs().map(({ metadata }) => metadata.labels.version)).toEqual(["2", "2"]);
    expect([reasons(rig), lossOf(rig)]).toEqual([["InSync"], NO_LOSS]);
  });

  test.each([
    ["a rollout", { version: "2", strategy: rolling(1, 0) }, ["InSync"]],
    ["growth", { replicas: 2 }, ["Unschedulable"]],
  ])("gives up the last slot to %s", async (_name, change, expected) => {
    const rig = await running(workload(), { s1: 1, s2: 1 });
    await rig.apply(workload(change));
    expect([isReady(rig), reasons(rig), lossOf(rig)]).toEqual([true, expected, NO_LOSS]);
    expect(rig.count("StandbyPreempted")).toBe(1);
  });

  test("keeps its slot from a new version that would not fit there either", async () => {
    const rig = await running(workload(), { s1: 1, s2: 1 });
    const picky = { targetSelector: { rack: "none" } };
    await rig.apply(workload({ version: "2", ...(workload().kind === DEPLOYMENT ? { nf: picky } : picky) }));
    expect([reasons(rig), rig.count("StandbyPreempted")]).toEqual([["InSync"], 0]);
  });

  test("makes way when the replica is drained onto its target", async () => {
    const rig = await running(workload(), { s1: 4, s2: 4 });
    const [[active], [standby]] = [actives(rig), standbys(rig)];
    rig.edit("P4Target", targetOf(active), { verb: "drain", force: false });
    await rig.settle();
    expect([actives(rig).map(targetOf), reasons(rig)]).toEqual([[targetOf(standby)], ["Unschedulable"]]);
    expect(lossOf(rig)).toEqual(NO_LOSS);
  });

  test("goes with the last replica", async () => {
    const rig = await running(workload());
    await rig.apply(workload({ replicas: 0 }));
    expect(rig.nfs()).toEqual([]);
    expect(rig.fleet.list("FlowRule").filter(({ status }) => status.standbyLegs)).toEqual([]);
  });

  test.each([
    [{ standby: -1 }, /-1 is not a number of standbys; write a whole number from 0 to 100/],
    [{ standby: 1.5 }, /not a number of standbys/],
    [{ standby: true }, /true is not a number of standbys/],
    [{ standby: 101 }, /not a number of standbys/],
    [{ checkpointInterval: 0 }, /checkpoints cannot be 0 apart; write from 10ms to 1h/],
    [{ checkpointInterval: "2h" }, /from 10ms to 1h/],
    [{ checkpointInterval: "soon" }, /"soon" is not a duration/],
  ])("is refused with %j", async (settings, refusal) => {
    const rig = await running(workload());
    expect(() => rig.submit(workload(settings))).toThrow(refusal);
  });

  test("counts against the quota", async () => {
    const rig = await running(workload());
    rig.submit(manifest("ResourceQuota", "q", { hard: { slots: 2 } }));
    expect(() => rig.submit(workload({ standby: 2 }))).toThrow(/slots/);
  });

  test("shows in a dry run", async () => {
    const rig = await running(workload({ standby: 0 }));
    const { plan } = await dryRun(rig.fleet, [workload()]);
    expect(plan).toMatchObject({
      placements: [{ standby: true }],
      removals: [],
      pending: [],
      transfers: [],
      stateLosses: [],
    });
  });
});

test("a drained standby stays until its replacement is in sync", async () => {
  const rig = await running(fw());
  const drained = targetOf(standbys(rig)[0]);
  rig.edit("P4Target", drained, { verb: "drain", force: false });
  await rig.settle({ until: () => void expect(reasons(rig)).toContain("InSync") });
  expect(standbys(rig).map(targetOf)).toEqual([expect.not.stringMatching(drained)]);
});

test("a standby whose agent stays silent is replaced, or kept if there is no other place", async () => {
  for (const [slots, expected] of [
    [{ s1: 4, s2: 4, s3: 4 }, ["InSync"]],
    [{ s1: 4, s2: 4 }, ["AwaitingAgent", "Unschedulable"]],
  ]) {
    const rig = await running(fw(), slots);
    rig.silence(targetOf(standbys(rig)[0]));
    await rig.advance(5000);
    expect([reasons(rig), isReady(rig), lossOf(rig)]).toEqual([expected, true, NO_LOSS]);
    expect(rig.fleet.list("FlowRule").filter((rule) => !isTrue(rule, "Ready"))).toEqual([]);
  }
});

test("a standby whose switch dies is replaced, and nothing is said to be lost", async () => {
  const rig = await running(fw());
  rig.kill(targetOf(standbys(rig)[0]));
  await rig.settle();
  expect([rig.nfs().length, reasons(rig), lossOf(rig)]).toEqual([2, ["InSync"], NO_LOSS]);
});

test("a rule that names a standby sends it nothing, and says why", async () => {
  const rig = await running(fw());
  await rig.apply(rule("direct", "src", `${nameOf(standbys(rig)[0])}:in`, { protocol: "UDP" }));
  const direct = rig.get("FlowRule", "direct");
  expect([direct.status.route, conditionOf(direct, "Ready").message]).toEqual([
    undefined,
    expect.stringMatching(/is a standby/),
  ]);
});

test("a standby goes where Links lead to it", async () => {
  const rig = await running(fw({ standby: 0 }));
  for (const name of ["l2", "l3"]) rig.delete("Link", name);
  await rig.apply(fw());
  expect([actives(rig).map(targetOf), standbys(rig).map(targetOf)]).toEqual([["s1"], ["s3"]]);
  for (const name of ["l4", "l5"]) rig.delete("Link", name);
  await rig.settle();
  expect([reasons(rig), isReady(rig)]).toEqual([["NoPath"], true]);
});

test("checkpoints that are on time write nothing, and one that is overdue says so", async () => {
  const rig = await running(fw());
  const { revision } = rig.fleet;
  for (const ageMs of [10, 990, 1500]) {
    rig.checkpointAgeMs = ageMs;
    await rig.settle();
  }
  expect(rig.fleet.revision).toBe(revision);
  rig.checkpointAgeMs = 2500;
  await rig.settle();
  expect([reasons(rig), rig.count("CheckpointOverdue"), isReady(rig)]).toEqual([["CheckpointOverdue"], 1, true]);
  rig.checkpointAgeMs = 20;
  await rig.settle();
  expect(reasons(rig)).toEqual(["InSync"]);
});

test("a restarted controller leaves standbys as they are", async () => {
  const rig = await running(fw({ replicas: 2 }));
  const before = JSON.parse(JSON.stringify(rig.nfs()));
  rig.restartController(5000);
  await rig.settle();
  expect(rig.nfs()).toEqual(before);
});

test("a standby on an agent of the first release says that it has no state, and is sent no checkpoints", async () => {
  const rig = await running(fw(), { s1: 4, s2: 4 }, ["s2"]);
  expect(conditionOf(standbys(rig)[0], "Standby")).toMatchObject({ reason: "StateNotCopied", message: /too old/ });
  expect(rig.switches.get("s2").held.assignment.residents.map(({ transfer }) => transfer)).toEqual([undefined]);
});

test("neighbours watch the ports that lead to a replica with a standby, and no others", async () => {
  const rig = await running(fw());
  const watched = () => ["a", "b", "s1", "s2"].map((name) => rig.switches.get(name).held.assignment.watchedPorts);
  expect([actives(rig).map(targetOf), watched()]).toEqual([["s1"], [[10], [10], [], []]]);
  await rig.apply(fw({ standby: 0 }));
  expect(watched()).toEqual([[], [], [], []]);
});
