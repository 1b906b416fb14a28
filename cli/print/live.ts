import type { InflowRate, Inspection } from "../../controller/server/api/inspect.ts";
import type { Direction } from "../../controller/server/api/link-load.ts";
import { actionText, matchText } from "../../p4/entries/live-text.ts";
import { meaningOf } from "../../p4/fabric/losses.ts";
import { formatBitRate, formatPacketRate } from "../../resources/rate.ts";
import { formatTable } from "./table.ts";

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

function formatDirections(directions: readonly Direction[]): string {
  const rows = directions.map(({ from, to, rate, packets, bytes, overMtuPackets }) => [
    from,
    to,
    ...(rate ? [formatBitRate(rate.bitsPerSecond), formatPacketRate(rate.packetsPerSecond)] : ["unknown", "unknown"]),
    ...[packets, bytes, overMtuPackets].map((count) => String(count ?? "-")),
  ]);
  const errors = directions.flatMap(({ from, error }) => (error ? [`From ${from}: ${error}`] : []));
  return [formatTable([["FROM", "TO", "BANDWIDTH", "RATE", "PACKETS", "BYTES", "OVER MTU"], ...rows]), ...errors].join(
    "\n",
  );
}

export function formatCounters(live: Inspection): string {
  const { counters = [], entries = [], losses = {}, traffic, received, rates, directions } = live;
  if (directions) return formatDirections(directions);
  if (rates) return formatRates(rates);
  const rows = [
    ...(traffic
      ? [
          ["forwarded", traffic.packets, traffic.bytes],
          ["dropped", traffic.droppedPackets, traffic.droppedBytes],
        ]
      : []),
    ...(received ? [["received", received.packets, received.bytes]] : []),
    ...counters.map(({ counter, index, packets, bytes }) => [`${counter}[${index}]`, packets, bytes]),
    ...entries
      .filter(({ packets }) => packets !== undefined)
      .map((entry) => [`${entry.table} ${matchText(entry)}`, entry.packets, entry.bytes]),
    ...Object.entries(losses).flatMap(([loss, packets]) => (packets > 0 ? [[meaningOf(loss), packets, "-"]] : [])),
  ];
  if (rows.length === 0) return "Nothing has been counted.";
  return formatTable([["COUNTER", "PACKETS", "BYTES"], ...rows.map((row) => row.map(String))]);
}
