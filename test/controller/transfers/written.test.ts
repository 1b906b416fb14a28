import { describe, expect, test } from "vitest";
import { dryRun } from "../../../controller/engine/plan/dry-run.ts";
import { instanceIdOf } from "../../../resources/network-function.ts";
import { nf } from "../../support/manifests.ts";
import { deployment } from "../workloads/rig.ts";
import { StatefulFleet, THROUGH_FW } from "./stateful-fleet.ts";

const p4File = "builtin:firewall";
const lone = (targetName, more = {}) => nf("fw", { p4File, targetName, ...more });
const resets = (rig) => rig.events("StateReset").map(({ message }) => message);

async function withClient(workload, slots = { s1: 2, s2: 2 }, released = []) {
  const rig = new StatefulFleet(slots, released);
  await rig.apply(workload, THROUGH_FW);
  await rig.setWritten(rig.nfs()[0], true);
  return rig;
}

describe("an NF with a client and no registers", () => {
  test("takes no writes in its old place from the commit on, nor in its new one before", async () => {
    const rig = await withClient(lone("s1"));
    const idle = () => ["s1", "s2"].map((name) => rig.dispatch.sessionOf(name).wanted.assignment.residents[0]?.idle);
    rig.submit(lone("s2"));
    await rig.reach("Copying");
    expect(idle()).toEqual([false, true]);
    await rig.reach("Flipping");
    expect(idle()).toEqual([true, false]);
    await rig.settle();
    expect([idle(), rig.nfs()[0].status.written, resets(rig)]).toEqual([[undefined, false], true, []]);
  });

  test("is told when an agent is too old to take its state, and never finds the old state again", async () => {
    const rig = await withClient(lone("s1"), undefined, ["s2"]);
    const before = instanceIdOf(rig.nfs()[0]);
    const reason = expect.stringContaining("the agent of s2 is too old");
    expect((await dryRun(rig.fleet, [lone("s2")])).plan).toMatchObject({ transfers: [], stateLosses: [{ reason }] });
    for (const target of ["s2", "s1"]) await rig.apply(lone(target));
    expect(resets(rig)).toEqual([reason]);
    expect(instanceIdOf(rig.nfs()[0])).not.toBe(before);
  });

  test("is drained to a target that can take its state", async () => {
    const rig = await withClient(deployment("fw", { nf: { p4File } }), { s1: 2, s2: 2, s3: 2 }, ["s2"]);
    const { warnings } = rig.edit("P4Target", "s1", { verb: "drain" });
    await rig.settle();
    expect(rig.nfs().map(({ status }) => status.placement.target)).toEqual(["s3"]);
    expect([warnings, resets(rig), rig.count("StateCarried")]).toEqual([[], [], 1]);
  });

  test("loses nothing to a neighbour's arrival unless it does not carry state, as a dry run says", async () => {
    for (const carryState of [undefined, false]) {
      const rig = await withClient(lone("s1", { carryState }));
      const { plan } = await dryRun(rig.fleet, [nf("neighbour", { targetName: "s1" })]);
      expect(plan.relinks).toEqual([{ target: "s1", holds: [], resets: carryState === false ? ["default/fw"] : [] }]);
    }
  });

  test("is told when its agent no longer has what the client wrote", async () => {
    const rig = await withClient(lone("s1"));
    await rig.setWritten(rig.nfs()[0], false);
    expect(resets(rig)).toEqual([expect.stringContaining("its agent no longer has them")]);
  });
});
