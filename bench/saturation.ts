// Checks that full links on busy CPUs are not taken for faults: no Link may go Down, and no standby be promoted.
// It runs on BMv2 in Mininet, and needs root, iperf3 and `npm run build`.
//
//   npx tsx bench/saturation.ts [SECONDS]
import { execFile, spawn } from "node:child_process";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";
import { connectLink } from "../bmv2/lab/link.ts";
import { joinsSwitches } from "../bmv2/lab/topology.ts";
import { list } from "../client/rpc.ts";
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";
import { startSite } from "./standby/site.ts";

const SECONDS = Number(process.argv[2] ?? 300);
const SHAPED_MBPS = 2;
const TCP = ["--parallel", "4", "--bidir"];
const udp = (mbps: number): string[] => ["--udp", "--bitrate", `${mbps}M`, "--bidir"];
/** Unshaped, it is the switches that are full. */
const LOADS = [
  { name: "TCP both ways", flags: TCP },
  { name: "UDP both ways, 300 Mbps", flags: udp(300) },
  { name: `TCP both ways, on ${SHAPED_MBPS} Mbps`, flags: TCP, bandwidthMbps: SHAPED_MBPS },
  { name: `UDP both ways, 10 Mbps on ${SHAPED_MBPS}`, flags: udp(10), bandwidthMbps: SHAPED_MBPS },
];
const REASONS = ["Down", "Promoted", "Detoured"];

if (!(SECONDS >= LOADS.length)) throw new Error("give the number of seconds, such as 300");
const site = await startSite();
const { record, client } = site;
const [near, far] = (await site.driver.status()).hosts;
const life = new AbortController();
const inBackground = (command: string, ...args: string[]): void =>
  void spawn(command, args, { stdio: "ignore", signal: life.signal }).on("error", () => {});
function dispose(): Promise<void> {
  life.abort();
  return site.dispose();
}
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => dispose().finally(() => process.exit(1)));

async function countEvents(): Promise<number[]> {
  const events = await list(client, { kind: "Event" });
  return REASONS.map((reason) => events.reduce((sum, each) => sum + (each.reason === reason ? each.count : 0), 0));
}

try {
  await site.setStandbys(1);
  await site.settle();
  const spin = `for (const end = Date.now() + ${2000 * SECONDS}; Date.now() < end; );`;
  for (let core = 0; core < availableParallelism(); core++) inBackground(process.execPath, "-e", spin);

  const rows = [];
  for (const [at, { name, flags, bandwidthMbps }] of LOADS.entries()) {
    const port = ["--port", `${5201 + at}`];
    inBackground("ip", "netns", "exec", far.namespace, "iperf3", "--server", ...port);
    for (const link of record.topology.cables.filter(joinsSwitches))
      await connectLink(record, { ...link, bandwidthMbps });
    const before = await countEvents();
    const iperf = [
      "iperf3",
      "--client",
      far.ip.replace(/\/.*/, ""),
      ...port,
      "--time",
      `${Math.ceil(SECONDS / LOADS.length)}`,
      "--json",
      ...flags,
    ];
    const { stdout } = await promisify(execFile)("ip", ["netns", "exec", near.namespace, ...iperf], {
      maxBuffer: 2 ** 26,
    });
    const { end, error } = JSON.parse(stdout);
    if (error) throw new Error(`iperf3: ${error}`);
    const [downs, promotions, detours] = (await countEvents()).map((count, which) => count - before[which]);
    if (downs + promotions > 0) process.exitCode = 1;
    rows.push([name, `${(end.sum_received.bits_per_second / 1e6).toFixed(1)} Mbps`, downs, promotions, detours]);
  }
  console.log(`${describeMachine()}\n`);
  console.log(markdownTable([["Load", "Received one way", "Links Down", "Promotions", "Detours taken"], ...rows]));
} finally {
  await dispose();
}
