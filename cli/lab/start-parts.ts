import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../base/fleet-error.ts";
import { accepts } from "../../bmv2/lab/accepts.ts";
import { lastWords, pidOf, startRecorded } from "../../bmv2/lab/recorded-process.ts";
import type { Part } from "./parts.ts";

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
    if (ended)
      throw new FleetError("unavailable", `${ended.name} stopped; ${ended.logFile} ends:\n${lastWords(ended)}`);
    const left = await missing();
    if (left.length === 0) return;
    if (signal.aborted) {
      throw new FleetError(
        "deadline_exceeded",
        [`${stopReason(signal)}; see the logs in ${dirname(parts[0]?.logFile ?? "")}`, ...left].join("\n  "),
      );
    }
    await sleep(POLL_MS);
  }
}

/** Starts parts in the background, and returns once those that listen do. */
export async function startParts(parts: readonly Part[], signal: AbortSignal): Promise<void> {
  for (const part of parts) startRecorded(part, part.command);
  for (const { name, address } of parts) {
    if (address === undefined) continue;
    const [host = "", port] = address.split(":");
    const endpoint = { host, port: Number(port) };
    await waitWhileRunning(
      async () => ((await accepts(endpoint)) ? [] : [`${name} is not on ${address}`]),
      parts,
      signal,
    );
  }
}
