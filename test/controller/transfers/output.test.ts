import { expect, test } from "vitest";
import { formatPlan } from "../../../cli/print/plan.ts";
import { formatState } from "../../../cli/print/state.ts";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { usageOf } from "../../../controller/reconcilers/quotas/usage.ts";
import { Scope } from "../../../controller/server/security/scope.ts";
import { nf } from "../../support/manifests.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "./stateful-fleet.ts";

const fw = (targetName, more = {}) => nf("fw", { p4File: STATEFUL, targetName, ...more });

async function running() {
  const rig = new StatefulFleet({ s1: 2, s2: 2 });
  await rig.apply(fw("s1"), THROUGH_FW);
  return rig;
}

test("describe says whether state is carried, and how far a transfer has got", async () => {
  const rig = await running();
  expect(formatState(rig.get("NetworkFunction", "fw"))).toMatch(/^Carried: +yes$/);
  rig.submit(fw("s2"));
  await rig.reach("Flipping");
  expect(formatState(rig.heir())).toMatch(/Transfer: +Flipping, 61 of 61 buckets from fw-old-1/);
});

test("a dry run prints what happens to state, and shows none of it to another tenant", async () => {
  const rig = await running();
  const cases = [
    [nf("other", { targetName: "s1" }), /PACKETS HELD\n +s1 +none +default\/fw/],
    [fw("s2"), /State carried.*\n.*\n +fw +fw +s2/],
    [fw("s2", { carryState: false }), /State lost:\n.*\n +fw +its registers are cleared/],
  ];
  const stranger = new Scope({ name: "t", role: "tenant", namespace: "other" });
  for (const [manifest, text] of cases) {
    const { plan } = await dryRun(rig.fleet, [manifest]);
    expect(formatPlan(plan)).toMatch(text);
    expect(JSON.stringify(stranger.preview(plan))).not.toContain("fw");
  }
});

test("a predecessor's program counts against the quota for as long as it runs", async () => {
  const rig = await running();
  const { registerBits } = usageOf(rig.fleet, "default");
  await rig.apply(fw("s2", { p4File: "builtin:rate-limiter", configRef: "missing" }));
  expect(rig.nfs()).toHaveLength(2);
  expect(usageOf(rig.fleet, "default")).toMatchObject({ slots: 1, registerBits });
});
