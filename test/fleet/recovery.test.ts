import { expect, test } from "vitest";
import { pathsOf } from "../../cli/print/columns.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, deployment, endpoint, manifest, nf, rule } from "../support/manifests.ts";
import { expectNoLoss } from "../support/stream.ts";

const HOSTS = [endpoint("h1", "s1:1"), endpoint("h2", "s3:1")];
const readiness = async (fleet, name) => (await fleet.get("P4Target", name)).status.conditions[0];
const placements = async (fleet) =>
  (await fleet.list("NetworkFunction")).map(({ status }) => status.placement?.target).sort();

onEverySwitch("a chain", (kind) => {
  test("loses no packet, and no pipeline is pushed, when the controller and all agents restart", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(HOSTS, nf("a", { targetName: "s1" }), nf("b", { targetName: "s2" }), chain("h1", "a", "b", "h2"));
    const pushes = () => fleet.logLines.filter((line) => line.includes("pushed a pipeline")).length;
    const before = pushes();
    expect(before).toBeGreaterThan(0);

    await expectNoLoss(fleet, "s1:1", "s3:1", async () => {
      await fleet.controller.stop();
      for (const name of ["s1", "s2", "s3"]) await fleet.stopAgent(name);
      await fleet.startController();
      for (const name of ["s1", "s2", "s3"]) await fleet.startAgent(name);
      await expect.poll(async () => (await fleet.sync()).behind).toEqual([]);
    });
    expect(pushes()).toBe(before);
  });

  test("is refilled when its switch restarts", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(HOSTS, deployment("w", 1, { targetName: "s2" }), chain("h1", "w", "h2"));
    await fleet.stopSwitch("s2");
    await expect
      .poll(() => readiness(fleet, "s2"))
      .toMatchObject({ status: "False", message: expect.stringContaining("127.0.0.1") });
    await fleet.expectDrop("s1:1", frame(), async () => {
      await fleet.sync();
      return fleet.droppedBy("from-h1")();
    });

    await fleet.startSwitch("s2");
    await fleet.until("NetworkFunctionDeployment", "w");
    await Promise.all(["from-h1", "from-w"].map((name) => fleet.until("FlowRule", name)));
    await fleet.expectDelivery("s1:1", frame(), "s3:1");
  });

  test("is routed around a cut link", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(HOSTS, chain("h1", "h2"));
    fleet.cut.add("s1:13");
    await expect.poll(async () => pathsOf(await fleet.get("FlowRule", "from-h1"))).toEqual(["s1>s2>s3"]);
    await fleet.sync();
    await fleet.expectDelivery("s1:1", frame(), "s3:1");
  });

  test("stays put when only an agent is lost, and moves once its neighbours lose the switch too", async () => {
    const fleet = await startFleet(kind);
    const cordon = (unschedulable) => ["s1", "s3"].map((name) => manifest("P4Target", name, { unschedulable }));
    await fleet.apply(cordon(true), HOSTS, deployment("w", 1), chain("h1", "w", "h2"));
    await fleet.apply(cordon(false));

    await fleet.stopAgent("s2");
    await expect.poll(() => readiness(fleet, "s2")).toMatchObject({ status: "Unknown" });
    await fleet.expectDelivery("s1:1", frame(), "s3:1");
    expect(await placements(fleet)).toEqual(["s2"]);

    await fleet.stopSwitch("s2");
    await expect.poll(() => placements(fleet)).toEqual(["s1"]);
    await Promise.all(["from-h1", "from-w"].map((name) => fleet.until("FlowRule", name)));
    await fleet.expectDelivery("s1:1", frame(), "s3:1");

    await fleet.startSwitch("s2");
    await fleet.startAgent("s2");
    await fleet.until("P4Target", "s2");
    expect(await placements(fleet)).toEqual(["s1"]);
  });
});

onEverySwitch("a Deployment", (kind) => {
  test("spreads flows over its replicas, and sends both directions of each through one", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(
      HOSTS,
      deployment("w", 3),
      chain("h1", "w", "h2"),
      rule("back", "h2", "w:out"),
      rule("home", "w:in", "h1"),
    );
    for (let port = 2000; port < 2030; port++) {
      await fleet.expectDelivery("s1:1", frame({ srcPort: port }), "s3:1");
      await fleet.expectDelivery(
        "s3:1",
        frame({ src: "10.0.0.2", dst: "10.0.0.1", srcPort: 80, dstPort: port }),
        "s1:1",
      );
    }
    const replicas = await fleet.list("NetworkFunction");
    expect(replicas).toHaveLength(3);
    for (const { metadata } of replicas) {
      const [outward, back] = (await fleet.inspect("NetworkFunction", metadata.name)).counters;
      expect(outward.packets).toBeGreaterThan(0);
      expect(back.packets).toBe(outward.packets);
    }
  });

  test("loses no packet to a rolling update or to scaling", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(HOSTS, deployment("w", 2), chain("h1", "w", "h2"));
    const programs = async () => (await fleet.list("NetworkFunction")).map(({ spec }) => spec.p4File);
    await expectNoLoss(fleet, "s1:1", "s3:1", async () => {
      await fleet.apply(deployment("w", 2, { p4File: "builtin:firewall" }));
      await expect.poll(programs).toEqual(["builtin:firewall", "builtin:firewall"]);
      await fleet.apply(deployment("w", 1, { p4File: "builtin:firewall" }));
      await expect.poll(programs).toEqual(["builtin:firewall"]);
    });
  });
});
