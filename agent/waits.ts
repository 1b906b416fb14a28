import { setTimeout as sleep } from "node:timers/promises";

/** Wakes a loop that has one sleeper. A ring while the loop is busy cuts its next sleep short. */
export interface Alarm {
  ring(): void;
  /** Resolves at a ring, after `timeoutMs`, or when `signal` aborts. */
  sleep(timeoutMs: number, signal: AbortSignal): Promise<void>;
}

export function createAlarm(): Alarm {
  let rung = new AbortController();
  const ring = (): void => rung.abort();
  return {
    ring,
    async sleep(timeoutMs, signal) {
      signal.addEventListener("abort", ring);
      if (!signal.aborted) await sleep(timeoutMs, undefined, { signal: rung.signal }).catch(() => {});
      signal.removeEventListener("abort", ring);
      rung = new AbortController();
    },
  };
}

const FIRST_BACKOFF_MS = 25;

/** Waits longer the more failures there have been in a row. The jitter keeps a fleet from retrying in step. */
export async function backOff(failures: number, maxMs: number, signal: AbortSignal): Promise<void> {
  const ms = Math.min(maxMs, FIRST_BACKOFF_MS * 1.5 ** failures) * (0.5 + Math.random() / 2);
  await sleep(ms, undefined, { signal }).catch(() => {});
}
