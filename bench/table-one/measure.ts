import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { NetworkFunction } from "../../resources/network-function.ts";
import type { LabDriver } from "../../test/mininet/lab-driver.ts";
import { type Chain, graphFor, RECEIVER, type Strategy } from "./scenario.ts";

export const SECONDS = 6;
export const OMITTED_SECONDS = 2;
export const PINGS = 100;

export interface Result {
  chain: Chain;
  strategy: Strategy;
  /** The target of each function, by the function's name. */
  placement: Record<string, string>;
  mbps: number;
  latencyMs: number;
}

/** Places one chain in an empty lab, measures it, and removes it. */
export async function measure(lab: LabDriver, chain: Chain, strategy: Strategy, fastMbps: number): Promise<Result> {
  const file = join(lab.home, "chain.yaml");
  writeFileSync(file, JSON.stringify(graphFor(chain, strategy, fastMbps)));
  await lab.run("apply", "-f", file, "--wait");
  const placed = await lab.items<NetworkFunction>("get", "nf");
  const placement = Object.fromEntries(
    placed.map(({ metadata, spec }) => [/vm\d/.exec(metadata.name)?.[0] ?? metadata.name, spec.targetName ?? ""]),
  );
  const result = { chain, strategy, placement, latencyMs: await latencyMs(lab), mbps: await throughputMbps(lab) };
  await lab.run("delete", "-f", file, "--wait");
  return result;
}

/** The median round trip, with no other traffic. */
async function latencyMs(lab: LabDriver): Promise<number> {
  const printed = await lab.run("lab", "exec", "gen", "ping", "-n", "-c", `${PINGS}`, "-i", "0.01", RECEIVER);
  const times = [...printed.matchAll(/time=([\d.]+)/g)].map(([, ms]) => Number(ms)).sort((a, b) => a - b);
  return times[times.length >> 1] ?? Number.NaN;
}

/** What the receiver got of one TCP stream. CUBIC is named because kernels differ in their default. */
async function throughputMbps(lab: LabDriver): Promise<number> {
  const server = lab.start("lab", "exec", "recv", "iperf3", "--server", "--one-off", "--forceflush");
  try {
    while (!server.stdout().includes("listening")) {
      const ended = await Promise.race([server.ended, sleep(20)]);
      if (ended) throw new Error(`iperf3 did not start; install it\n${ended.stderr}`);
    }
    const flags = ["--json", "--congestion", "cubic", "--time", `${SECONDS}`, "--omit", `${OMITTED_SECONDS}`];
    const report = JSON.parse(await lab.run("lab", "exec", "gen", "timeout", "60", "iperf3", "-c", RECEIVER, ...flags));
    if (report.error) throw new Error(`iperf3 failed: ${report.error}`);
    return report.end.sum_received.bits_per_second / 1e6;
  } finally {
    server.child.kill();
    await server.ended;
  }
}
