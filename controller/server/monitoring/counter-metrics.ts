import { once } from "node:events";
import { Gauge, Registry } from "prom-client";
import { FleetError } from "../../../base/fleet-error.ts";
import { emptyReading, type Reading, readInto } from "../../../metrics/read-counters.ts";
import { createTrafficMetrics, namedIn } from "../../../metrics/traffic.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Fleet } from "../../state/fleet.ts";
import { defineIndex } from "../../state/fleet.ts";
import { rulesOn } from "../../state/indexes.ts";
import type { Sources } from "./sources.ts";

const loadedOn = defineIndex("NetworkFunction", ({ status }) => (status.loaded ? [status.loaded.target] : []));

export type TargetReading = Reading<NetworkFunction> & { readonly target: string };

/** Asks all targets at once, and returns what has come when all have answered or `deadline` aborts. */
export async function readCounters({ fleet, dispatch }: Sources, deadline: AbortSignal): Promise<TargetReading[]> {
  const readings = fleet.list("P4Target").map(({ metadata: { name } }) => ({
    target: name,
    ...emptyReading(fleet.lookup(loadedOn, name).map((nf) => [nf.metadata.uid, nf])),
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
    });
  }
  return registry;
}
