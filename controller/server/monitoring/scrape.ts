import { once } from "node:events";
import { collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { FleetError } from "../../../base/fleet-error.ts";
import {
  createTrafficMetrics,
  emptyReading,
  namedIn,
  READ_TIMEOUT_MS,
  type Reading,
  readInto,
} from "../../../metrics/counters.ts";
import { instanceIdOf, type NetworkFunction } from "../../../resources/network-function.ts";
import { defineIndex, type Fleet } from "../../state/fleet.ts";
import { endpointsAt, linksAt, rulesOn } from "../../state/indexes.ts";
import type { Reply } from "../http/handler.ts";
import { type Sources, stateMetrics } from "./state-metrics.ts";

const loadedOn = defineIndex("NetworkFunction", ({ status }) => (status.loaded ? [status.loaded.target] : []));

export type TargetReading = Reading<NetworkFunction> & { readonly target: string };

// The collectors cannot be stopped, so all the controllers in one process share them.
const processMetrics = new Registry();
collectDefaultMetrics({ register: processMetrics });

/** Each scrape fills registries of its own, so the series of what has been deleted end with it. */
export function createScraper(sources: Sources): (withCounters: boolean) => Promise<Reply> {
  let reading: Promise<TargetReading[]> | undefined;
  const read = (): Promise<TargetReading[]> => {
    reading ??= readCounters(sources, AbortSignal.timeout(READ_TIMEOUT_MS)).finally(() => {
      reading = undefined;
    });
    return reading;
  };
  return async (withCounters) => {
    const counters = withCounters ? [counterMetrics(sources.fleet, await read())] : [];
    const all = Registry.merge([stateMetrics(sources), ...counters, processMetrics]);
    return { status: 200, headers: { "content-type": all.contentType }, body: await all.metrics() };
  };
}

/** Asks all targets at once, and returns what has come when all have answered or `deadline` aborts. */
export async function readCounters({ fleet, dispatch }: Sources, deadline: AbortSignal): Promise<TargetReading[]> {
  const readings = fleet.list("P4Target").map(({ metadata: { name } }) => ({
    target: name,
    ...emptyReading(fleet.lookup(loadedOn, name).map((nf) => [instanceIdOf(nf), nf])),
  }));
  const p4infoOf = ({ status }: NetworkFunction) => fleet.programs.resolve(status.loaded?.program ?? "").p4info;
  const canSkip = (error: unknown): boolean => error instanceof FleetError;
  const reads = readings.map(async (reading) => {
    const session = dispatch.sessionOf(reading.target);
    if (!session) return;
    const ask = async (uid: string) => {
      const answer = await session.ask(uid);
      if (uid) return answer;
      // An agent speaks only for the rules that are on its own target.
      const own = new Set(fleet.lookup(rulesOn, reading.target).map(({ metadata }) => metadata.uid));
      return { ...answer, rules: answer.rules.filter((rule) => own.has(rule.uid)) };
    };
    await readInto(reading, { ask, p4infoOf, canSkip }, deadline).catch((error) => {
      if (!canSkip(error)) throw error;
    });
  });
  await Promise.race([Promise.all(reads), once(deadline, "abort")]);
  return readings;
}

/**
 * The switches' counters. Nothing is summed over targets or entries, because a sum falls when one
 * of its parts goes, and Prometheus takes a fall for a restart from zero.
 */
export function counterMetrics(fleet: Fleet, readings: readonly TargetReading[]): Registry {
  const registry = new Registry();
  const named = namedIn(registry, "p4fleet");
  const read = new Gauge(named("counters_read", "Whether all of a target's counters were read in time.", ["target"]));
  const addTraffic = createTrafficMetrics(named, {
    rule: ["namespace", "rule", "target"],
    target: ["target"],
    nf: ["namespace", "nf", "target"],
    port: ["target", "port", "link"],
  });

  const rules = new Map(fleet.list("FlowRule").map(({ metadata }) => [metadata.uid, metadata]));
  for (const reading of readings) {
    const { target } = reading;
    read.set({ target }, Number(reading.isWhole));
    addTraffic(reading, {
      target: { target },
      rule(uid) {
        const rule = rules.get(uid);
        return rule && { namespace: rule.namespace ?? "", rule: rule.name, target };
      },
      nf: ({ metadata }) => ({ namespace: metadata.namespace ?? "", nf: metadata.name, target }),
      port(port) {
        const [link] = fleet.lookup(linksAt, `${target}:${port}`);
        const isUsed = link || fleet.lookup(endpointsAt, `${target}:${port}`).length > 0;
        return isUsed ? { target, port: String(port), link: link?.metadata.name ?? "" } : undefined;
      },
    });
  }
  return registry;
}
