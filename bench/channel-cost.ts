// What detours, captures, and the ways to registers and to an NF's own controller, cost an ordinary pass on BMv2. The baseline is
// the pipeline that an earlier commit builds from the same programs. Release 551445d has none of them. It needs valgrind.
//
// Two processes with the same pipeline can differ in speed by far more than is to be measured, so instructions are counted.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildRelease } from "../test/upgrade/releases.ts";
import { markdownTable } from "./outage/markdown.ts";
import { builtin, byAgent, instructionsOf } from "./passes.ts";

const MAX_RATIO = 1.05;

const { values, positionals } = parseArgs({
  options: { against: { type: "string", default: "551445d" } },
  allowPositionals: true,
});
const released = await import(join(buildRelease(values.against), "dist/agent/agent.js"));

const CASES = [
  ["`firewall`, with no registers on the switch", "link", "firewall", "wire", "wire", "wire"],
  ["`firewall`, beside three NFs with registers", "link", "firewall", "stateful-firewall", "nat", "monitor"],
  ["`wire`, beside the same", "link", "wire", "stateful-firewall", "nat", "monitor"],
  ["`wire`, beside the same, and on over a link", "link to link", "wire", "stateful-firewall", "nat", "monitor"],
  ["`wire`, by itself, and on over a link", "link to link", "wire"],
  ["`wire`, by itself, from an Endpoint", "endpoint", "wire"],
  ["`wire`, by itself, from an Endpoint by a rule with a match", "matched", "wire"],
  ["`stateful-firewall`, beside three NFs", "link", "stateful-firewall", "firewall", "nat", "monitor"],
  ["`stateful-firewall`, Dedicated", "dedicated", "stateful-firewall"],
  ["`firewall`, Dedicated", "dedicated", "firewall"],
  ["`wire`, Dedicated", "dedicated", "wire"],
] as const;

// An argument picks the cases whose titles have it.
const rows = [];
for (const [title, route, ...names] of CASES.filter(([each]) => each.includes(positionals[0] ?? ""))) {
  const runs = [byAgent(names.map(builtin), route, released.startAgent), byAgent(names.map(builtin), route)];
  const [before, now] = await Promise.all(runs.map(instructionsOf));
  if (!(now / before <= MAX_RATIO)) process.exitCode = 1;
  rows.push([
    title,
    ...[before, now].map((count) => Math.round(count).toLocaleString("en")),
    (now / before).toFixed(3),
  ]);
}
console.log(markdownTable([["A pass through", `Instructions at ${values.against}`, "Now", "Ratio"], ...rows]));
