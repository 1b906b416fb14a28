import { addRates, formatBitRate, formatPacketRate, type Rate } from "../../resources/rate.ts";
import { formatTable } from "../print/table.ts";
import type { FleetRates } from "./fleet.ts";
import type { PortFlows } from "./flows.ts";

const cellsOf = (rate: Rate | undefined): string[] =>
  rate ? [formatBitRate(rate.bitsPerSecond), formatPacketRate(rate.packetsPerSecond)] : ["unknown", ""];

/** A table with the busiest first, of at most `most` rows and a line for the rest. An empty one is left out. */
function busiest<T>(
  heads: readonly string[],
  items: readonly T[],
  most: number,
  rateOf: (item: T) => Rate | undefined,
  rowOf: (item: T) => string[],
): string[] {
  const sorted = items.toSorted((a, b) => (rateOf(b)?.bitsPerSecond ?? 0) - (rateOf(a)?.bitsPerSecond ?? 0));
  const rest = items.length > most ? `\nand ${items.length - most} more, which --limit shows` : "";
  return items.length > 0 ? [formatTable([heads, ...sorted.slice(0, most).map(rowOf)]) + rest] : [];
}

export function formatFleetRates(rates: FleetRates, most: number, withNamespaces: boolean): string {
  const { targets = [], links = [], functions, rules } = rates;
  const label = ({ namespace, name }: (typeof functions | typeof rules)[number]): string =>
    withNamespaces ? `${namespace}/${name}` : name;
  const errors = new Set([...targets, ...links, ...rules].flatMap(({ error }) => error ?? []));
  const sections = [
    busiest(
      ["TARGET", "RECEIVED", ""],
      targets,
      most,
      ({ received }) => received,
      ({ name, received }) => [name, ...cellsOf(received)],
    ),
    busiest(
      ["LINK", "FROM", "TO", "CARRIED", ""],
      links,
      most,
      ({ rate }) => rate,
      ({ name, from, to, rate }) => [name, from, to, ...cellsOf(rate)],
    ),
    busiest(
      ["NF", "IN", "", "OUT", ""],
      functions,
      most,
      (each) => each.in,
      (each) => [label(each), ...cellsOf(each.in), ...cellsOf(each.out)],
    ),
    busiest(
      ["RULE", "FROM", "TO", "FORWARDED", "", "DROPPED", ""],
      rules,
      most,
      ({ forwarded, dropped }) => forwarded && dropped && addRates(forwarded, dropped),
      (rule) => [label(rule), rule.from, rule.to ?? "DROP", ...cellsOf(rule.forwarded), ...cellsOf(rule.dropped)],
    ),
    errors.size > 0 ? [[...errors].map((error) => `Unknown: ${error}`).join("\n")] : [],
    rates.targets ? [] : ["Targets and links carry every tenant's traffic, and only an admin sees their rates."],
  ].flat();
  return sections.join("\n\n") || "There are no targets yet.";
}

export function formatFlows({ port, oneIn, flows, ...total }: PortFlows, most: number): string {
  const basis = oneIn > 1 ? `estimated from 1 frame in ${Math.round(oneIn * 10) / 10}` : "from every frame";
  const table = busiest(
    ["WAY", "SOURCE", "DESTINATION", "PROTOCOL", "RATE", "", "SHARE"],
    flows,
    most,
    (flow) => flow,
    (flow) => [
      `${flow.direction} ${port}`,
      flow.source,
      flow.destination,
      flow.protocol,
      ...cellsOf(flow),
      `${Math.round((100 * flow.bitsPerSecond) / total.bitsPerSecond)}%`,
    ],
  );
  return [`${port}: ${cellsOf(total).join(", ")}, ${basis}`, ...table].join("\n\n");
}
