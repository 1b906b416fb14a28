import { expect, test } from "vitest";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { endpoint, manifest } from "../support/manifests.ts";
import { testProgram } from "../support/stamps.ts";
import { expectPacketIo, forward, SPEC, startSubject, subject, toCpu } from "./rig.ts";

onEverySwitch("cpuPort", (kind) => {
  test("of a graph's function holds for its replica, which deploy/NAME reaches", async () => {
    const fleet = await startFleet(kind, { switches: { s1: {} } });
    fleet.programs.push(testProgram("stateful").packed);
    const graph = manifest("ServiceGraph", "g", { functions: { f: SPEC }, chain: ["h2", "f", "h1"] });
    await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), graph);
    const [{ metadata }] = await fleet.list("NetworkFunctionDeployment");
    const { primary } = await forward({ access: fleet.controller.admin, nf: `deploy/${metadata.name}` });
    await expectPacketIo(fleet, (await primary()).stream);
  });

  test("can be corrected on a running NF, under an open stream", async () => {
    const fleet = await startSubject(kind, subject({ cpuPort: undefined }));
    const { stream } = await (await fleet.forward()).primary();
    const lost = async () => (await fleet.inspect("NetworkFunction", "subject")).losses.toController ?? 0;
    await fleet.expectDrop("s1:2", toCpu(0), lost);
    await fleet.apply(subject());
    await expectPacketIo(fleet, stream);
    expect(await fleet.resets()).toEqual([]);
  });
});
