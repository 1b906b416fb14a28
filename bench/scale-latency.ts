// Times the way from the API's answer to the first packet through a new NF on BMv2, and then watches the idle agent.
// The controller, the agent and the switch are each a process. See docs/scale.md.
//
//   npx tsx bench/scale-latency.ts [TRIALS]
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type LocalSwitch, startLocalSwitch } from "../bmv2/lab/local-switch.ts";
import { payloadOf, tcpFrame } from "../cli/demo/traffic.ts";
import { readAccess } from "../client/access-file.ts";
import { connectTo, list } from "../client/rpc.ts";
import { chain, endpoint, nf } from "../test/support/manifests.ts";
import { buildCommand } from "./scale/build.ts";
import { type Child, Site } from "./scale/processes.ts";
import { startTable } from "./scale/table.ts";

const TRIALS = Number(process.argv[2] ?? 15);
const [SEND_MS, SETTLE_MS, IDLE_MS] = [5, 30_000, 20_000];
const FLOW = { src: "10.0.0.1", dst: "10.0.0.2", srcPort: 40_000, dstPort: 80 };
/** Each trial's program differs from the last, so that the switch has to be linked again. */
const PROGRAMS = ["builtin:wire", "builtin:firewall", "builtin:monitor"];

const command = buildCommand();
const site = new Site();
const arrivals = new Map<string, number>();
/** By the port of s1 to which each is linked. */
const neighbours = new Map<number, LocalSwitch>();
const device = await startLocalSwitch("bmv2", {
  onTransmit(port, frame) {
    neighbours.get(port)?.inject(1, frame);
    if (port === 2 && !arrivals.has(payloadOf(frame))) arrivals.set(payloadOf(frame), performance.now());
  },
});
const data = join(site.folder, "controller");
site.start("controller", process.execPath, [command, "controller", "--listen=127.0.0.1:0", `--data=${data}`, "--tls"]);
await site.until("the controller to start", () => site.logOf("controller").includes("is listening"));
const startAgent = (name: string, { address }: LocalSwitch): Child =>
  site.start(name, process.execPath, [
    ...[command, "agent", `--name=${name}`, `--switch=${address}`],
    ...[`--config=${join(data, "agent.json")}`, `--data=${join(site.folder, name)}`],
  ]);
const agent = startAgent("s1", device);
await site.until("the agent to join", () => site.logOf("controller").includes("it is ready"));

const client = connectTo(readAccess(join(data, "admin.json")));
const apply = (manifests: object[]) => client.apply({ resources: manifests.map((each) => JSON.stringify(each)) });
await apply([endpoint("left", "s1:1"), endpoint("right", "s1:2")]);
await client.sync({});

const timesMs: number[] = [];
for (let trial = 0; trial < TRIALS; trial++) {
  const name = `nf-${trial}`;
  const { results } = await apply([
    nf(name, { p4File: PROGRAMS[trial % PROGRAMS.length] }),
    ...chain("left", name, "right"),
  ]);
  const answeredMs = performance.now();
  const sender = setInterval(() => device.inject(1, tcpFrame(FLOW, name)), SEND_MS);
  await site.until(`a packet through ${name}`, () => arrivals.has(name));
  clearInterval(sender);
  timesMs.push((arrivals.get(name) ?? Number.NaN) - answeredMs);
  // The last one stays, for the idle agent to tend.
  if (trial + 1 < TRIALS) await client.delete({ references: results.flatMap(({ reference }) => reference ?? []) });
  await client.sync({});
}

const row = startTable("Measure", "Figure");
timesMs.sort((a, b) => a - b);
row(`API's answer to first packet, median of ${TRIALS}, ms`, timesMs[TRIALS >> 1] ?? Number.NaN);
row("The same, slowest, ms", timesMs.at(-1) ?? Number.NaN);

async function watchIdle(what: string): Promise<void> {
  await sleep(SETTLE_MS);
  const startCpu = agent.cpuSeconds;
  await sleep(IDLE_MS);
  row(`${what}, CPU, % of a core`, (100_000 * (agent.cpuSeconds - startCpu)) / IDLE_MS);
  row(`${what}, RSS, MB`, agent.rssMb);
}

await watchIdle("Idle agent");
for (const port of [3, 4, 5]) {
  const neighbour = await startLocalSwitch("embedded", {
    onTransmit: (out, frame) => void (out === 1 && device.inject(port, frame)),
  });
  neighbours.set(port, neighbour);
  startAgent(`s${port}`, neighbour);
}
await site.until("the links", async () => (await list(client, { kind: "Link" })).length === neighbours.size);
await watchIdle("With three links");
row("The agent's peak RSS, MB", agent.peakRssMb);
await site.close();
await Promise.all([device, ...neighbours.values()].map((each) => each.stop()));
