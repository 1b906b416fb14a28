import { expect, test } from "vitest";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, endpoint, link, nf, rule } from "../support/manifests.ts";

onEverySwitch("a Dedicated target", (kind) => {
  test("runs one NF whole, and its Shared neighbours steer plain frames through it", async () => {
    const cables = [
      ["s1:5", "d1:1"],
      ["d1:2", "s2:5"],
    ];
    const fleet = await startFleet(kind, { switches: { s1: {}, s2: {}, d1: { mode: "dedicated" } }, cables });
    await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s2:1"), link("a", ...cables[0]), link("b", ...cables[1]));
    await fleet.apply(nf("w", { targetSelector: { mode: "Dedicated" } }), chain("h1", "w", "h2"));
    await fleet.expectDelivery("s1:1", frame(), "s2:1");

    // By now it has counted any probes that its neighbours sent before the Links were declared.
    const bytesIn = async () =>
      (await fleet.inspect("NetworkFunction", "w")).counters.find(({ index }) => index === 1).bytes;
    const before = await bytesIn();
    await fleet.expectDelivery("s1:1", frame({ bytes: 100 }), "s2:1");
    expect(await bytesIn()).toBe(before + 100);
  });

  test("serves Endpoints on its own ports, and says why it cannot match headers there", async () => {
    const fleet = await startFleet(kind, { switches: { d1: { mode: "dedicated" } } });
    await fleet.apply(
      [endpoint("h1", "d1:1"), endpoint("h2", "d1:2")],
      nf("w", { targetName: "d1" }),
      chain("h1", "w", "h2"),
    );
    await fleet.expectDelivery("d1:1", frame(), "d1:2");

    await fleet.submit(rule("web", "h1", "w:in", { tpDst: 80 }));
    expect((await fleet.get("FlowRule", "web")).status.conditions).toMatchObject([
      { status: "False", message: expect.stringContaining("remove the match") },
    ]);
  });
});
