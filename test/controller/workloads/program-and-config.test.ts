import { describe, expect, test } from "vitest";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { desiredState } from "../../../controller/reconcilers/steering/assignment.ts";
import { unpackEntities } from "../../../p4/entries/encode.ts";
import { conditionOf, isCurrentlyTrue } from "../../../resources/conditions.ts";
import { config, deployment, endpoint, manifest, nf } from "../../support/manifests.ts";
import { Rig } from "./rig.ts";

const denying = (...ports) => ({
  entries: ports.map((dstPort) => ({ priority: 1, match: { protocol: 6, dstPort }, action: "deny" })),
});

/** Each is a program and a config that fits it. The stateful firewall has the firewall's table, and one more. */
const WIRE = ["builtin:wire", {}];
const FIREWALL = ["builtin:firewall", { tables: { acl: denying(22, 23) } }];
const withTimeouts = (...ports) => ["builtin:stateful-firewall", { tables: { acl: denying(...ports), timeouts: {} } }];
const NEW_ACTION = ["builtin:stateful-firewall", { tables: { acl: { defaultAction: "allow_outbound" } } }];

const STUCK = { targetSelector: { site: "new" } };
const WORKLOADS = {
  "a Deployment": (spec) => deployment("fw", 2, spec),
  "a graph": (spec) => manifest("ServiceGraph", "g", { functions: { fw: spec }, chain: ["h1", "fw", "h2"] }),
  "an NF": (spec) => nf("fw", spec),
};
const version = (workload, [p4File, entries], more = {}) => [
  workload({ p4File, configRef: "c", ...more }),
  config("c", entries),
];

async function running(workload, first) {
  const rig = new Rig({ s1: 8 });
  rig.upgrade("s1");
  await rig.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), ...version(workload, first));
  return rig;
}

/** The program and the entries of each NF that a switch is told to run. */
function assigned(rig, target = "s1") {
  const { assignment, blobs } = desiredState(rig.fleet, target);
  return assignment.residents.map(({ program, entries }) => ({
    program,
    entities: entries.flatMap((digest) => unpackEntities(blobs.get(digest))),
  }));
}
const configs = (rig) => rig.fleet.list("NetworkFunctionConfig").map(({ metadata }) => metadata.name);

describe.each(Object.entries(WORKLOADS))("the program and the config of %s", (_, workload) => {
  test.each([
    ["gain a table", WIRE, FIREWALL],
    ["lose a table", FIREWALL, WIRE],
    ["change an action", FIREWALL, NEW_ACTION],
  ])("%s in one apply, and no replica ever runs with the other version's entries", async (_change, first, second) => {
    const rig = await running(workload, first);
    const [old] = assigned(rig);
    const [next] = assigned(await running(workload, second));
    rig.onCommit = () => {
      expect(assigned(rig)).not.toEqual([]);
      for (const resident of assigned(rig)) expect([old, next]).toContainEqual(resident);
    };
    await rig.apply(...version(workload, second));
    expect(assigned(rig)).not.toContainEqual(old);
    expect([configs(rig), isCurrentlyTrue(rig.get("NetworkFunctionConfig", "c"), "Ready")]).toEqual([["c"], true]);
  });
});

describe.each(Object.entries(WORKLOADS).slice(0, 2))("while the rollout of %s is stalled", (_, workload) => {
  async function stalled() {
    const rig = await running(workload, FIREWALL);
    const before = assigned(rig);
    await rig.apply(...version(workload, withTimeouts(22, 23), STUCK));
    return { rig, before };
  }

  test("old replicas keep their entries through a restart and a lost switch, and the config says so", async () => {
    const { rig, before } = await stalled();
    await rig.restart();
    expect(assigned(rig)).toEqual(before);
    expect(conditionOf(rig.get("NetworkFunctionConfig", "c"), "Ready")?.message).toMatch(/earlier program.*c-old-1/);
    await expect(rig.delete("NetworkFunctionConfig", "c-old-1")).rejects.toThrow(/finish their rollout/);
    expect(() => rig.submit(nf("other", { configRef: "c-old-1" }))).toThrow(/name c instead/);

    rig.addTarget("s2", 8);
    await rig.apply(endpoint("h1", "s2:1"), endpoint("h2", "s2:2"));
    await rig.kill("s1");
    expect(assigned(rig, "s2")).toEqual(before);
  });

  test("an edit of a table that both versions have alike reaches them, and any other warns", async () => {
    const { rig } = await stalled();
    const counts = () => new Set(assigned(rig).map(({ entities }) => entities.length));
    expect(await rig.apply(config("c", withTimeouts(22, 23, 25)[1]))).toEqual([]);
    expect(counts()).toEqual(new Set([3]));
    expect(await rig.apply(config("c", { tables: { acl: denying(22) } }))).toEqual([
      expect.stringMatching(/not reach/),
    ]);
    expect(counts()).toEqual(new Set([3]));
  });

  test("undo brings the config back too", async () => {
    const { rig, before } = await stalled();
    const { kind, metadata } = workload({});
    const { results, warnings } = applyEdit(rig.fleet, [{ kind, ...metadata, namespace: "default" }], { verb: "undo" });
    await rig.settle();
    expect(warnings).toEqual([expect.stringMatching(/earlier entries/)]);
    // The audit log has a line for each result.
    expect(results.map(({ reference }) => reference.name)).toEqual([metadata.name, "c"]);
    expect([assigned(rig), configs(rig)]).toEqual([before, ["c"]]);
    expect(rig.get("NetworkFunctionConfig", "c").spec).toEqual(FIREWALL[1]);
    expect(isCurrentlyTrue(rig.get(kind, metadata.name), "Ready")).toBe(true);
  });
});

test("an edit that fits both programs, as the config did, reaches the old replicas at once", async () => {
  const workload = WORKLOADS["a Deployment"];
  const rig = await running(workload, FIREWALL);
  await rig.apply(...version(workload, ["builtin:stateful-firewall", { tables: { acl: denying(22) } }], STUCK));
  expect([assigned(rig).map(({ entities }) => entities.length), configs(rig)]).toEqual([[1, 1], ["c"]]);
});

test("a config that several share changes only together with all of them", async () => {
  const [one, other] = [WORKLOADS["a Deployment"], (spec) => nf("other", spec)];
  const rig = await running(one, WIRE);
  await rig.apply(other({ configRef: "c" }));
  expect(() => rig.submit(...version(one, FIREWALL))).toThrow(/no table called acl.*NetworkFunction other/);
  expect(configs(rig)).toEqual(["c"]);
  await rig.apply(...version(one, FIREWALL), version(other, FIREWALL)[0]);
  expect(assigned(rig).map(({ entities }) => entities.length)).toEqual([2, 2, 2]);
});

test("an undo is refused if it would take a shared config's entries from another workload", async () => {
  const [one, other] = [WORKLOADS["a Deployment"], (spec) => deployment("other", 1, spec)];
  const rig = await running(one, WIRE);
  await rig.apply(version(other, WIRE)[0]);
  await rig.apply(...version(one, FIREWALL, STUCK), version(other, FIREWALL)[0]);
  const undo = rig.edit("NetworkFunctionDeployment", "fw", { verb: "undo" });
  await expect(undo).rejects.toThrow(/NetworkFunctionDeployment other runs with its present ones/);
  expect(rig.get("NetworkFunctionConfig", "c").spec).toEqual(FIREWALL[1]);
});
