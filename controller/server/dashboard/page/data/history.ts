import type { Count } from "../../../../../p4/entries/live-state.ts";

/** How far back a rate's history goes. It is kept by the page, so it starts when the page does. */
export const HISTORY_MS = 120_000;
/** Readings that are further apart, as after a time in a hidden tab, say nothing of the time between them. */
export const MAX_GAP_MS = 15_000;

/** A reading at a time of `performance.now()`. It has no value if none could be had. */
export interface Point {
  readonly atMs: number;
  readonly value: number | undefined;
}

/** The recent readings of some quantities, by key, the oldest first. */
export class History {
  readonly #series = new Map<string, readonly Point[]>();

  record(atMs: number, readings: Iterable<readonly [key: string, value: number | undefined]>): void {
    for (const [key, value] of readings) this.#series.set(key, [...this.of(key), { atMs, value }]);
    for (const [key, points] of this.#series) {
      const recent = points.filter((point) => point.atMs >= atMs - HISTORY_MS);
      if (recent.length > 0) this.#series.set(key, recent);
      else this.#series.delete(key);
    }
  }

  of(key: string): readonly Point[] {
    return this.#series.get(key) ?? [];
  }

  recordCounts(atMs: number, counts: readonly (readonly [key: string, count: Count])[]): void {
    const readings = counts.flatMap(([key, { packets, bytes }]): [string, number][] => [
      [`${key} packets`, packets],
      [`${key} bytes`, bytes],
    ]);
    this.record(atMs, readings);
  }

  /** By how much a counter has risen each second. One that fell has started again, and how far it had got is not known. */
  ratesOf(key: string, unit: keyof Count): Point[] {
    return this.of(`${key} ${unit}`).flatMap(({ atMs, value = Number.NaN }, at, points) => {
      const before = points[at - 1];
      if (!before) return [];
      const [rise, ms] = [value - (before.value ?? Number.NaN), atMs - before.atMs];
      return { atMs, value: rise >= 0 && ms > 0 && ms <= MAX_GAP_MS ? (1000 * rise) / ms : undefined };
    });
  }
}

/** The stretches of a history that have no gap. */
export function runsOf(points: readonly Point[]): { atMs: number; value: number }[][] {
  const runs: { atMs: number; value: number }[][] = [];
  for (const [at, { atMs, value }] of points.entries()) {
    const before = points[at - 1];
    if (value === undefined) continue;
    if (before?.value === undefined || atMs - before.atMs > MAX_GAP_MS) runs.push([]);
    runs.at(-1)?.push({ atMs, value });
  }
  return runs;
}
