import { setTimeout as sleep } from "node:timers/promises";

const FIRST_MS = 25;

/** Waits longer the more failures there have been in a row. The jitter keeps a fleet from retrying in step. */
export async function backOff(failures: number, maxMs: number, signal: AbortSignal): Promise<void> {
  const ms = Math.min(maxMs, FIRST_MS * 1.5 ** failures) * (0.5 + Math.random() / 2);
  await sleep(ms, undefined, { signal }).catch(() => {});
}
