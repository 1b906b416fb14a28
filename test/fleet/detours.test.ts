import { expect, test } from "vitest";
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
  });
});
