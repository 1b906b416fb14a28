import { type Command, Option } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { clearScreen, printable } from "../../base/terminal.ts";
import { connect } from "../../client/rpc.ts";
import { parseDuration } from "../../resources/quantity.ts";
import { matchFlag, PORT_HELP, type PortFlags, parseCount, requestFor } from "../capture/flags.ts";
import { asFlag, namespaceOf, outputFlag, withClientFlags } from "../flags.ts";
import { formatData } from "../print/data.ts";
import { watchFleet } from "../top/fleet.ts";
import { type PortFlows, watchFlows } from "../top/flows.ts";
import { formatFleetRates, formatFlows } from "../top/print.ts";

interface Flags extends PortFlags {
  allNamespaces?: true;
  count?: number;
  interval: number;
  limit: number;
  output?: "json" | "yaml";
}

const KEPT_WARNINGS = 4;

const EXAMPLES = `
On a terminal it runs until it is interrupted. In a pipe, or with -o, it prints once unless --count asks for more.

Examples:
  p4fleet top
  p4fleet top fw:in --match protocol=udp
  p4fleet top h1 --interval 10s -o json`;

export function define(command: Command): void {
  withClientFlags(command)
    .description("show live rates by target, link, NF and rule, or a port's largest flows")
    .argument("[port]", PORT_HELP)
    .option("-A, --all-namespaces", "show the NFs and rules of every namespace")
    .option("-c, --count <n>", "stop after this many intervals", asFlag(parseCount))
    .addOption(
      new Option("--interval <duration>", "the time that each rate is taken over")
        .default(2000, "2s")
        .argParser(asFlag(parseInterval)),
    )
    .option("--limit <n>", "the most rows of each table", asFlag(parseCount), 10)
    .addOption(matchFlag())
    .addOption(outputFlag("json", "yaml"))
    .addHelpText("after", EXAMPLES)
    .action((port: string | undefined, flags: Flags) => {
      const { interval, limit, allNamespaces = false } = flags;
      if (port !== undefined) return showFlows(port, flags);
      if (flags.match) throw invalid("--match picks among one port's flows; name a port, such as fw:in");
      const namespace = allNamespaces ? undefined : namespaceOf(flags);
      const rates = watchFleet(connect(flags), namespace, interval);
      return show(rates, (each) => formatFleetRates(each, limit, allNamespaces), flags);
    });
}

const isLive = ({ output }: Flags): boolean => process.stdout.isTTY && !output;

/** A terminal is cleared for each update, so there the latest warnings are repeated below the flows. */
function showFlows(port: string, flags: Flags): Promise<void> {
  let kept: string[] = [];
  function warn(text: string): void {
    const line = `warning: ${printable(text)}`;
    console.error(line);
    if (isLive(flags)) kept = [...kept, `${new Date().toTimeString().slice(0, 8)} ${line}`].slice(-KEPT_WARNINGS);
  }
  const format = (flows: PortFlows): string => `${formatFlows(flows, flags.limit)}\n\n${kept.join("\n")}`.trimEnd();
  return show(watchFlows(requestFor(port, flags), flags.interval, warn), format, flags);
}

async function show<T>(updates: AsyncIterable<T>, format: (update: T) => string, flags: Flags): Promise<void> {
  const { count = isLive(flags) ? Number.POSITIVE_INFINITY : 1, output } = flags;
  let shown = 0;
  for await (const update of updates) {
    if (isLive(flags)) clearScreen();
    else if (shown > 0) console.log(output === "yaml" ? "---" : "");
    console.log(output ? formatData(update, output) : format(update));
    if (++shown === count) return;
  }
}

function parseInterval(text: string): number {
  const ms = parseDuration(text, "s");
  if (ms >= 500 && ms <= 3_600_000) return ms;
  throw invalid("write a time from 500ms to 1h, such as 5s");
}
