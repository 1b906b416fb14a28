import { formatTime } from "./resource.ts";

/** The latest run of a target's or a link's failures. One that keeps failing is not trusted again at once. */
export interface Failures {
  readonly count: number;
  readonly lastAt: string;
}

const FORGIVEN_AFTER_MS = 120_000;
const FREE_FAILURES = 2;
const MAX_DISTRUST_MS = 30_000;

export function failedAgain(before: Failures | undefined, nowMs: number): Failures {
  const isRecent = before && nowMs - Date.parse(before.lastAt) < FORGIVEN_AFTER_MS;
  return { count: isRecent ? before.count + 1 : 1, lastAt: formatTime(nowMs) };
}

/** When it may be used again, in ms since 1970. The wait doubles with each failure. */
export function trustedFrom(failures: Failures | undefined): number {
  if (!failures || failures.count <= FREE_FAILURES) return 0;
  return Date.parse(failures.lastAt) + Math.min(MAX_DISTRUST_MS, 1000 * 2 ** (failures.count - FREE_FAILURES));
}
