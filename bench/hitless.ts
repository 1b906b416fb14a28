// Counts the packets that a rolling update, a drain and a lease lose, on BMv2 in Mininet, at a true 500 packets/s.
// The baseline is the same traffic with no change. It needs root and `npm run build`.
import { burst, drain, rollOut, TRIANGLE, withService } from "../test/mininet/services/changes.ts";
import { type Delivery, PACKETS_PER_SECOND } from "../test/mininet/services/traffic.ts";
import { startTrafficLab } from "../test/mininet/services/traffic-lab.ts";
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";

const BASELINE_PACKETS = 5 * PACKETS_PER_SECOND;

const lab = await startTrafficLab("bmv2", TRIANGLE, { window: Number.POSITIVE_INFINITY, graceMs: 2000 });
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => lab.dispose().finally(() => process.exit(1)));
try {
  const open = new Map<string, Delivery>();
  await withService(lab, async () => {
    open.set("No change, 3 replicas", await lab.traffic.during(() => lab.traffic.streak(BASELINE_PACKETS)));
    open.set("Rolling update, `wire` to `firewall`", (await rollOut(lab, "builtin:firewall")).delivery);
    for (const target of Object.keys(TRIANGLE.switches)) {
      const { delivery, before } = await drain(lab, target);
      open.set(
        `Drain of ${target}, with ${before.filter((each) => each.target === target).length} of 3 replicas`,
        delivery,
      );
    }
  });
  const { before, during, after, crossed } = await burst(lab);
  open.set(`During the lease, ${during.replicas} replicas`, during.delivery);
  const closed = new Map([
    [`Before the lease, ${before.replicas} replicas`, before.delivery],
    [`After the lease, ${after.replicas} replicas`, after.delivery],
  ]);

  const rows = [...open, ...closed].map(([name, { sent, tookMs, lostAtMs, duplicates }]) => [
    name,
    sent,
    (1000 * sent) / tookMs,
    lostAtMs.length,
    duplicates,
  ]);
  console.log(`${describeMachine()}\n`);
  console.log(markdownTable([["Change", "Sent", "Packets/s", "Lost", "Duplicated"], ...rows]));
  console.log(`\nEach leased replica's packets, there/back: ${crossed.map((ways) => ways.join("/")).join(", ")}`);

  const isHitless = [...open.values()].every(({ lostAtMs, duplicates }) => lostAtMs.length + duplicates === 0);
  const isClosed = [...closed.values()].every(({ sent, lostAtMs }) => lostAtMs.length === sent);
  const isSpread = crossed.filter((ways) => Math.min(...ways) > 0).length === 5;
  process.exitCode = isHitless && isClosed && isSpread ? 0 : 1;
} finally {
  await lab.dispose();
}
