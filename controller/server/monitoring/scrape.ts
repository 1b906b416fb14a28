import { collectDefaultMetrics, Registry } from "prom-client";
import { READ_TIMEOUT_MS } from "../../../metrics/read-counters.ts";
import type { Reply } from "../http/handler.ts";
import { counterMetrics, readCounters, type TargetReading } from "./counter-metrics.ts";
import type { Sources } from "./sources.ts";
import { stateMetrics } from "./state-metrics.ts";

let processMetrics: Registry | undefined;

/** Each scrape fills registries of its own, so the series of what has been deleted end with it. */
export function createScraper(sources: Sources): (withCounters: boolean) => Promise<Reply> {
  // The collectors cannot be stopped, so all the controllers in one process share them.
  if (!processMetrics) {
    processMetrics = new Registry();
    collectDefaultMetrics({ register: processMetrics });
  }
  const own = processMetrics;
  let reading: Promise<TargetReading[]> | undefined;
  const read = (): Promise<TargetReading[]> => {
    reading ??= readCounters(sources, AbortSignal.timeout(READ_TIMEOUT_MS)).finally(() => {
      reading = undefined;
    });
    return reading;
  };
  return async (withCounters) => {
    const counters = withCounters ? [counterMetrics(sources.fleet, await read())] : [];
    const all = Registry.merge([stateMetrics(sources), ...counters, own]);
    return { status: 200, headers: { "content-type": all.contentType }, body: await all.metrics() };
  };
}
