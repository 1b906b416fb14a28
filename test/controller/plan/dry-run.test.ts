import { expect, test } from "vitest";
import { formatPlan } from "../../../cli/print/plan.ts";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { chain, GraphRig, graph } from "../graphs/rig.ts";
import { deployment } from "../workloads/rig.ts";

function acl(actions: Record<number, string>) {
  const entries = Object.entries(actions).map(([port, action]) => ({
    match: { dstPort: Number(port) },
    priority: 1,
    action,
  }));
  return manifest("NetworkFunctionConfig", "acl", { tables: { acl: { entries } } });
}

test("a dry run says what would be placed, steered and relinked, and writes nothing", async () => {
  const rig = await GraphRig.triangle(3, 0, 0);
  await rig.apply(nf("nat", { p4File: rig.stateful(), allowStateReset: true }));
  const { revision } = rig.fleet;
  const rule = manifest("FlowRule", "bypass", { ingressPort: "src", tpDst: 22, actions: "OUTPUT=dst" });
  const { plan, results } = await dryRun(rig.fleet, [
    graph("g", chain({ a: {} })),
    nf("big", { targetName: "s2" }),
    rule,
  ]);
  expect(plan).toMatchObject({
    placements: [{ workload: "g/a", target: "s1" }],
    pending: [{ workload: "big" }],
    graphs: [{ name: "g", cost: 1 }],
    rules: [{ name: "bypass", paths: [["s1", "s3"]] }],
    relinks: [{ target: "s1", resets: ["default/nat"] }],
  });
  expect([results.length, rig.fleet.revision]).toEqual([3, revision]);
});

test("an edit to a config is counted entry by entry, and relinks nothing", async () => {
  const rig = await GraphRig.triangle(1, 0, 0);
  await rig.apply(
    acl({ 22: "deny", 80: "allow", 25: "deny" }),
    nf("fw", { p4File: "builtin:firewall", configRef: "acl" }),
  );
  const { plan } = await dryRun(rig.fleet, [acl({ 22: "deny", 80: "deny", 443: "allow", 53: "allow" })]);
  expect(plan).toMatchObject({
    entries: [{ name: "fw", added: 2, modified: 1, removed: 1 }],
    relinks: [],
    placements: [],
  });
});

test("a rollout is followed to its end, and the same file again changes nothing", async () => {
  const rig = await GraphRig.triangle(2, 0, 0);
  await rig.apply(deployment("fw"));
  const { plan } = await dryRun(rig.fleet, [deployment("fw", { version: "2" })]);
  expect(plan).toMatchObject({ placements: [{ workload: "fw" }], removals: [{ workload: "fw" }] });
  expect(formatPlan((await dryRun(rig.fleet, [deployment("fw")])).plan)).toBe("No switch would change.");
});

test("a dry run refuses what an apply would", async () => {
  await expect(dryRun(new GraphRig().fleet, [nf("a", { p4File: "builtin:nothing" })])).rejects.toThrow(/no builtin/);
});
