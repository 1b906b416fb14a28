import { type Lease, timesOf } from "../../resources/lease.ts";

const WIDTH = 32;

/** Draws a lease on an axis that spans all of the leases and the present: `=` up to beforeEnd, `-` after, `|` now. */
export function timelineOf(lease: Lease, all: readonly Lease[], nowMs = Date.now()): string {
  const from = all.reduce((least, each) => Math.min(least, timesOf(each).start), nowMs);
  const to = all.reduce((most, each) => Math.max(most, timesOf(each).end), nowMs);
  const cellOf = (ms: number): number => Math.round(((ms - from) / (to - from || 1)) * WIDTH);
  const { start, beforeEnd, end } = timesOf(lease);
  // However short it is, a lease fills one cell.
  const first = Math.min(cellOf(start), WIDTH - 1);
  const last = Math.max(cellOf(end), first + 1);
  const warned = Math.max(cellOf(beforeEnd), first + 1);
  const cells = ".".repeat(first) + "=".repeat(warned - first) + "-".repeat(last - warned) + ".".repeat(WIDTH - last);
  return `${cells.slice(0, cellOf(nowMs))}|${cells.slice(cellOf(nowMs))}`;
}
