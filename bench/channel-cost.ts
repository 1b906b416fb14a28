// What the way to registers costs an ordinary pass on BMv2. The baseline is the pipeline that release 551445d builds
// from the same programs, which has none. Two processes with one pipeline differ by a few percent, so each side has several.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildRelease } from "../test/upgrade/releases.ts";
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";
import { builtin, byAgent, inTurns, median } from "./passes.ts";

const { values } = parseArgs({ options: { rounds: { type: "string", default: "9" } } });
const PAIRS = 3;
const MAX_SLOWDOWN = 1.05;

const released = await import(join(buildRelease("551445d"), "dist/agent/agent.js"));

const CASES = [
  ["`firewall`, with no registers on the switch", "link", "firewall", "wire", "wire", "wire"],
  ["`firewall`, beside three NFs with registers", "link", "firewall", "stateful-firewall", "nat", "monitor"],
  ["`wire`, beside the same", "link", "wire", "stateful-firewall", "nat", "monitor"],
  ["`stateful-firewall`, beside three NFs", "link", "stateful-firewall", "firewall", "nat", "monitor"],
  ["`stateful-firewall`, Dedicated", "dedicated", "stateful-firewall"],
] as const;

const rows = [];
for (const [title, from, ...names] of CASES) {
  const pair = [byAgent(names.map(builtin), from, released.startAgent), byAgent(names.map(builtin), from)];
  const rounds = await inTurns(Array(PAIRS).fill(pair).flat(), Number(values.rounds));
  const pairs = rounds.flatMap((round) => Array.from({ length: PAIRS }, (_, at) => round.slice(2 * at)));
  const slowdown = median(pairs.map(([before, now]) => before.perSecond / now.perSecond));
  const byCpu = median(pairs.map(([before, now]) => now.cpuUs / before.cpuUs));
  if (slowdown > MAX_SLOWDOWN) process.exitCode = 1;
  rows.push([title, Math.round(median(pairs.map(([, now]) => now.perSecond))), slowdown.toFixed(2), byCpu.toFixed(2)]);
}
console.log(`${describeMachine()}\nMedians of ${values.rounds} rounds on each of ${PAIRS} pairs of switches.\n`);
console.log(markdownTable([["A pass through", "Packets/s", "Time, over the baseline's", "CPU time"], ...rows]));
