import { beforeAll, expect, test } from "vitest";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { inMininet } from "./each-switch.ts";
import { burst, drain, rollOut, TRIANGLE, withService } from "./services/changes.ts";
import { startTrafficLab, type TrafficLab } from "./services/traffic-lab.ts";

/** The window keeps a sender that was starved of CPU from overflowing BMv2's queues of 64 as it catches up. */
const PACING = { window: 24, graceMs: 20_000 };
const FLAWLESS = { lostAtMs: [], duplicates: 0 };

function services(kind: SwitchKind): void {
  let lab: TrafficLab;

  beforeAll(async () => {
    lab = await startTrafficLab(kind, TRIANGLE, PACING);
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
}

inMininet("bmv2", services);
inMininet("embedded", services);
