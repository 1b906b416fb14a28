import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../base/fleet-error.ts";
import { accepts } from "../../bmv2/lab/accepts.ts";
import { removeNetwork, requireOutside } from "../../bmv2/lab/network.ts";
import { killRecorded, logTail, pidOf, startRecorded } from "../../bmv2/lab/recorded-process.ts";
import { controllerFolder, type Lab, writeLab } from "./folder.ts";
import { type Part, partsOf, recordedAs } from "./parts.ts";

const POLL_MS = 50;

export const stopReason = ({ reason }: AbortSignal): string =>
  reason?.name === "TimeoutError" ? "--timeout ran out" : "interrupted";

/**
 * Waits until `missing` lists nothing. It fails as soon as one of `parts` has ended, with the end of
 * its log, and once the signal is aborted with what was still missing.
 */
export async function waitWhileRunning(
  missing: () => Promise<string[]>,
  parts: readonly Part[],
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    const ended = parts.find((part) => pidOf(part) === undefined);
    if (ended) throw new FleetError("unavailable", `${ended.name} stopped; ${ended.logFile} ends:\n${logTail(ended)}`);
    const left = await missing();
    if (left.length === 0) return;
    if (signal.aborted) {
      const heading = `${stopReason(signal)}; see the logs in ${dirname(parts[0]?.logFile ?? "")}`;
      throw new FleetError("deadline_exceeded", [heading, ...left].join("\n  "));
    }
    await sleep(POLL_MS);
  }
}

/** Starts parts in the background, and returns once those that listen do. */
export async function startParts(parts: readonly Part[], signal: AbortSignal): Promise<void> {
  for (const part of parts) startRecorded(part, part.command);
  for (const { name, address, isReady } of parts) {
    if (address === undefined) continue;
    const [host = "", port] = address.split(":");
    const missing = async (): Promise<string[]> =>
      (await (isReady?.() ?? accepts({ host, port: Number(port) }))) ? [] : [`${name} is not on ${address}`];
    await waitWhileRunning(missing, parts, signal);
  }
}

/** Removes all that is left of a lab but its logs. It can be run again, wherever it was interrupted. */
export async function takeDown(lab: Lab): Promise<void> {
  if (lab.phase === "down") return;
  await requireOutside(lab);
  await Promise.all([recordedAs(lab, "mininet"), ...partsOf(lab)].map(killRecorded));
  await removeNetwork(lab);
  for (const made of [controllerFolder(lab.folder), ...["agents", "pids"].map((name) => join(lab.folder, name))]) {
    rmSync(made, { recursive: true, force: true });
  }
  writeLab({ ...lab, phase: "down" });
}
