import { Counter, Gauge, Registry } from "prom-client";
import { counterSeries } from "../../p4/entries/counter-series.ts";
import type { Count } from "../../p4/entries/live-state.ts";
import type { Fleet } from "../state/fleet.ts";
import type { Reading } from "./read-counters.ts";

type Labels = Record<string, string>;

/**
 * The switches' counters. Nothing is summed over targets or entries, because a sum falls when one
 * of its parts goes, and Prometheus takes a fall for a restart from zero.
 */
export function counterMetrics(fleet: Fleet, readings: readonly Reading[]): Registry {
  const registry = new Registry();
  const named = (name: string, help: string, labelNames: string[]) => ({
    name: `p4fleet_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const traffic = (name: string, what: string, labelNames: string[]): ((labels: Labels, count: Count) => void) => {
    const packets = new Counter(named(`${name}_packets_total`, `Packets ${what}.`, labelNames));
    const bytes = new Counter(named(`${name}_bytes_total`, `Bytes ${what}.`, labelNames));
    return (labels, count) => {
      packets.inc(labels, count.packets);
      bytes.inc(labels, count.bytes);
    };
  };
  const ofRule = ["namespace", "rule", "target"];
  const ofNf = ["namespace", "nf", "target"];
  const read = new Gauge(named("counters_read", "Whether all of a target's counters were read in time.", ["target"]));
  const forwarded = traffic("rule", "that a FlowRule sent on", ofRule);
  const dropped = traffic("rule_dropped", "that a FlowRule dropped", ofRule);
  const entry = traffic("nf_entry", "that hit a table entry of an NF", [...ofNf, "table", "match", "priority"]);
  const cell = traffic("nf_counter", "in a cell of an NF's counter", [...ofNf, "counter", "index"]);
  const omitted = new Gauge(named("nf_omitted_counters", "Entries and cells of an NF that have no series.", ofNf));
  const nfLost = new Counter(
    named("nf_lost_packets_total", "Packets that the fabric dropped after an NF.", [...ofNf, "reason"]),
  );
  const targetLost = new Counter(
    named("target_lost_packets_total", "Packets that the fabric dropped on entry.", ["target", "reason"]),
  );

  const rules = new Map(fleet.list("FlowRule").map(({ metadata }) => [metadata.uid, metadata]));
  for (const { target, residents, tallies, functions, isWhole } of readings) {
    read.set({ target }, Number(isWhole));
    for (const tally of tallies?.rules ?? []) {
      const rule = rules.get(tally.uid);
      if (!rule) continue;
      const labels = { namespace: rule.namespace ?? "", rule: rule.name, target };
      forwarded(labels, { packets: Number(tally.packets), bytes: Number(tally.bytes) });
      dropped(labels, { packets: Number(tally.droppedPackets), bytes: Number(tally.droppedBytes) });
    }
    for (const { uid, packets } of tallies?.losses ?? []) {
      const nf = residents.find(({ metadata }) => metadata.uid === uid)?.metadata;
      for (const [reason, count] of Object.entries(packets)) {
        if (nf) nfLost.inc({ namespace: nf.namespace, nf: nf.name, target, reason }, Number(count));
        else if (!uid) targetLost.inc({ target, reason }, Number(count));
      }
    }
    for (const [{ metadata }, state] of functions) {
      const labels = { namespace: metadata.namespace ?? "", nf: metadata.name, target };
      const series = counterSeries(state);
      for (const [own, count] of series.entries) entry({ ...labels, ...own }, count);
      for (const [own, count] of series.cells) cell({ ...labels, ...own }, count);
      omitted.set(labels, series.omitted);
    }
  }
  return registry;
}
