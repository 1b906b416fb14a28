// In a sandbox, plays seeds on one cluster until one fails, and reports on each.
import { ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/fleet-error.ts";
import { watchBookings } from "./bookings.ts";
import { type Cluster, startCluster } from "./cluster.ts";
import { requireConverged, requireFleetUp } from "./convergence.ts";
import { FAULTS } from "./faults.ts";
import { Journal } from "./journal.ts";
import type { Batch, Outcome } from "./run-seeds.ts";
import { enterSandbox, report } from "./sandbox.ts";
import { type Schedule, scheduleOf, storeOf } from "./schedule.ts";
import { isLate, type RoundOutcome, Rounds } from "./state/rounds.ts";
import { roundsOf } from "./state/schedule.ts";
import { Traffic } from "./traffic.ts";
import { BASELINE, CHAINS_ALONE } from "./workload.ts";
import { Writes } from "./writes.ts";

const FRAME_GAP_MS = 100;
const [MAX_TRIES, RETRY_MS] = [4, 500];

const { seeds, switchKind, isAimed, isEchoed, folder } = enterSandbox<Batch>();
const journal = new Journal(isEchoed);

async function inflict(cluster: Cluster, { kind, victim, atMs, forMs }: Schedule["faults"][number]): Promise<void> {
  await sleep(atMs);
  journal.note("suite", `FAULT ${kind} (${victim}), for ${forMs} ms`);
  const mend = await FAULTS[kind].inflict(cluster, victim);
  await sleep(forMs);
  await mend();
  journal.note("suite", `MENDED ${kind}`);
}

async function edit(writes: Writes, edits: Schedule["edits"]): Promise<void> {
  const startMs = performance.now();
  for (const { edit, atMs, receipts } of edits) {
    await sleep(Math.max(0, startMs + atMs - performance.now()));
    for (let tries = 0; tries < MAX_TRIES && !(await writes.make(edit, receipts)); tries++) await sleep(RETRY_MS);
  }
}

/** With `aimed`, it plays the seed's rounds, in place of its schedule. */
async function play(
  seed: number,
  cluster: Cluster,
  traffic: Traffic,
  writes: Writes,
  aimed?: Rounds,
): Promise<Outcome> {
  journal.note("suite", `SEED ${seed}`);
  const converge = () => journal.eventually("the switches converge", () => requireConverged(cluster, traffic));
  const baseline = aimed ? CHAINS_ALONE : BASELINE;
  await journal.eventually("the baseline is stored", async () => ok(await writes.apply(baseline), "no answer"));
  await converge();

  const { faults, edits } = scheduleOf(seed);
  const rounds: RoundOutcome[] = [];
  const { acknowledged, unanswered } = writes;
  const packets = await traffic.during(FRAME_GAP_MS, async () => {
    if (aimed) for (const round of roundsOf(seed)) rounds.push(await aimed.play(round));
    else await Promise.all([edit(writes, edits), ...faults.map((fault) => inflict(cluster, fault))]);
    await converge();
  });
  const counts = {
    "writes acknowledged": writes.acknowledged - acknowledged,
    "writes not acknowledged": writes.unanswered - unanswered,
    "frames that must be denied": packets.filter(({ isDenied }) => isDenied).length,
    "frames that may pass": packets.filter(({ isDenied }) => !isDenied).length,
    "frames delivered": packets.filter(({ hasArrived }) => hasArrived).length,
  };
  await journal.eventually("the store is read", () => writes.audit());
  await journal.eventually("the receipts are deleted", () => writes.discardReceipts());
  return { seed, counts, rounds, log: rounds.some(isLate) ? journal.lines : undefined };
}

let [current] = seeds;
try {
  const cluster = await startCluster({ folder, switchKind, store: storeOf(current) }, journal);
  await journal.eventually("the fleet is up", () => requireFleetUp(cluster));
  watchBookings(cluster);
  const [traffic, writes] = [await Traffic.open(journal), new Writes(cluster.client, journal)];
  const aimed = isAimed ? await Rounds.open(cluster, traffic, writes) : undefined;
  for (current of seeds) {
    const outcome = await play(current, cluster, traffic, writes, aimed);
    journal.requireClean();
    await report(outcome);
  }
} catch (error) {
  await report({ seed: current, counts: {}, failure: messageOf(error), log: journal.lines });
}
process.exit();
