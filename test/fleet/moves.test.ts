import { expect, test } from "vitest";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { endpoint, manifest, nf } from "../support/manifests.ts";
import { expectExactStamps, testProgram } from "../support/stamps.ts";

const STAMP = testProgram("stamp");
const LONG = { timeout: 180_000 };

onEverySwitch("a graph counts every packet once and in order", (kind) => {
  test("while its function makes room for another NF, is rebalanced, and is drained", LONG, async () => {
    const fleet = await startFleet(kind, {
      switches: { s1: { slots: 2 }, s2: { slots: 2 } },
      cables: [["s1:11", "s2:11"]],
    });
    fleet.programs.push(STAMP.packed);
    // The two functions must share a switch, so they move together each time.
    const links = [
      { from: "h1", to: "count:in" },
      { from: "count:out", to: "pass:in", bandwidth: "1000Gbps" },
      { from: "pass:out", to: "h2" },
    ];
    const functions = { count: { p4File: STAMP.p4File }, pass: { p4File: "builtin:wire" } };
    await fleet.apply(
      endpoint("h1", "s1:1"),
      endpoint("h2", "s1:2"),
      manifest("ServiceGraph", "web", { functions, links }),
    );
    const places = async () =>
      (await fleet.list("NetworkFunction")).flatMap(({ metadata, status }) =>
        metadata.name.startsWith("web") ? status.placement?.target : [],
      );
    expect(await places()).toEqual(["s1", "s1"]);

    await expectExactStamps(fleet, "s1:1", "s1:2", async () => {
      const guest = nf("guest", { targetName: "s1" });
      const preview = await fleet.cli(["apply", "--dry-run", "-f", "-"], { input: JSON.stringify(guest) });
      expect(preview.stdout).toMatch(
        /Moves that make room for guest:\n.*\n +1 +web-\S+ +s1 +s2\n +1 +web-\S+ +s1 +s2\n/,
      );
      await fleet.apply(guest);
      await expect.poll(places, { timeout: 30_000 }).toEqual(["s2", "s2"]);

      await fleet.delete("NetworkFunction", "guest");
      await fleet.until("ServiceGraph", "web", "CheaperPlacement");
      expect((await fleet.cli(["rebalance", "--dry-run"])).stdout).toMatch(/web: cost \S+ -> 0, saving \S+ \(100%\)/);
      expect(await places()).toEqual(["s2", "s2"]);
      expect(await fleet.cli(["rebalance", "web"])).toMatchObject({ status: 0, stderr: "" });
      expect(await places()).toEqual(["s1", "s1"]);

      expect(await fleet.cli(["drain", "s1"])).toMatchObject({ status: 0 });
      expect(await places()).toEqual(["s2", "s2"]);
    });
    expect(await fleet.resets()).toEqual([]);
  });
});
