// Plays arriving and leaving graphs, and counts how many each method accepts. It fails if one breaks a limit.
// usage: npx tsx bench/arrivals.ts [--seeds 1,2,3] [--methods grc,solver,moves,controller] [--steps MILLIONS]
import { parseArgs } from "node:util";
import { throughController } from "./arrivals/controller.ts";
import { grc } from "./arrivals/grc.ts";
import { type Method, play, type Tally } from "./arrivals/play.ts";
import { withMoves, withoutMoves } from "./arrivals/solver.ts";
import { type Graph, generateWorkload } from "./arrivals/workload.ts";

const { values: flags } = parseArgs({
  options: {
    seeds: { type: "string", default: "1,2,3,4,5,6,7,8,9,10" },
    methods: { type: "string", default: "grc,solver,moves" },
    // How long `solver` and `moves` look for a cheaper placement. The default is as long as the controller does.
    steps: { type: "string" },
  },
});
const maxSteps = flags.steps === undefined ? undefined : 1e6 * Number(flags.steps);

const METHODS: Record<string, (network: Graph) => Method | Promise<Method>> = {
  grc: () => grc,
  solver: () => withoutMoves(maxSteps),
  moves: () => withMoves(maxSteps),
  controller: throughController,
};

const seeds = flags.seeds.split(",").map(Number);
const asked = new Set(flags.methods.split(","));
const methods = Object.entries(METHODS).filter(([name]) => asked.has(name));
const names = methods.map(([name]) => name);
if (!seeds.every(Number.isInteger) || methods.length < asked.size || !((maxSteps ?? 1) > 0)) {
  console.error(
    `usage: npx tsx bench/arrivals.ts [--seeds 1,2,3] [--methods ${Object.keys(METHODS)}] [--steps MILLIONS]`,
  );
  process.exit(2);
}

const printRow = (...cells: (string | number)[]) => console.log(`| ${cells.join(" | ")} |`);
const describe = ({ accepted, moves }: Tally) => (moves > 0 ? `${accepted} (${moves} moves)` : `${accepted}`);

printRow("Seed", ...names);
printRow("---", ...names.map(() => "---"));
const totals = new Map(names.map((name) => [name, 0]));
for (const seed of seeds) {
  const workload = generateWorkload(seed);
  const cells: string[] = [];
  for (const [name, create] of methods) {
    const tally = await play(workload, await create(workload.network));
    totals.set(name, (totals.get(name) ?? 0) + tally.accepted);
    cells.push(describe(tally));
  }
  printRow(seed, ...cells);
}
printRow("Mean", ...[...totals.values()].map((total) => (total / seeds.length).toFixed(1)));
const baseline = totals.get("grc");
if (baseline) printRow("Times GRC", ...[...totals.values()].map((total) => (total / baseline).toFixed(3)));
