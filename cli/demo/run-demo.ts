import { FleetError } from "../../base/fleet-error.ts";
import { packagePath } from "../../base/package-path.ts";
import { chooseSwitch, type SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { list } from "../../client/rpc.ts";
import { hasCondition, waitFor, waitUntilInEffect } from "../../client/waiting.ts";
import { loadManifests } from "../../input/manifests.ts";
import { isRunning } from "../../resources/network-function.ts";
import { interrupted } from "../exit.ts";
import { inspect, withRuleCounters } from "../inspect.ts";
import { createLog } from "../log.ts";
import { formatResources, pathsOf } from "../print/columns.ts";
import { formatTable } from "../print/table.ts";
import { LocalFleet } from "./local-fleet.ts";
import { type Burst, Traffic } from "./traffic.ts";

const MANIFEST = "examples/demo/chain.yaml";
const TIMEOUT_MS = 30_000;
const COUNT = 20;
const SWITCHES = { s1: { slots: 1 }, s2: { slots: 1 }, s3: { slots: 1 } };
const LINKS = [
  ["s1:2", "s2:1"],
  ["s2:2", "s3:2"],
  ["s1:3", "s3:3"],
] as const;
/** The one switch with no host on it. */
const VICTIM = "s2";

const outward = { src: "10.0.0.1", dst: "10.0.0.2", srcPort: 40_000 };
const WEB: Burst = { from: "s1:1", to: "s3:1", flow: { ...outward, dstPort: 80 }, count: COUNT };
const TELNET: Burst = { from: "s1:1", to: undefined, flow: { ...outward, dstPort: 23 }, count: COUNT };
const REPLY: Burst = {
  from: "s3:1",
  to: "s1:1",
  flow: { src: "10.0.0.2", dst: "10.0.0.1", srcPort: 80, dstPort: 40_000 },
  count: COUNT,
};

const DESCRIPTIONS: Record<SwitchKind, string> = {
  bmv2: "BMv2 (simple_switch_grpc)",
  embedded: "the embedded switch, which runs the same compiled P4 as BMv2",
};

export async function runDemo(wanted: SwitchKind | undefined): Promise<void> {
  const kind = chooseSwitch(wanted);
  console.log(`Starting a controller, and three agents and switches.\nSwitch: ${DESCRIPTIONS[kind]}.`);
  const traffic = new Traffic();
  const onFrame = traffic.receive.bind(traffic);
  const stopped = interrupted();
  const fleet = await LocalFleet.start({
    kind,
    switches: SWITCHES,
    cables: LINKS,
    log: createLog("demo", "silent"),
    onFrame,
  });
  const abandoned = stopped.then(() => Promise.reject(new FleetError("unavailable", "the demo was interrupted")));
  try {
    await Promise.race([tellStory(fleet, traffic), abandoned]);
    console.log(`\nEvery packet went where it should, on ${kind === "bmv2" ? "BMv2" : "the embedded switch"}.`);
  } finally {
    await fleet.stop();
  }
}

async function tellStory(fleet: LocalFleet, traffic: Traffic): Promise<void> {
  const { client } = fleet;
  const targets = Object.keys(SWITCHES).map((name) => ({ kind: "P4Target", name }));
  await waitFor(client, targets, hasCondition("Ready"), AbortSignal.timeout(TIMEOUT_MS));

  const { manifests } = await loadManifests([packagePath(MANIFEST)]);
  const { results } = await client.apply({ resources: manifests.map((manifest) => JSON.stringify(manifest)) });
  const applied = results.flatMap(({ reference }) => reference ?? []);
  await waitUntilInEffect(client, applied, TIMEOUT_MS);
  await showPlacement(fleet, `Applied ${MANIFEST}: client, firewall, wire, server.`);
  await sendPackets(fleet, traffic);
  await showCounters(fleet);

  await fleet.stopSwitch(VICTIM);
  await traffic.expect(`the chain to leave ${VICTIM}`, async () => {
    const rules = await list(client, { kind: "FlowRule" });
    return rules.every((rule) => rule.status.phase === "Active" && !pathsOf(rule).join().includes(VICTIM));
  });
  // The dead switch is expected to be out of date.
  await waitUntilInEffect(client, applied, TIMEOUT_MS, () => {});
  await showPlacement(fleet, `Killed switch ${VICTIM}. The chain has recovered over the spare cable.`);
  await sendPackets(fleet, traffic);
}

async function showPlacement({ client }: LocalFleet, title: string): Promise<void> {
  const functions = await list(client, { kind: "NetworkFunction" });
  console.log(`\n${title}\n\n${formatResources(functions.filter(isRunning))}`);
}

async function sendPackets(fleet: LocalFleet, traffic: Traffic): Promise<void> {
  const denied = async (): Promise<number> => {
    const entries = (await inspect(fleet.client, { kind: "NetworkFunction" })).flatMap((nf) => nf.entries ?? []);
    return entries.reduce((sum, { action, packets = 0 }) => sum + (action?.name === "deny" ? packets : 0), 0);
  };
  const inject = fleet.send.bind(fleet);
  const deniedBefore = await denied();
  const telnet = traffic.send(TELNET, inject);
  await traffic.expect("the firewall to deny telnet", async () => (await denied()) - deniedBefore === COUNT);
  const web = traffic.send(WEB, inject);
  await traffic.expect("all web packets to arrive", () => web() === COUNT);
  const replies = traffic.send(REPLY, inject);
  await traffic.expect("all replies to arrive", () => replies() === COUNT);

  const rows = [
    ["PACKETS", "SENT", "DELIVERED", "DENIED"],
    ["client to server, TCP 80", COUNT, web(), 0],
    ["server to client, replies", COUNT, replies(), 0],
    ["client to server, TCP 23", COUNT, telnet(), (await denied()) - deniedBefore],
  ];
  console.log(`\n${formatTable(rows.map((row) => row.map(String)))}`);
}

async function showCounters({ client }: LocalFleet): Promise<void> {
  const rules = await withRuleCounters(client, await list(client, { kind: "FlowRule" }));
  console.log(`\nThe switches' counters, by rule:\n\n${formatResources(rules)}`);
}
