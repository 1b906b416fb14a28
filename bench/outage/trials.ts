/*
 * The faults take turns among the middle switches, because flap damping distrusts whatever
 * fails often. No trial starts until what it relies on is trusted again.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { killRecorded } from "../../bmv2/lab/recorded-process.ts";
import { startParts } from "../../cli/lab/lifecycle.ts";
import { findPart } from "../../cli/lab/parts.ts";
import { isTrue } from "../../resources/conditions.ts";
import { isRunning, type NetworkFunction } from "../../resources/network-function.ts";
import { MIDDLES, type Site } from "./site.ts";

export const STAGES = ["Detection", "Decision", "Relink", "Steering"] as const;

export interface Trial {
  readonly sent: number;
  readonly lost: number;
  /** From the first lost packet to the last. */
  readonly outageMs: number;
  readonly stagesMs: Partial<Record<(typeof STAGES)[number], number>>;
}

/** When each stage of a recovery but the last was seen to end, in ms since 1970. */
type Milestones = Partial<Record<(typeof STAGES)[number], Promise<number>>>;

/** Traffic counts as flowing once this many packets in a row have come back. */
const STEADY = 50;
/** A wait of up to one probe interval keeps faults from falling in step with the probes. */
const MAX_DELAY_MS = 150;
const BASELINE_PACKETS = 250;

const middle = (turn: number): string => MIDDLES[turn % MIDDLES.length] ?? "";

async function measure({ traffic }: Site, fault: () => Promise<unknown>, watch: () => Milestones): Promise<Trial> {
  const endedAtMs = new Map<string, number>();
  const { sent, lostAtMs } = await traffic.during(async () => {
    await traffic.streak(STEADY);
    await sleep(Math.random() * MAX_DELAY_MS);
    const seen = Object.entries(watch()).map(async ([stage, atMs]) => endedAtMs.set(stage, await atMs));
    await Promise.all([fault(), ...seen]);
    await traffic.streak(STEADY);
  });

  const [fromMs = 0, toMs = 0] = [lostAtMs[0], lostAtMs.at(-1)];
  const stagesMs: Trial["stagesMs"] = {};
  let atMs = fromMs;
  for (const stage of endedAtMs.size > 0 ? STAGES : []) {
    const endMs = stage === "Steering" ? toMs : endedAtMs.get(stage);
    if (endMs === undefined) continue;
    // This process may hear of a milestone late, even after traffic is back.
    stagesMs[stage] = Math.max(0, Math.min(endMs, toMs) - atMs);
    atMs += stagesMs[stage];
  }
  return { sent, lost: lostAtMs.length, outageMs: toMs - fromMs, stagesMs };
}

async function moveTo(site: Site, holder: string): Promise<void> {
  await site.makeHeir(holder);
  const others = MIDDLES.filter((name) => name !== holder);
  await site.editTargets(others, { verb: "drain", force: false });
  await site.settleOn(holder);
  await site.editTargets(others, { verb: "cordon", unschedulable: false });
}

export async function* noFaults(site: Site, trials: number): AsyncGenerator<Trial> {
  await moveTo(site, middle(0));
  for (let turn = 0; turn < trials; turn++) {
    yield measure(
      site,
      () => site.traffic.streak(BASELINE_PACKETS),
      () => ({}),
    );
  }
}

/** Kills the switch that holds the firewall, and restarts it once the next one has taken over. */
export async function* kills(site: Site, trials: number): AsyncGenerator<Trial> {
  const { record, view } = site;
  await moveTo(site, middle(0));
  for (let turn = 0; turn < trials; turn++) {
    const [victim, heir] = [middle(turn), middle(turn + 1)];
    await site.makeHeir(heir);
    await site.settleOn(victim);
    const part = findPart(record, victim);
    const isLost = (): boolean =>
      view.all("P4Target").some((target) => target.metadata.name === victim && !isTrue(target, "Ready"));
    const onHeir = (): NetworkFunction[] =>
      view.all("NetworkFunction").filter(({ status }) => status.placement?.target === heir);
    yield measure(
      site,
      () => killRecorded(part),
      () => ({
        Detection: view.until(`${victim} is lost`, isLost),
        Decision: view.until(`a replica is placed on ${heir}`, () => onHeir().length > 0),
        Relink: view.until(`a replica runs on ${heir}`, () => onHeir().some(isRunning)),
      }),
    );
    await startParts([part], AbortSignal.timeout(60_000));
    // A switch that is being refilled would take CPU from the next recovery.
    await site.client.sync({});
  }
}
