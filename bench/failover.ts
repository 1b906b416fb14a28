// Kills the control plane under traffic and writes, and measures what that costs. docs/faults.md describes it.
import { loadavg } from "node:os";
import { Command, Option } from "commander";
import { availableSwitchKinds } from "../bmv2/lab/local-switch.ts";
import type { StoreKind } from "../test/faults/cluster.ts";
import type { Trial } from "../test/faults/play-failovers.ts";
import { inSandbox, sandboxObstacle } from "../test/faults/sandbox.ts";
import { hasEtcd } from "../test/support/etcd.ts";

const TRIALS = 5;
const MAX_OUTAGE_MS = 5000;

const kinds = availableSwitchKinds();
const command = new Command("bench/failover.ts")
  .addOption(new Option("--switch <kind>", "the switch to run").choices(kinds).default(kinds.at(-1)))
  .parse();
const switchKind = command.opts().switch;
const obstacle = sandboxObstacle();
if (obstacle) command.error(`this cannot run here: ${obstacle}`);

async function measure(title: string, store: StoreKind, longestMs: number): Promise<void> {
  console.log(`${title}, on the ${switchKind} switch`);
  const trials: Trial[] = [];
  for await (const trial of inSandbox<Trial>("test/faults/play-failovers.ts", { store, switchKind, trials: TRIALS }))
    trials.push(trial);
  console.table(
    trials.map((trial) => ({
      "packets sent": trial.sent,
      "packets lost": trial.lost,
      "pipelines pushed": trial.pushes,
      "writes acknowledged and kept": trial.acknowledged,
      "ms until the next write": trial.outageMs,
    })),
  );
  const good = trials.filter(({ lost, pushes, outageMs }) => lost === 0 && pushes === 0 && outageMs <= longestMs);
  console.log(`${good.length} of ${TRIALS} trials passed, at load average ${loadavg()[0].toFixed(1)}\n`);
  if (good.length < TRIALS) process.exitCode = 1;
}

await measure("The controller and all agents are killed, and started again", "lmdb", Number.POSITIVE_INFINITY);
if (hasEtcd) await measure("The leader of three controllers is killed", "etcd", MAX_OUTAGE_MS);
else console.log("etcd is not on PATH, so no leader is killed");
