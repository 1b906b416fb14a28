import { expect, test } from "vitest";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { endpoint, manifest } from "../support/manifests.ts";
import { expectNoLoss } from "../support/stream.ts";

const PATIENTLY = { timeout: 60_000 };

onEverySwitch("a graph's function", (kind) => {
  test("grows with its traffic and shrinks without it, with no packet lost and no count forgotten", {
    timeout: 180_000,
  }, async () => {
    const fleet = await startFleet(kind);
    const functions = { fw: { p4File: "builtin:wire", spreadBy: "target" } };
    await fleet.apply(
      [endpoint("h1", "s1:1"), endpoint("h2", "s2:2")],
      manifest("ServiceGraph", "web", { functions, chain: ["h1", "fw", "h2"] }),
      // Any traffic at all is more than three replicas' worth, so the machine's speed does not matter.
      manifest("ScalingPolicy", "fw", { targets: ["web-fw"], maxInstances: 3, packetsPerSecond: 0.01, cooldown: 0 }),
    );
    const busyReplicas = async () =>
      (await fleet.inspect("ScalingPolicy", "fw")).rates?.filter((each) => each.replica && each.packetsPerSecond > 0);

    await expectNoLoss(fleet, "s1:1", "s2:2", () => expect.poll(busyReplicas, PATIENTLY).toHaveLength(3));
    const [described, traced] = await Promise.all([
      fleet.cli(["describe", "scalingpolicy", "fw"]),
      fleet.cli(["trace", "--from", "h1"]),
    ]);
    expect(traced.stdout).toContain("web-h1-");
    expect(described.stdout).toMatch(/ScalingActive.*from 1 to 3 instances, because web-fw gets [\d.]+ packets\/s/s);

    const entry = (await fleet.list("FlowRule")).find(({ spec }) => spec.ingressPort === "h1");
    const counted = async () => (await fleet.inspect("FlowRule", entry.metadata.name)).traffic.packets;
    const before = await counted();
    await expect.poll(() => fleet.list("NetworkFunction"), PATIENTLY).toHaveLength(1);
    expect([await counted(), before > 0]).toEqual([before, true]);
  });
});
