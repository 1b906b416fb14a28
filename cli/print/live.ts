import type { StreamLoss } from "../../agent/nf-switch/streams.ts";
import type { InflowRate, Inspection } from "../../controller/server/api/inspect.ts";
import type { LiveEntry } from "../../p4/entries/live-state.ts";
import type { Loss } from "../../p4/fabric/constants.ts";
import { formatBitRate, formatPacketRate } from "../../resources/rate.ts";
import { formatTable, pairs } from "./table.ts";

const LOSS_MEANINGS: Record<Loss | StreamLoss | "held", string> = {
  noRule: "dropped: no FlowRule matched, or the port is not listed",
  toController: "packets to its own controller: none was reading, or the port is not its cpuPort",
  digests: "digests for its own controller: none was reading, or they were past its share",
  throttled: "packets to its own controller: past its share",
  idleTimeouts: "idle timeouts for its own controller: none was reading",
  packetOuts: "packets from its own controller: past its share, or it was off its switch",
  looped: "dropped: too many passes or copies",
  tooLong: "dropped: grown by more than the switch allows",
  overMtu: "dropped: longer than the MTU of a Link or Endpoint, whose Events give the remedy",
  untrusted: "dropped: the fabric's own headers, from where they may not come",
  held: "dropped while its state was being carried",
};

function actionText({ action, actions }: LiveEntry): string {
  const calls = actions ?? (action ? [{ ...action, weight: 1 }] : []);
  return calls
    .map(({ name, parameters, weight }) => `${weight > 1 ? `${weight} x ` : ""}${name}(${pairs(parameters, ", ")})`)
    .join(" | ");
}

const matchText = ({ match }: LiveEntry): string => (match ? pairs(match) || "*" : "(default)");

export function formatEntries({ entries = [] }: Inspection): string {
  if (entries.length === 0) return "It has no table entries.";
  const rows = entries.map((entry) =>
    [entry.table, entry.priority, matchText(entry), actionText(entry), entry.packets, entry.bytes, entry.writtenBy].map(
      (cell) => String(cell ?? "-"),
    ),
  );
  return formatTable([["TABLE", "PRIORITY", "MATCH", "ACTION", "PACKETS", "BYTES", "WRITTEN BY"], ...rows]);
}

function formatRates(rates: readonly InflowRate[]): string {
  const rows = rates.map(({ deployment, replica, packetsPerSecond, bitsPerSecond }) => [
    replica ? `  ${replica}` : deployment,
    formatPacketRate(packetsPerSecond),
    formatBitRate(bitsPerSecond),
  ]);
  return formatTable([["INTO", "PACKETS", "BANDWIDTH"], ...rows]);
}

export function formatCounters({ counters = [], entries = [], losses = {}, traffic, rates }: Inspection): string {
  if (rates) return formatRates(rates);
  const rows = [
    ...(traffic
      ? [
          ["forwarded", traffic.packets, traffic.bytes],
          ["dropped", traffic.droppedPackets, traffic.droppedBytes],
        ]
      : []),
    ...counters.map(({ counter, index, packets, bytes }) => [`${counter}[${index}]`, packets, bytes]),
    ...entries
      .filter(({ packets }) => packets !== undefined)
      .map((entry) => [`${entry.table} ${matchText(entry)}`, entry.packets, entry.bytes]),
    ...Object.entries(losses).flatMap(([loss, packets]) =>
      packets > 0 ? [[LOSS_MEANINGS[loss as Loss] ?? loss, packets, "-"]] : [],
    ),
  ];
  if (rows.length === 0) return "Nothing has been counted.";
  return formatTable([["COUNTER", "PACKETS", "BYTES"], ...rows.map((row) => row.map(String))]);
}
