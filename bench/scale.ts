// Binds 5,000 NFs to 1,000 targets, beside kube-scheduler binding as many pods to as many nodes.
// It then keeps p4fleet binding and deleting for 30 s. See docs/scale.md.
//
//   npx tsx bench/scale.ts [--kubernetes FOLDER] [--only kubernetes|LMDB|etcd] [--targets N] [--runs N] [--profile FOLDER]
//
// etcd comes from PATH, and so do kube-apiserver and kube-scheduler unless --kubernetes names their folder.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildCommand } from "./scale/build.ts";
import { type Contender, type Result, submitAll, withContender } from "./scale/contender.ts";
import { startKubernetes } from "./scale/kubernetes.ts";
import { type P4fleet, startP4fleet } from "./scale/p4fleet.ts";
import type { Site } from "./scale/processes.ts";
import { sustain } from "./scale/sustain.ts";
import { startTable } from "./scale/table.ts";

const { values: flags } = parseArgs({
  options: {
    kubernetes: { type: "string", default: "" },
    only: { type: "string" },
    targets: { type: "string", default: "1000" },
    runs: { type: "string", default: "3" },
    profile: { type: "string" },
  },
});
const [targets, runs] = [Number(flags.targets), Number(flags.runs)];
const count = 5 * targets;
const isWanted = (side: string): boolean => (flags.only ?? side) === side;

const version = spawnSync(join(flags.kubernetes, "kube-scheduler"), ["--version"], { encoding: "utf8" }).stdout;
if (isWanted("kubernetes") && !version) {
  console.error("kube-scheduler is not on PATH; name its folder with --kubernetes, or leave it out with --only");
  process.exit(2);
}
const command = buildCommand();

const sides = new Map<string, (site: Site) => Promise<Contender>>();
if (isWanted("kubernetes")) {
  const name = `${version.trim()}: scheduler, API server and etcd`;
  sides.set(name, (site) => startKubernetes(site, flags.kubernetes, targets));
}
const ours = new Map<string, (site: Site) => Promise<P4fleet>>();
for (const store of ["LMDB", "etcd"] as const) {
  const options = { command, store, targets, obeys: false, profile: flags.profile };
  if (isWanted(store)) ours.set(`p4fleet on ${store}`, (site) => startP4fleet(site, options));
}
for (const [name, start] of ours) sides.set(name, start);

// The sides take turns, so that a machine whose speed drifts favours none of them.
const results = new Map([...sides.keys()].map((name): [string, Result[]] => [name, []]));
for (let run = 0; run < runs; run++) {
  for (const [name, start] of sides) {
    results.get(name)?.push(await withContender(start, (site, it) => submitAll(site, it, count)));
  }
}

const row = startTable(
  "Control plane",
  "Bindings",
  "Seconds",
  "Fastest",
  "Slowest",
  "Bindings/s",
  "Rate ratio",
  "CPU ms each",
  "Peak RSS, MB",
  "RSS ratio",
);
const rateOf = ({ bindings, seconds }: Result): number => bindings / seconds;
let base: Result | undefined;

/** Prints the median of some runs. The ratios are to the first row, if that is Kubernetes. */
function report(name: string, all: Result[]): void {
  const times = all.sort((a, b) => a.seconds - b.seconds).map(({ seconds }) => seconds);
  const median = all[all.length >> 1] as Result;
  if (isWanted("kubernetes")) base ??= median;
  const { bindings, seconds, cpuSeconds, peakRssMb } = median;
  const [faster, smaller] = base ? [rateOf(median) / rateOf(base), peakRssMb / base.peakRssMb] : ["", ""];
  const range = all.length > 1 ? [Math.min(...times), Math.max(...times)] : ["", ""];
  row(name, bindings, seconds, ...range, rateOf(median), faster, (1000 * cpuSeconds) / bindings, peakRssMb, smaller);
}

for (const [name, all] of results) report(name, all);
for (const [name, start] of ours) {
  report(`${name}, sustained`, [await withContender(start, (site, it) => sustain(site, it, count))]);
}
