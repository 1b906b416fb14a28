import { setTimeout as sleep } from "node:timers/promises";
import { killRecorded, pidOf } from "../../bmv2/lab/recorded-process.ts";
import { startParts } from "../../cli/lab/lifecycle.ts";
import { findPart, type Part } from "../../cli/lab/parts.ts";
import { LOST } from "../../controller/state/topology.ts";
import { conditionOf } from "../../resources/conditions.ts";
import type { Site } from "./site.ts";

export interface Trial {
  readonly lost: number;
  /** From the first lost packet to the last. */
  readonly outageMs: number;
  /** From the first lost packet until this process heard that the target was lost. */
  readonly detectionMs: number;
  /** The longest that a packet which was not lost took one way, as when a gate held it. */
  readonly slowestMs: number;
  readonly didTcpSurvive: boolean;
}

export interface Fault {
  readonly parts: readonly ("switch" | "agent")[];
  /** A stopped process closes no connection, as a host that has lost power does not. */
  readonly signal: "SIGKILL" | "SIGSTOP";
}

/** Traffic counts as flowing once this many packets in a row have come back. */
const STEADY = 50;
/** The default `checkpointInterval`, which is how old the connections are at least. */
const CHECKPOINT_MS = 1000;
/** A wait of up to this keeps faults from falling in step with probes. */
const MAX_DELAY_MS = 150;
const CONNECT_MS = 10_000;
/** TCP has retransmitted three times by then. */
const RECOVERY_MS = 2000;

function send(part: Part, signal: NodeJS.Signals): void {
  const pid = pidOf(part);
  if (pid !== undefined) process.kill(pid, signal);
}

/** Breaks the switch that holds the chain, under traffic, and then mends it. */
export async function trial(site: Site, fault: Fault): Promise<Trial> {
  const { record, view, traffic } = site;
  const victim = await site.settle();
  const parts = fault.parts.map((kind) => findPart(record, `${kind}/${victim}`));
  const isLost = (): boolean =>
    view.all("P4Target").some((each) => each.metadata.name === victim && conditionOf(each, "Ready")?.reason === LOST);

  const connections = await site.connect();
  try {
    // The flows of the numbered packets must be in a checkpoint too.
    await traffic.during(() => traffic.streak(3 * STEADY));
    if (!(await connections.areAlive(CONNECT_MS))) throw new Error("the TCP connections did not open");
    let detectedAtMs = 0;
    const { lostAtMs, slowestMs } = await traffic.during(async () => {
      await sleep(CHECKPOINT_MS + Math.random() * MAX_DELAY_MS);
      for (const part of parts) send(part, fault.signal);
      detectedAtMs = await view.until(`${victim} is lost`, isLost);
      await traffic.streak(STEADY);
    });
    const [fromMs = 0, toMs = 0] = [lostAtMs[0], lostAtMs.at(-1)];
    const didTcpSurvive = await connections.areAlive(RECOVERY_MS);
    return {
      lost: lostAtMs.length,
      outageMs: toMs - fromMs,
      detectionMs: detectedAtMs - fromMs,
      slowestMs,
      didTcpSurvive,
    };
  } finally {
    connections.close();
    await site.forgive(victim);
    if (fault.signal === "SIGSTOP") for (const part of parts) send(part, "SIGCONT");
    else await Promise.all(parts.map(killRecorded)).then(() => startParts(parts, AbortSignal.timeout(60_000)));
  }
}
