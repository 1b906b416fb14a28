// In a sandbox, plays seeds on one cluster until one fails, and reports on each.

import { ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/fleet-error.ts";
import { list } from "../../client/rpc.ts";
import { watchBookings } from "./bookings.ts";
import { type Players, playCalmRound } from "./calm-round.ts";
import { type Cluster, startCluster } from "./cluster.ts";
import { requireConverged, requireFleetUp } from "./convergence.ts";
import { ETCD_ADDRESSES, reclaimQuota } from "./etcd-members.ts";
import { FAULTS } from "./faults.ts";
import { GreedyTenant } from "./greedy-tenant.ts";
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

/** The names of the Events that tell of promotions. */
async function promotions({ client }: Cluster): Promise<Set<string>> {
  const events = await journal.eventually("the Events are read", () => list(client, { kind: "Event" }));
  return new Set(events.flatMap(({ reason, metadata }) => (reason === "Promoted" ? metadata.name : [])));
}

/** With `aimed`, it plays the seed's rounds, in place of its schedule. */
async function play(seed: number, players: Players, aimed?: Rounds): Promise<Outcome> {
  const { cluster, traffic, writes, greedy } = players;
  journal.note("suite", `SEED ${seed}`);
  // The suite's etcd has so small a quota that a few seeds would fill it before the controller next compacts.
  if (storeOf(seed) === "etcd" && seed !== seeds[0])
    await journal.eventually("etcd has room", () => reclaimQuota(ETCD_ADDRESSES));
  const converge = () => journal.eventually("the switches converge", () => requireConverged(cluster, traffic));
  const baseline = aimed ? CHAINS_ALONE : BASELINE;
  await journal.eventually("the baseline is stored", async () => ok(await writes.apply(baseline), "no answer"));
  await converge();

  const { calm, faults, edits } = scheduleOf(seed);
  const rounds: RoundOutcome[] = [];
  const { acknowledged, unanswered } = writes;
  const promoted = await promotions(cluster);
  // The greedy tenant keeps what it got through the faults, since a restarted switch must take it all again.
  const { packets: quiet = [], refused = 0, disturbance } = aimed ? {} : await playCalmRound(players, calm);
  const faulted = await traffic.during(FRAME_GAP_MS, async () => {
    if (aimed) for (const round of roundsOf(seed)) rounds.push(await aimed.play(round));
    else await Promise.all([edit(writes, edits), ...faults.map((fault) => inflict(cluster, fault))]);
    await converge();
  });
  if (!aimed) await greedy.release();
  const packets = [...quiet, ...faulted];
  const counts = {
    "applies refused to the greedy tenant": refused,
    "frames that the quiet tenant may not lose": quiet.filter(({ isDenied }) => !isDenied).length,
    "standbys promoted": [...(await promotions(cluster))].filter((name) => !promoted.has(name)).length,
    "writes acknowledged": writes.acknowledged - acknowledged,
    "writes not acknowledged": writes.unanswered - unanswered,
    "frames that must be denied": packets.filter(({ isDenied }) => isDenied).length,
    "frames that may pass": packets.filter(({ isDenied }) => !isDenied).length,
    "frames delivered": packets.filter(({ hasArrived }) => hasArrived).length,
  };
  await journal.eventually("the store is read", () => writes.audit());
  await journal.eventually("the receipts are deleted", () => writes.discardReceipts());
  return { seed, counts, rounds, disturbance, log: disturbance || rounds.some(isLate) ? journal.lines : undefined };
}

let [current] = seeds;
try {
  const cluster = await startCluster({ folder, switchKind, store: storeOf(current) }, journal);
  await journal.eventually("the fleet is up", () => requireFleetUp(cluster));
  watchBookings(cluster);
  const [traffic, writes] = [await Traffic.open(journal), new Writes(cluster.client, journal)];
  const aimed = isAimed ? await Rounds.open(cluster, traffic, writes) : undefined;
  const players = { cluster, traffic, writes, greedy: await GreedyTenant.open(cluster) };
  for (current of seeds) {
    const outcome = await play(current, players, aimed);
    journal.requireClean();
    await report(outcome);
  }
} catch (error) {
  await report({ seed: current, counts: {}, failure: messageOf(error), log: journal.lines });
}
process.exit();
