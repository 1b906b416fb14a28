import { Counter, Gauge, type Registry } from "prom-client";
import type { Count, LiveState } from "../p4/entries/live-state.ts";
import type { RuleTally } from "../proto/gen/p4fleet/v1/agent_pb.ts";

/** Of one NF's entries, and of its counter cells: a tenant's large table must not flood Prometheus. */
const MAX_SERIES = 500;

type Labels = Record<string, string>;
type Losses = Readonly<Record<string, bigint>>;

/** The configuration of a metric in one scrape's registry. */
export type Named = (
  name: string,
  help: string,
  labelNames: string[],
) => { name: string; help: string; labelNames: string[]; registers: Registry[] };

export interface TrafficMetrics {
  addRule(labels: Labels, tally: Partial<Omit<RuleTally, "$typeName">>): void;
  addTargetLosses(labels: Labels, losses: Losses): void;
  addNfLosses(labels: Labels, losses: Losses): void;
  addNfCounters(labels: Labels, state: LiveState): void;
}

/** What switches count, as metrics. The controller and an agent differ in the labels by which they name things. */
export function createTrafficMetrics(named: Named, of: Record<"rule" | "target" | "nf", string[]>): TrafficMetrics {
  const traffic = (name: string, what: string, labelNames: string[]): ((labels: Labels, count: Count) => void) => {
    const packets = new Counter(named(`${name}_packets_total`, `Packets ${what}.`, labelNames));
    const bytes = new Counter(named(`${name}_bytes_total`, `Bytes ${what}.`, labelNames));
    return (labels, count) => {
      packets.inc(labels, count.packets);
      bytes.inc(labels, count.bytes);
    };
  };
  const lost = (owner: "target" | "nf", where: string): ((labels: Labels, losses: Losses) => void) => {
    const help = `Packets that the fabric dropped ${where}.`;
    const packets = new Counter(named(`${owner}_lost_packets_total`, help, [...of[owner], "reason"]));
    return (labels, losses) => {
      for (const [reason, count] of Object.entries(losses)) packets.inc({ ...labels, reason }, Number(count));
    };
  };
  const forwarded = traffic("rule", "that a FlowRule sent on", of.rule);
  const dropped = traffic("rule_dropped", "that a FlowRule dropped", of.rule);
  const entry = traffic("nf_entry", "that hit a table entry of an NF", [...of.nf, "table", "match", "priority"]);
  const cell = traffic("nf_counter", "in a cell of an NF's counter", [...of.nf, "counter", "index"]);
  const omitted = new Gauge(named("nf_omitted_counters", "Entries and cells of an NF that have no series.", of.nf));

  return {
    addRule(labels, { packets = 0n, bytes = 0n, droppedPackets = 0n, droppedBytes = 0n }) {
      forwarded(labels, { packets: Number(packets), bytes: Number(bytes) });
      dropped(labels, { packets: Number(droppedPackets), bytes: Number(droppedBytes) });
    },
    addTargetLosses: lost("target", "on entry"),
    addNfLosses: lost("nf", "after an NF"),
    addNfCounters(labels, { entries, counters }) {
      const counted = entries.filter(({ packets }) => packets !== undefined);
      for (const { table, match, priority = "", packets = 0, bytes = 0 } of counted.slice(0, MAX_SERIES)) {
        const key = match ? Object.entries(match).map((field) => field.join("=")) : ["default"];
        entry({ ...labels, table, match: key.join(" "), priority: String(priority) }, { packets, bytes });
      }
      for (const { counter, index, ...count } of counters.slice(0, MAX_SERIES)) {
        cell({ ...labels, counter, index: String(index) }, count);
      }
      omitted.set(labels, Math.max(0, counted.length - MAX_SERIES) + Math.max(0, counters.length - MAX_SERIES));
    },
  };
}
