import { Gauge, Registry } from "prom-client";
import { createTrafficMetrics, type Named } from "../../../metrics/traffic.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Reading } from "./read-counters.ts";

/**
 * The switches' counters. Nothing is summed over targets or entries, because a sum falls when one
 * of its parts goes, and Prometheus takes a fall for a restart from zero.
 */
export function counterMetrics(fleet: Fleet, readings: readonly Reading[]): Registry {
  const registry = new Registry();
  const named: Named = (name, help, labelNames) => ({
    name: `p4fleet_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const read = new Gauge(named("counters_read", "Whether all of a target's counters were read in time.", ["target"]));
  const traffic = createTrafficMetrics(named, {
    rule: ["namespace", "rule", "target"],
    target: ["target"],
    nf: ["namespace", "nf", "target"],
  });

  const rules = new Map(fleet.list("FlowRule").map(({ metadata }) => [metadata.uid, metadata]));
  for (const { target, residents, tallies, functions, isWhole } of readings) {
    read.set({ target }, Number(isWhole));
    for (const tally of tallies?.rules ?? []) {
      const rule = rules.get(tally.uid);
      if (rule) traffic.addRule({ namespace: rule.namespace ?? "", rule: rule.name, target }, tally);
    }
    for (const { uid, packets } of tallies?.losses ?? []) {
      const nf = residents.find(({ metadata }) => metadata.uid === uid)?.metadata;
      if (nf) traffic.addNfLosses({ namespace: nf.namespace ?? "", nf: nf.name, target }, packets);
      else if (!uid) traffic.addTargetLosses({ target }, packets);
    }
    for (const [{ metadata }, state] of functions) {
      traffic.addNfCounters({ namespace: metadata.namespace ?? "", nf: metadata.name, target }, state);
    }
  }
  return registry;
}
