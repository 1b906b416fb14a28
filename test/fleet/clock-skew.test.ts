import { expect, test } from "vitest";
import { conditionOf } from "../../resources/conditions.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { endpoint, rule } from "../support/manifests.ts";

const MINUTE_MS = 60_000;

async function startSkewed(kind, skewMs) {
  const host = { skewMs };
  const fleet = await startFleet(kind, { switches: { s1: { wallClock: () => Date.now() + host.skewMs } } });
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), rule("pass", "h1", "h2"));
  let srcPort = 1000;
  return Object.assign(fleet, {
    host,
    block: (hardTimeout) =>
      fleet.apply(rule("block", "h1", undefined, { priority: 10, protocol: "tcp", tpDst: 23, hardTimeout })),
    skewMinutes: async () => Math.round(((await fleet.get("P4Target", "s1")).status.clockSkewSeconds ?? 0) / 60),
    /** Whether a frame to the blocked port arrives ahead of one that follows it to an open port. It needs no controller. */
    async isOpen() {
      const [telnet, web] = [23, 80].map((dstPort) => frame({ dstPort, srcPort: srcPort++ }));
      fleet.send("s1:1", telnet);
      await fleet.expectDelivery("s1:1", web, "s1:2");
      return fleet.portsOf(telnet).length > 0;
    },
  });
}

onEverySwitch("an agent whose clock is wrong", (kind) => {
  test("keeps a rule for its whole hardTimeout, through steps, restarts and the controller's absence", async () => {
    const fleet = await startSkewed(kind, 10 * MINUTE_MS);
    await fleet.block("5m");
    expect(await fleet.isOpen()).toBe(false);
    await expect.poll(fleet.skewMinutes).toBe(10);
    const target = await fleet.get("P4Target", "s1");
    expect(conditionOf(target, "Ready").status).toBe("True");
    expect(conditionOf(target, "ClockSynchronized")).toMatchObject({
      status: "False",
      reason: "ClockSkew",
      message: expect.stringContaining("s ahead of the controller's"),
    });
    expect((await fleet.list("Event")).map(({ reason }) => reason)).toContain("ClockSkew");

    fleet.host.skewMs = 60 * MINUTE_MS;
    await expect.poll(fleet.skewMinutes).toBe(60);
    expect(await fleet.isOpen()).toBe(false);

    await fleet.controller.stop();
    await fleet.stopAgent("s1");
    fleet.logLines.length = 0;
    await fleet.startAgent("s1");
    await expect.poll(() => fleet.logLines.join()).toContain("is programmed");
    expect(await fleet.isOpen()).toBe(false);

    fleet.host.skewMs = 0;
    await fleet.startController();
    await expect.poll(async () => conditionOf(await fleet.get("P4Target", "s1"), "ClockSynchronized")).toBeUndefined();
  });

  test("ends a rule on time by itself, though its clock is behind", async () => {
    const fleet = await startSkewed(kind, -10 * MINUTE_MS);
    await expect.poll(fleet.skewMinutes).toBe(-10);
    await fleet.submit(rule("block", "h1", undefined, { priority: 10, protocol: "tcp", tpDst: 23, hardTimeout: "3s" }));
    await fleet.sync();
    await fleet.controller.stop();
    await expect.poll(fleet.isOpen, { interval: 200 }).toBe(true);
  });
});
