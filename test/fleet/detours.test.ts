import { expect, test } from "vitest";
import { inspect } from "../../cli/inspect.ts";
import { formatTrace } from "../../cli/trace/print.ts";
import { trace } from "../../cli/trace/trace.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { endpoint, manifest } from "../support/manifests.ts";

const GRAPH = manifest("ServiceGraph", "g", {
  functions: { fw: { p4File: "builtin:firewall", targetName: "s3" } },
  chain: ["h1", "fw", "h2"],
});

onEverySwitch("a protected graph", (kind) => {
  test("shows its detours, and outlives a cut while the controller is dead", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s3:1"), GRAPH);
    await fleet.until("ServiceGraph", "g", "Protected");
    expect((await fleet.cli(["describe", "graph", "g"])).stdout).toMatch(/s1\.13-s3\.13 +(Ready|InUse) +s1>s2>s3/);

    // The controller moves a path off a cut link too soon for a trace to meet it there, so its survey is edited.
    const traced = async (phase, detourPhase) => {
      const survey = async (request) => {
        const response = await fleet.client.survey(request);
        const legend = JSON.parse(response.json);
        for (const { status } of legend.links.filter((link) => link.status.detour))
          Object.assign(status, { phase, detour: { ...status.detour, phase: detourPhase } });
        return { ...response, json: JSON.stringify(legend) };
      };
      return formatTrace(
        "",
        await trace({ ...fleet.client, survey }, { namespace: "default", from: "h1", frame: frame() }),
      );
    };
    expect(await traced("Up", "Ready")).toMatch(/Link +s1\.13-s3\.13, s1:13 -> s3:13, protected by s1>s2>s3\n/);
    expect(await traced("Down", "InUse")).toMatch(
      /Detour +s1>s2>s3, round Link s1\.13-s3\.13.*\nNF +g-fw.*delivered to h2/s,
    );

    await fleet.controller.stop();
    fleet.cut.add("s1:13");
    for (const [from, to] of [
      ["s1:1", "s3:1"],
      ["s3:1", "s1:1"],
    ]) {
      const sent = frame({ bytes: 1514 });
      await expect.poll(() => fleet.send(from, Buffer.from(sent)) ?? fleet.portsOf(sent)).toContain(to);
    }
    await fleet.startController();
    const routeOf = async () => (await fleet.get("ServiceGraph", "g")).status.paths[0].targets;
    await expect.poll(routeOf).toEqual(["s1", "s2", "s3"]);

    // Probes have 60 bytes, or 82 on a detour, so what is beyond that tells how many full-size frames have crossed.
    const crossed = async () => {
      const links = await inspect(fleet.client, { kind: "Link" });
      const directions = links.flatMap((each) => each.directions);
      return Object.fromEntries(directions.map(({ from, packets, bytes, rate }) => [from, { packets, bytes, rate }]));
    };
    await Promise.all(["s1", "s2", "s3"].map((name) => fleet.until("P4Target", name)));
    await expect.poll(async () => Object.values(await crossed()).every(({ rate }) => rate)).toBe(true);
    const before = await crossed();
    for (let sent = 0; sent < 10; sent++) await fleet.expectDelivery("s1:1", frame({ bytes: 1514 }), "s3:1");
    const after = await crossed();
    for (const from of ["s1:11", "s2:12"]) {
      const [packets, bytes] = ["packets", "bytes"].map((unit) => after[from][unit] - before[from][unit]);
      // A probe may come between the readings of a cell's packets and of its bytes.
      expect(bytes).toBeGreaterThanOrEqual(10 * 1536 + 60 * (packets - 12));
      expect(bytes).toBeLessThanOrEqual(10 * 1536 + 82 * (packets - 8));
    }
    expect(after["s1:13"].bytes).toBe(before["s1:13"].bytes);
    expect((await fleet.cli(["describe", "link", "s1.11-s2.11"])).stdout).toMatch(
      /Load:\n.*\n +s1:11 +s2:11 +.* \d+ +\d+ +0\n/,
    );
  });
});
