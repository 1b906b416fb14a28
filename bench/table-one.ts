// Repeats Table I of Lucrezia et al. (NetSoft 2015) in Mininet on BMv2, and rewrites docs/table-one.svg.
// It needs root, and exits 1 unless network-aware placement gains 5 times on chains b to f.
// usage: npx tsx bench/table-one.ts [FAST_CABLE_MBPS]
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { cpus, loadavg } from "node:os";
import { join } from "node:path";
import { messageOf } from "../base/fleet-error.ts";
import { packagePath } from "../base/package-path.ts";
import { createLabDriver } from "../test/mininet/lab-driver.ts";
import { measure, type Result } from "./table-one/measure.ts";
import { gainOver, HEADING, plot, rowOf } from "./table-one/report.ts";
import { CHAINS, STRATEGIES, testbed } from "./table-one/scenario.ts";

const MIN_GAIN = 5;

const fastMbps = Number(process.argv[2] ?? 10);
if (!(fastMbps > 0)) {
  console.error("usage: npx tsx bench/table-one.ts [FAST_CABLE_MBPS]");
  process.exit(2);
}

const load = (): string => `load average ${loadavg()[0]?.toFixed(1)}`;
console.log(
  `BMv2, cables of ${fastMbps} and ${fastMbps / 10} Mbps, ${cpus().length} x ${cpus()[0]?.model}, ${load()}\n`,
);
execFileSync("npx", ["tsc", "--noCheck"], { cwd: packagePath(), stdio: "inherit" });
const lab = createLabDriver();
// The lab runs in the background, so an interrupted run must reach `dispose` too.
const interrupted = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => interrupted.abort(new Error("interrupted")));

async function measureAll(): Promise<Result[]> {
  const topology = join(lab.home, "testbed.json");
  writeFileSync(topology, JSON.stringify(testbed(fastMbps)));
  await lab.run("lab", "up", "--switch", "bmv2", "--topology", topology);
  console.log(HEADING);
  const results: Result[] = [];
  for (const chain of CHAINS) {
    for (const strategy of STRATEGIES) {
      interrupted.signal.throwIfAborted();
      results.push(await measure(lab, chain, strategy, fastMbps));
    }
    for (const result of results.slice(-STRATEGIES.length)) console.log(rowOf(result, results));
  }
  return results;
}

try {
  const results = await measureAll();
  writeFileSync(packagePath("docs", "table-one.svg"), plot(results, fastMbps));
  const baselines = results.filter(({ chain, strategy }) => chain !== "a" && strategy !== "network-aware");
  const gains = baselines.map((result) => gainOver(result, results));
  const [least, most] = [Math.min(...gains), Math.max(...gains)];
  console.log(
    `\nOn chains b to f, network-aware placement gains ${least.toFixed(1)} to ${most.toFixed(1)} times; ${load()}.`,
  );
  if (!(least >= MIN_GAIN)) throw new Error(`that is under ${MIN_GAIN}; if the switch is the limit, give fewer Mbps`);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
} finally {
  await lab.dispose();
}
