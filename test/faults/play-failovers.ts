// In a sandbox, kills the control plane under traffic, and reports on each trial.
import { ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/fleet-error.ts";
import { type Cluster, type ClusterOptions, findLeader, startCluster } from "./cluster.ts";
import { requireConverged, requireFleetUp } from "./convergence.ts";
import { Journal } from "./journal.ts";
import { enterSandbox, report } from "./sandbox.ts";
import { Traffic } from "./traffic.ts";
import { CHAINS_ALONE } from "./workload.ts";
import { Writes } from "./writes.ts";

export interface FailoverOrder extends Omit<ClusterOptions, "folder"> {
  readonly trials: number;
}

export interface Trial {
  readonly sent: number;
  readonly lost: number;
  readonly pushes: number;
  /** From the kill until the next leader acknowledges a write. */
  readonly outageMs: number;
  readonly acknowledged: number;
}

const FRAME_GAP_MS = 20;
const WRITE_GAP_MS = 20;
const MAX_WRITES = 5000;
/** So that the kill falls at different points between two keepalives. */
const leadInMs = (trial: number): number => 500 + 130 * trial;

const { trials, ...options } = enterSandbox<FailoverOrder>();
const journal = new Journal();
const converge = (cluster: Cluster, traffic: Traffic) =>
  journal.eventually("the switches converge", () => requireConverged(cluster, traffic));

/** On etcd it kills the leader, and on LMDB the controller and all agents. Resolves to the outage. */
async function killUnderWrites(cluster: Cluster, writes: Writes, afterMs: number): Promise<number> {
  const leader = await journal.eventually("there is a leader", async () => (await findLeader(cluster)) ?? ok(false));
  const isAlone = cluster.controllers.length === 1;
  const victims = [leader.daemon, ...(isAlone ? cluster.switches.map(({ agent }) => agent) : [])];
  let [killedMs, deadMs] = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
  const killing = sleep(afterMs).then(async () => {
    killedMs = performance.now();
    await Promise.all(victims.map((victim) => victim.kill()));
    deadMs = performance.now();
    if (isAlone) for (const victim of victims) victim.start();
  });
  for (let count = 0; count < MAX_WRITES; count++) {
    const isAcknowledged = await writes.apply([]);
    // An answer that was already on its way says nothing about the next leader.
    if (isAcknowledged && performance.now() > deadMs && (await findLeader(cluster))) {
      const outageMs = performance.now() - killedMs;
      await killing;
      leader.daemon.start();
      return outageMs;
    }
    await sleep(WRITE_GAP_MS);
  }
  throw new Error("no controller took a write after the kill");
}

async function play(cluster: Cluster, traffic: Traffic, writes: Writes, trial: number): Promise<Trial> {
  const pushes = (): number => cluster.switches.reduce((sum, { agent }) => sum + agent.pushes, 0);
  const before = { pushes: pushes(), acknowledged: writes.acknowledged };
  let outageMs = 0;
  const packets = await traffic.during(FRAME_GAP_MS, async () => {
    outageMs = await killUnderWrites(cluster, writes, leadInMs(trial));
    await journal.eventually("every controller is back", () =>
      Promise.all(cluster.controllers.map(({ address }) => fetch(`http://${address}/healthz`))),
    );
    await converge(cluster, traffic);
  });
  // Its frames queue behind the last of the others.
  await converge(cluster, traffic);
  await journal.eventually("the store is read", () => writes.audit());
  journal.requireClean();
  const allowed = packets.filter(({ isDenied }) => !isDenied);
  return {
    sent: allowed.length,
    lost: allowed.filter(({ hasArrived }) => !hasArrived).length,
    pushes: pushes() - before.pushes,
    outageMs: Math.round(outageMs),
    acknowledged: writes.acknowledged - before.acknowledged,
  };
}

try {
  const cluster = await startCluster(options, journal);
  await journal.eventually("the fleet is up", () => requireFleetUp(cluster));
  const [traffic, writes] = [await Traffic.open(journal), new Writes(cluster.client, journal)];
  await journal.eventually("the chains are stored", async () => ok(await writes.apply(CHAINS_ALONE), "no answer"));
  await converge(cluster, traffic);
  for (let trial = 0; trial < trials; trial++) await report(await play(cluster, traffic, writes, trial));
} catch (error) {
  console.error(`${journal.lines.slice(-200).join("\n")}\n${messageOf(error)}`);
}
process.exit();
