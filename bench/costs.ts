// Shows what ten times the rules, replicas, leases or entries cost the controller, and how long another tenant's calls wait
// meanwhile. It exits with 1 if either is over its bound. See docs/scale.md.
//
//   npx tsx bench/costs.ts [--command PATH] [--profile FOLDER] [WORKLOAD...]
//
// --command measures another build's dist/cli/main.js, such as an earlier release's.
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { prefixEntry, withLargeTable } from "../test/support/large-table.ts";
import { config, manifest, nf } from "../test/support/manifests.ts";
import {
  leasesAtOnce,
  leasesInTurn,
  replicas,
  replicasInChain,
  rulesOnOnePort,
  star,
} from "../test/support/workloads.ts";
import { buildCommand } from "./scale/build.ts";
import { Connection } from "./scale/connection.ts";
import { withContender } from "./scale/contender.ts";
import { type P4fleet, startP4fleet } from "./scale/p4fleet.ts";
import { startTable } from "./scale/table.ts";

const MAX_RATIO = 15;
const MAX_WAIT_MS = 250;
/** The quiet tenant stays within its rate limit. */
const PAUSE_MS = 20;
const SMALL_RUNS = 3;

interface Workload {
  readonly manifests: (count: number) => object[];
  readonly program?: Uint8Array;
  readonly count: number;
  readonly targets: number;
  /** Whether each manifest has an Apply of its own. */
  readonly isPiecemeal?: true;
}

const router = withLargeTable(200_000);

const routes = (count: number): object[] => [
  nf("router", { p4File: router.p4File, configRef: "routes" }),
  config("routes", { tables: { prefixes: { entries: Array.from({ length: count }, (_, at) => prefixEntry(at)) } } }),
];

const WORKLOADS: Record<string, Workload> = {
  rules: { manifests: rulesOnOnePort, count: 50, targets: 2 },
  "rules-singly": { manifests: rulesOnOnePort, count: 50, targets: 2, isPiecemeal: true },
  replicas: { manifests: replicas, count: 100, targets: 64 },
  "replicas-in-chain": { manifests: replicasInChain, count: 25, targets: 17 },
  "leases-in-turn": { manifests: leasesInTurn, count: 100, targets: 4 },
  "leases-at-once": { manifests: leasesAtOnce, count: 100, targets: 64 },
  "leases-singly": { manifests: leasesInTurn, count: 100, targets: 4, isPiecemeal: true },
  entries: { manifests: routes, program: router.packed, count: 10_000, targets: 2 },
};

const textsOf = (manifests: readonly object[]): string[] => manifests.map((each) => JSON.stringify(each));

async function call<T>(fleet: P4fleet, method: string, message: object, over: Connection): Promise<T> {
  return JSON.parse(String(await over.call(fleet.callOf(method, message))));
}

/** Applies a workload, waits until the switches have all of it, and deletes it. Returns the controller's CPU ms. */
async function run(fleet: P4fleet, { manifests, program, isPiecemeal }: Workload, count: number): Promise<number> {
  const connection = new Connection(fleet.server);
  const references: object[] = [];
  const programs = program ? [Buffer.from(program).toString("base64")] : [];
  const startCpu = fleet.controller.cpuSeconds;
  const all = textsOf(manifests(count));
  for (const resources of isPiecemeal ? all.map((text) => [text]) : [all]) {
    const { results } = await call<{ results: { reference: object }[] }>(
      fleet,
      "Apply",
      { resources, programs },
      connection,
    );
    references.push(...results.map(({ reference }) => reference));
  }
  for (const reference of new Set([references[0], ...references.slice(-2)])) {
    do await call(fleet, "Sync", {}, connection);
    while (!(await isReady(fleet, reference, connection)));
  }
  await call(fleet, "Delete", { references }, connection);
  await call(fleet, "Sync", {}, connection);
  connection.close();
  return 1000 * (fleet.controller.cpuSeconds - startCpu);
}

async function isReady(fleet: P4fleet, reference: object | undefined, connection: Connection): Promise<boolean> {
  const { resources } = await call<{ resources: string[] }>(fleet, "List", { reference }, connection);
  const isSo = resources.every((text) => text.includes('"type":"Ready","status":"True"'));
  if (!isSo) await sleep(100);
  return isSo;
}

/** The longest that a tenant's small Apply takes during `work`: by the clock, and in the CPU time of the event loop. */
async function longestWait(fleet: P4fleet, work: () => Promise<unknown>): Promise<{ wallMs: number; cpuMs: number }> {
  const connection = new Connection(fleet.server);
  const holder = { name: "quiet", role: "tenant", namespace: "quiet" };
  const issuing = { ...fleet.callOf("", { holder }), path: "/p4fleet.v1.TokenService/Issue" };
  const { token } = JSON.parse(String(await connection.call(issuing)));
  const longest = { wallMs: 0, cpuMs: 0 };
  let isOver = false;
  const working = work().finally(() => {
    isOver = true;
  });
  for (let round = 0; !isOver; round++, await sleep(PAUSE_MS)) {
    const resources = textsOf([manifest("NetworkFunctionConfig", "c", {}, { labels: { round: String(round) } })]);
    const [startMs, startCpuMs] = [performance.now(), fleet.controller.mainThreadMs];
    await connection.call({ ...fleet.callOf("Apply", { resources }), token });
    longest.wallMs = Math.max(longest.wallMs, performance.now() - startMs);
    longest.cpuMs = Math.max(longest.cpuMs, fleet.controller.mainThreadMs - startCpuMs);
  }
  await working;
  connection.close();
  return longest;
}

const { values: flags, positionals } = parseArgs({
  options: { command: { type: "string" }, profile: { type: "string" } },
  allowPositionals: true,
});
const command = flags.command ?? buildCommand();
const row = startTable("Workload", "Count", "CPU ms", "At ten times", "Ratio", "Longest wait, CPU ms", "By the clock");

for (const name of positionals.length > 0 ? positionals : Object.keys(WORKLOADS)) {
  const workload = WORKLOADS[name];
  if (!workload) throw new Error(`there is no workload called ${name}; choose from ${Object.keys(WORKLOADS)}`);
  const { count, targets } = workload;
  await withContender(
    (site) => startP4fleet(site, { command, store: "LMDB", targets, obeys: true, profile: flags.profile }),
    async (_site, fleet) => {
      const connection = new Connection(fleet.server);
      await call(fleet, "Apply", { resources: textsOf(star(targets)) }, connection);
      connection.close();
      // This run also warms the code up, which would otherwise be charged to the small size and flatter the ratio.
      const { wallMs, cpuMs } = await longestWait(fleet, () => run(fleet, workload, 10 * count));
      let smallMs = 0;
      for (let at = 0; at < SMALL_RUNS; at++) smallMs += (await run(fleet, workload, count)) / SMALL_RUNS;
      const largeMs = await run(fleet, workload, 10 * count);
      row(name, count, smallMs, largeMs, largeMs / smallMs, cpuMs, wallMs);
      if (largeMs / smallMs >= MAX_RATIO || cpuMs >= MAX_WAIT_MS) process.exitCode = 1;
    },
  );
}
