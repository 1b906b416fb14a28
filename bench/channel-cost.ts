// What the ways to registers and to an NF's own controller cost an ordinary pass on BMv2. The baseline is the pipeline
// that release 551445d builds from the same programs, which has neither. It needs valgrind.
//
// Two processes with the same pipeline can differ in speed by far more than is to be measured, so instructions are counted.
import { join } from "node:path";
import { buildRelease } from "../test/upgrade/releases.ts";
import { markdownTable } from "./outage/markdown.ts";
import { builtin, byAgent, instructionsOf } from "./passes.ts";

const MAX_RATIO = 1.05;

const released = await import(join(buildRelease("551445d"), "dist/agent/agent.js"));

const CASES = [
  ["`firewall`, with no registers on the switch", "link", "firewall", "wire", "wire", "wire"],
  ["`firewall`, beside three NFs with registers", "link", "firewall", "stateful-firewall", "nat", "monitor"],
  ["`wire`, beside the same", "link", "wire", "stateful-firewall", "nat", "monitor"],
  ["`stateful-firewall`, beside three NFs", "link", "stateful-firewall", "firewall", "nat", "monitor"],
  ["`stateful-firewall`, Dedicated", "dedicated", "stateful-firewall"],
  ["`firewall`, Dedicated", "dedicated", "firewall"],
  ["`wire`, Dedicated", "dedicated", "wire"],
] as const;

// An argument picks the cases whose titles have it.
const rows = [];
for (const [title, from, ...names] of CASES.filter(([each]) => each.includes(process.argv[2] ?? ""))) {
  const runs = [byAgent(names.map(builtin), from, released.startAgent), byAgent(names.map(builtin), from)];
  const [before, now] = await Promise.all(runs.map(instructionsOf));
  if (!(now / before <= MAX_RATIO)) process.exitCode = 1;
  rows.push([
    title,
    ...[before, now].map((count) => Math.round(count).toLocaleString("en")),
    (now / before).toFixed(3),
  ]);
}
console.log(markdownTable([["A pass through", "Instructions before", "With the channel", "Ratio"], ...rows]));
