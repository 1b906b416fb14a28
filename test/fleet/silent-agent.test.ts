import { expect, test } from "vitest";
import { conditionOf } from "../../resources/conditions.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, deployment, endpoint, manifest, rule } from "../support/manifests.ts";

const FLOWS = 24;
const cordon = (...names) =>
  ["s1", "s2", "s3"].map((name) => manifest("P4Target", name, { unschedulable: names.includes(name) }));

onEverySwitch("a chain with a replica whose agent is silent", (kind) => {
  test("carries every flow again when another switch dies, and rolls out meanwhile", async () => {
    const fleet = await startFleet(kind);
    const back = [rule("back-h2", "h2", "b:out"), rule("back-b", "b:in", "a:out"), rule("back-a", "a:in", "h1")];
    await fleet.apply(cordon("s3"), endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), deployment("a", 2));
    await fleet.apply(cordon("s1", "s2"), deployment("b", 1), chain("h1", "a", "b", "h2"), back);
    await fleet.apply(cordon());
    const places = (await fleet.list("NetworkFunction")).map(({ status }) => status.placement.target);
    expect(places.sort()).toEqual(["s1", "s2", "s3"]);

    const expectEveryFlow = async (firstPort) => {
      await fleet.until("NetworkFunctionDeployment", "b");
      for (const { metadata } of await fleet.list("FlowRule")) await fleet.until("FlowRule", metadata.name);
      for (let srcPort = firstPort; srcPort < firstPort + FLOWS; srcPort += 2) {
        await fleet.expectDelivery("s1:1", frame({ srcPort }), "s1:2");
        await fleet.expectDelivery("s1:2", frame({ srcPort: srcPort + 1 }), "s1:1");
      }
    };
    await fleet.stopAgent("s2");
    await fleet.stopSwitch("s3");
    const targetsOfB = async () =>
      (await fleet.list("NetworkFunction")).flatMap(({ metadata, status }) =>
        metadata.labels.app === "b" ? status.placement?.target : [],
      );
    await expect.poll(targetsOfB).toEqual(["s1"]);
    await expectEveryFlow(1000);

    await fleet.apply(deployment("b", 1, { p4File: "builtin:firewall" }));
    await expectEveryFlow(2000);
  });
});

test("a drain that waits for a silent agent names it", async () => {
  const fleet = await startFleet("embedded");
  await fleet.apply(cordon("s1", "s2"), endpoint("h1", "s1:1"), endpoint("h2", "s2:1"));
  await fleet.apply(deployment("w", 1), chain("h1", "w", "h2"));
  await fleet.stopAgent("s1");
  await fleet.submit(cordon("s1"));
  const references = [{ kind: "P4Target", name: "s3" }];
  await fleet.client.edit({ references, edit: JSON.stringify({ verb: "drain", force: false }) });
  const problem = async () => conditionOf(await fleet.get("NetworkFunctionDeployment", "w"), "Ready").message;
  await expect.poll(problem).toMatch(/old replicas to go, and for the agent of s1/);
  const { status, stderr } = await fleet.cli(["drain", "s3", "--timeout", "0s"]);
  expect([status, stderr]).toEqual([3, expect.stringContaining("the agent of s1")]);
});
