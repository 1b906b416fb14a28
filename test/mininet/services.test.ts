import { beforeAll, expect, test } from "vitest";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import type { Inspection } from "../../controller/server/api/inspect.ts";
import { inMininet } from "./each-switch.ts";
import { burst, drain, rollOut, TRIANGLE, withService } from "./services/changes.ts";
import { startTrafficLab, type TrafficLab } from "./services/traffic-lab.ts";

/** The window keeps a sender that was starved of CPU from overflowing BMv2's queues of 64 as it catches up. */
const PACING = { window: 24, graceMs: 20_000 };
const FLAWLESS = { lostAtMs: [], duplicates: 0 };

/** The triangle, with a Dedicated switch between s1 and s2. Its links are on the ports that the NFs' programs use. */
const WITH_DEDICATED = {
  switches: { ...TRIANGLE.switches, d1: { mode: "dedicated" } },
  links: [...TRIANGLE.links, { a: "s1", b: "d1:1" }, { a: "d1:2", b: "s2" }],
};

function services(kind: SwitchKind): void {
  let lab: TrafficLab;

  beforeAll(async () => {
    lab = await startTrafficLab(kind, WITH_DEDICATED, PACING);
    // Only the last test uses it.
    await lab.editTargets(["d1"], { verb: "cordon", unschedulable: true });
    return () => lab.dispose();
  }, 300_000);

  test("a rolling update replaces every replica, and a drain empties a switch, with no packet lost", async () => {
    await withService(lab, async () => {
      const update = await rollOut(lab, "builtin:firewall");
      expect(update.delivery).toMatchObject(FLAWLESS);
      expect(new Set([...update.before, ...update.after].map(({ name }) => name)).size).toBe(6);

      const target = update.after.at(-1)?.target ?? "";
      const drained = await drain(lab, target);
      expect(drained.delivery).toMatchObject(FLAWLESS);
      expect(drained.after.map((replica) => replica.target)).not.toContain(target);
    });
  });

  test("a lease takes a Deployment from 0 to 5 and back, and packets cross every replica", async () => {
    const { before, during, after, crossed } = await burst(lab);

    expect([before, during, after].map(({ replicas }) => replicas)).toEqual([0, 5, 0]);
    expect(during.delivery).toMatchObject(FLAWLESS);
    for (const { delivery } of [before, after]) expect(delivery.lostAtMs).toHaveLength(delivery.sent);
    expect(crossed.filter(([there, back]) => there > 0 && back > 0)).toHaveLength(5);
  });

  test("a chain crosses a Dedicated NF between two Shared ones, and again when that NF is replaced", async () => {
    const applyChain = (p4File: string) => {
      const wire = { p4File: "builtin:wire" };
      const whole = { p4File, targetSelector: { mode: "Dedicated" }, strategy: { type: "Recreate" } };
      const spec = { functions: { near: wire, whole, far: wire }, chain: ["h1", "near", "whole", "far", "h2"] };
      return lab.submit("apply", [{ kind: "ServiceGraph", name: "mixed", spec }], "--wait");
    };
    const send = () => lab.traffic.during(() => lab.traffic.streak(128));
    await lab.editTargets(["d1"], { verb: "cordon", unschedulable: false });

    await applyChain("builtin:firewall");
    expect(await send()).toMatchObject(FLAWLESS);
    await lab.driver.run("lab", "exec", "h1", ..."ping -c 1 -i 0.2 -w 90 -M do -s 1472 10.0.0.2".split(" "));

    await applyChain("builtin:wire");
    const delivery = await send();
    expect(delivery).toMatchObject(FLAWLESS);
    const placed = lab.view
      .all("NetworkFunction")
      .map(({ metadata, status }) => [status.placement?.target, metadata.name]);
    const nameOn = Object.fromEntries(placed);
    expect(nameOn).toEqual({
      s1: expect.stringContaining("near"),
      d1: expect.stringContaining("whole"),
      s2: expect.stringContaining("far"),
    });
    // The packets did not take the direct link from s1 to s2.
    const { counters = [] }: Inspection = JSON.parse(await lab.driver.run("counters", nameOn.d1, "-o", "json"));
    expect(counters.filter(({ packets }) => packets >= delivery.sent).map(({ index }) => index)).toEqual([1, 2]);
  });
}

inMininet("bmv2", services);
inMininet("embedded", services);
