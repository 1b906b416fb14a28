// Keeps 1,000 simulated agents connected through load, controller restarts and stalled watchers, and fails if any
// target is taken for silent or lost. See docs/scale.md.
//
//   npx tsx bench/scale-agents.ts [TARGETS]
import { setTimeout as sleep } from "node:timers/promises";
import { buildCommand } from "./scale/build.ts";
import { Connection, callAll } from "./scale/connection.ts";
import { submitAll, withContender } from "./scale/contender.ts";
import { type P4fleet, startP4fleet } from "./scale/p4fleet.ts";
import type { Site } from "./scale/processes.ts";
import { startTable } from "./scale/table.ts";

/** Longer than a controller waits for an agent's first call. */
const QUIET_MS = 20_000;
const [RESTARTS, WATCHERS, CHURN_ROUNDS] = [2, 20, 3];

const targets = Number(process.argv[2] ?? 1000);
const count = 5 * targets;
const command = buildCommand();
const row = startTable(
  "Phase",
  "Seconds",
  "Controller CPU, % of a core",
  "RSS after, MB",
  "Streams opened",
  "Warnings",
);

async function run(site: Site, fleet: P4fleet): Promise<void> {
  const { agents, server } = fleet;
  const sessions = (): number => agents.reduce((sum, agent) => sum + agent.sessions, 0);
  const linesWith = (text: string): number => site.logOf("controller").split(text).length - 1;
  // A target that is taken for silent or lost gets a Warning, which is logged.
  const warnings = (): number => linesWith('"level":40') + linesWith('"level":50');

  async function phase(name: string, work: () => Promise<unknown>): Promise<void> {
    const [first, startMs, opened, warned] = [fleet.controller, performance.now(), sessions(), warnings()];
    const startCpu = first.cpuSeconds;
    await work();
    const [{ controller }, seconds] = [fleet, (performance.now() - startMs) / 1000];
    const cpu = controller.cpuSeconds - (controller === first ? startCpu : 0);
    row(name, seconds, (100 * cpu) / seconds, controller.rssMb, sessions() - opened, warnings() - warned);
  }

  await phase("Submit every NF, until all are Running", async () => {
    await submitAll(site, fleet, count);
    await callAll(server, 1, () => fleet.callOf("Sync", {}));
    await site.until("every NF to run", () => linesWith('"reason":"Started"') > count);
  });
  await phase("Idle", () => sleep(QUIET_MS / 2));
  for (let round = 1; round <= RESTARTS; round++) {
    await phase(`Kill the controller, until every agent is back (${round})`, async () => {
      const before = agents.map((agent) => agent.sessions);
      await fleet.restart();
      await site.until("every agent", () => agents.every((it, at) => it.isReporting && it.sessions !== before[at]));
    });
  }
  await phase("Idle", () => sleep(QUIET_MS));

  const watchers = Array.from({ length: WATCHERS }, () => new Connection(server));
  for (const watcher of watchers) watcher.call({ ...fleet.watchCall, onData: () => watcher.stall() }).catch(() => {});
  for (let round = 1; round <= CHURN_ROUNDS; round++) {
    await phase(`Add and delete as many NFs again, under ${WATCHERS} stalled watchers (${round})`, async () => {
      const names = Array.from({ length: count }, (_, at) => `passing-${round}-${at}`);
      await callAll(server, count, (at) => fleet.submission(names[at] ?? ""));
      const references = names.map((name) => ({ kind: "NetworkFunction", namespace: "default", name }));
      await callAll(server, 1, () => fleet.callOf("Delete", { references }));
    });
  }
  for (const watcher of watchers) watcher.close();
  if (warnings() > 0) process.exitCode = 1;
}

await withContender((site) => startP4fleet(site, { command, store: "LMDB", targets, obeys: true }), run);
