import { invalid } from "../../../base/fleet-error.ts";
import { type Lease, type LeaseSpec, type Times, timesOf } from "../../../resources/lease.ts";
import { formatTime } from "../../../resources/resource.ts";
import { isNow, parseTime } from "../../../resources/time.ts";

const MAX_DEFAULT_WARNING_MS = 3_600_000;

/** When a new or edited lease's events fall. A refusal points into the spec. */
export function resolveTimes(spec: LeaseSpec, previous: Lease | undefined, nowMs: number): Times {
  const before = previous && timesOf(previous);
  const hasStarted = before !== undefined && before.start <= nowMs;
  const written = { start: parseTime(spec.start, nowMs), end: parseTime(spec.end, nowMs) };
  if (hasStarted && written.start > nowMs) {
    throw invalid(`the lease started at ${formatTime(before.start)}; leave its start, or make another lease`, [
      "start",
    ]);
  }
  const start = hasStarted ? before.start : Math.max(written.start, nowMs);
  const end = hasStarted ? Math.max(written.end, nowMs) : written.end;
  const isBackwards = !isNow(spec.start) && !isNow(spec.end) && written.end <= written.start;
  if (isBackwards || (!hasStarted && end <= start)) {
    const problem = isBackwards ? `is not after the start, ${formatTime(written.start)}` : "is not in the future";
    throw invalid(`the end, ${formatTime(written.end)}, ${problem}; make it later`, ["end"]);
  }

  if (spec.beforeEnd === undefined) {
    return { start, beforeEnd: end - Math.min(MAX_DEFAULT_WARNING_MS, Math.floor((end - start) / 10)), end };
  }
  const beforeEnd = parseTime(spec.beforeEnd, nowMs);
  const earliest = Math.min(written.start, start);
  // Ending a lease at once must not need a second field to be edited.
  if (end > nowMs && (beforeEnd < earliest || beforeEnd >= end)) {
    const window = `between ${formatTime(earliest)} and ${formatTime(end)}`;
    throw invalid(`beforeEnd, ${formatTime(beforeEnd)}, is outside the lease; put it ${window}`, ["beforeEnd"]);
  }
  return { start, beforeEnd: Math.min(end, Math.max(start, beforeEnd)), end };
}
