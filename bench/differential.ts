// Compares every compiled program in a folder, alone, linked and across a push, packet by packet. See docs/sharing.md.
import { parseArgs } from "node:util";
import { messageOf } from "../base/fleet-error.ts";
import { availableSwitchKinds } from "../bmv2/lab/local-switch.ts";
import { createComparer, type Totals, type Verdict } from "../test/differential/compare.ts";
import { namesIn, readSubject } from "../test/differential/folder.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seed: { type: "string", default: "1" }, packets: { type: "string", default: "100" } },
});
const [folder, ...chosen] = positionals;
const [seed, packets] = [Number(values.seed), Number(values.packets)];
if (!folder || !Number.isInteger(seed) || !Number.isInteger(packets)) {
  console.error("usage: npx tsx bench/differential.ts FOLDER [NAME...] [--seed N] [--packets N]");
  process.exit(2);
}

const describe = ({ packets, outputs, hits, counters, cells, unsafe }: Totals): string =>
  `${packets} packets, ${outputs} outputs, ${hits} table hits, ${counters} counters, ${cells} register cells, ${unsafe} packets left out`;

console.log(`Alone, linked and Dedicated on ${availableSwitchKinds().join(" and ")}, seed ${seed}`);
const comparer = createComparer({ seed, packets });
const verdicts: Verdict[] = [];
for (const name of chosen.length > 0 ? chosen : namesIn(folder).filter((each) => each !== "fabric")) {
  const verdict = await (async () => comparer.compare(readSubject(folder, name)))().catch(
    (error): Verdict => ({ outcome: "differs", reason: `it could not be compared: ${messageOf(error)}` }),
  );
  verdicts.push(verdict);
  const detail =
    verdict.outcome === "agrees" ? [describe(verdict.totals), ...verdict.edits].join(", ") : verdict.reason;
  console.log(`${verdict.outcome.padEnd(7)} ${name}: ${detail.replaceAll("\n", "\n        ")}`);
}
await comparer.stop();

const agreed = verdicts.filter((verdict) => verdict.outcome === "agrees");
const count = (outcome: Verdict["outcome"]): number => verdicts.filter((each) => each.outcome === outcome).length;
const edited = (edit: "pinned" | "zeroed"): number => agreed.filter(({ edits }) => edits.includes(edit)).length;
const sum = (key: keyof Totals): [string, number] => [key, agreed.reduce((all, { totals }) => all + totals[key], 0)];
const totals = Object.fromEntries((["packets", "outputs", "hits", "counters", "cells", "unsafe"] as const).map(sum));
console.log(`
${verdicts.length} programs: ${agreed.length} agree, ${count("refused")} are refused, ${count("differs")} differ.
Of those that agree, ${agreed.filter((each) => each.hasRegisters).length} have registers and ran across pushes too, ${edited("pinned")} ran with time, queues and random numbers pinned, ${edited("zeroed")} with invalid headers zeroed, and ${agreed.filter((each) => each.totals.outputs === 0).length} sent no frame.
In each run: ${describe(totals as unknown as Totals)}.`);
process.exitCode = verdicts.length === 0 || count("differs") > 0 ? 1 : 0;
