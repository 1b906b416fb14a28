import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { frame } from "../support/frames.ts";
import { p4fleet, startFleet } from "../support/live-fleet.ts";
import { chain, endpoint, nf } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

test("a restored store takes its agents back to what it held, though they have seen later epochs", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {} } });
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), nf("w"), chain("h1", "w", "h2"));
  const file = join(scratchFolder(), "fleet.gz");
  expect(await fleet.cli(["backup", file])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^saved \d+ resources/),
  });
  expect(statSync(file).mode & 0o777).toBe(0o600);

  await fleet.controller.stop();
  await fleet.startController();
  await expect.poll(async () => (await fleet.sync()).behind).toEqual([]);
  await fleet.delete("NetworkFunction", "w");
  await fleet.controller.stop();
  expect(await p4fleet(["restore", file, "--overwrite", "--data", join(fleet.folder, "controller")])).toMatchObject({
    status: 0,
    stderr: "",
  });

  await fleet.startController();
  await expect.poll(async () => (await fleet.sync()).behind).toEqual([]);
  await fleet.sync();
  await fleet.expectDelivery("s1:1", frame(), "s1:2");
});
