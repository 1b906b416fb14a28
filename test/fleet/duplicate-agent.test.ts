import { cpSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { startAgent } from "../../agent/agent.ts";
import { startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { conditionOf } from "../../resources/conditions.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, deployment, endpoint } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

async function startWithCopy(kind) {
  const fleet = await startFleet(kind, { switches: { s1: {} } });
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), deployment("d", 1), chain("h1", "d", "h2"));
  const target = () => fleet.get("P4Target", "s1");
  const [{ status }, [replica]] = [await target(), await fleet.list("NetworkFunction")];
  const [dataDir, logLines] = [scratchFolder(), []];
  let srcPort = 1000;
  return Object.assign(fleet, {
    address: status.switch.address,
    copyLog: () => logLines.join(),
    copyDir: dataDir,
    warning: async () => conditionOf(await target(), "SoleAgent"),
    /** The original is stopped for the copying, so that no file is renamed meanwhile. */
    async copyFolder() {
      await fleet.stopAgent("s1");
      cpSync(join(fleet.folder, "agents", "s1"), dataDir, { recursive: true });
    },
    async startCopy(address) {
      const log = pino({}, { write: (line) => logLines.push(line) });
      const options = { name: "s1", controller: fleet.controller.agent, switch: { address, deviceId: 0n } };
      const copy = await startAgent({ ...options, dataDir, log, labels: { copy: "yes" } });
      onTestFinished(() => copy.stop());
      return copy;
    },
    /** An edit takes effect, and the switch was never taken for lost. */
    async expectServed({ byCopy }) {
      await fleet.apply(endpoint(`spare${srcPort}`, `s1:${srcPort - 990}`));
      await fleet.expectDelivery("s1:1", frame({ srcPort: srcPort++ }), "s1:2");
      const now = await target();
      expect([now.metadata.labels.copy !== undefined, now.status.failures]).toEqual([byCopy, undefined]);
      expect((await fleet.list("NetworkFunction")).map(({ metadata }) => metadata.uid)).toEqual([replica.metadata.uid]);
    },
  });
}

async function otherSwitch(kind) {
  const device = await startLocalSwitch(kind, { onTransmit() {} });
  onTestFinished(() => device.stop());
  return device;
}

onEverySwitch("a second agent, from a copy of the first one's folder", (kind) => {
  test.each(["no switch", "the same switch", "another switch"])(
    "is refused and reported if it has %s, also while the first one or the controller restarts",
    async (has) => {
      const fleet = await startWithCopy(kind);
      await fleet.copyFolder();
      await fleet.startAgent("s1");
      await fleet.expectServed({ byCopy: false });
      const other = has === "the same switch" ? undefined : await otherSwitch(kind);
      if (has === "no switch") await other.stop();
      await fleet.startCopy(other?.address ?? fleet.address);

      await expect.poll(fleet.warning).toMatchObject({ status: "False", reason: "DuplicateAgent" });
      expect((await fleet.warning()).message).toContain(fleet.copyDir);
      expect((await fleet.list("Event")).map(({ reason }) => reason)).toContain("DuplicateAgent");
      await expect.poll(fleet.copyLog).toContain("another agent has s1");
      await fleet.expectServed({ byCopy: false });

      await fleet.stopAgent("s1");
      await fleet.startAgent("s1");
      await fleet.expectServed({ byCopy: false });
      await fleet.controller.stop();
      await fleet.startController();
      await fleet.expectServed({ byCopy: false });
    },
  );

  test("takes over if the first one has gone, as when a folder is moved", async () => {
    const fleet = await startWithCopy(kind);
    await fleet.copyFolder();
    await fleet.startCopy(fleet.address);
    await fleet.expectServed({ byCopy: true });
  });
});

test("a copy with no switch does not get a target whose agent is away, and is forgotten once it stops", async () => {
  const fleet = await startWithCopy("embedded");
  await fleet.copyFolder();
  const other = await otherSwitch("embedded");
  await other.stop();
  const copy = await fleet.startCopy(other.address);
  await expect.poll(fleet.warning).toMatchObject({ message: expect.stringContaining("check its --switch") });
  await fleet.startAgent("s1");
  await fleet.expectServed({ byCopy: false });
  await copy.stop();
  await expect.poll(fleet.warning).toBeUndefined();
});
