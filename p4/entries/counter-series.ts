import type { Count, LiveState } from "./live-state.ts";

/** Of one NF's entries, and of its counter cells: a tenant's large table must not flood Prometheus. */
const MOST_SERIES = 500;

type Series = readonly [labels: Record<string, string>, count: Count];

/** One NF's counters as the series of a scrape, and how many of them get none. */
export function counterSeries({ entries, counters }: LiveState): {
  entries: Series[];
  cells: Series[];
  omitted: number;
} {
  const counted = entries.filter(({ packets }) => packets !== undefined);
  return {
    entries: counted.slice(0, MOST_SERIES).map(({ table, match, priority = "", packets = 0, bytes = 0 }) => {
      const key = match ? Object.entries(match).map((field) => field.join("=")) : ["default"];
      return [
        { table, match: key.join(" "), priority: String(priority) },
        { packets, bytes },
      ];
    }),
    cells: counters
      .slice(0, MOST_SERIES)
      .map(({ counter, index, ...count }) => [{ counter, index: String(index) }, count]),
    omitted: Math.max(0, counted.length - MOST_SERIES) + Math.max(0, counters.length - MOST_SERIES),
  };
}
