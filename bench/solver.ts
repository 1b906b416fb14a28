// Runs the placement solver beside HiGHS on generated cases, and exits 1 if an answer is wrong.
// usage: npx tsx bench/solver.ts [FIRST_SEED] [SEEDS_PER_SHAPE] [PART_OF_ROW_NAME]
import { cpus } from "node:os";
import { at } from "../controller/scheduler/solver/indexed.ts";
import type { Answer, Problem } from "../controller/scheduler/solver/problem.ts";
import { solve, solveInSlices } from "../controller/scheduler/solver/solve.ts";
import { audit } from "../test/controller/solver/audit.ts";
import { generateService, type Shape } from "../test/controller/solver/generate.ts";
import { knownCases } from "../test/controller/solver/known-cases.ts";
import { solveMilp } from "../test/controller/solver/milp.ts";

const SMALL: Record<string, Shape> = {
  "5 on 4": { targets: 4, functions: 5 },
  "8 on 16": { targets: 16, functions: 8 },
  "10 on 40": { targets: 40, functions: 10 },
  "10 on 40, tree graph": { targets: 40, functions: 10, graph: "tree" },
  "10 on 40, 2 hops a link": { targets: 40, functions: 10, maxHops: 2 },
  "10 on 40, links 90% full": { targets: 40, functions: 10, headroom: 0.1 },
  "4 x 2 replicas on 16": { targets: 16, functions: 4, replicas: 2 },
};

const LARGE: Record<string, Shape> = {
  "24 on 250": { targets: 250, functions: 24 },
  "24 on 250, tree graph": { targets: 250, functions: 24, graph: "tree" },
  "24 on 250, links 88% full": { targets: 250, functions: 24, headroom: 0.12 },
  "8 x 3 replicas on 250": { targets: 250, functions: 8, replicas: 3 },
};

const SMALL_LIMIT_SECONDS = 20;
const LARGE_LIMIT_SECONDS = 5;
/** HiGHS is far off on the large cases, so the best known cost mostly comes from a longer run of the solver. */
const REFERENCE_STEPS = 800_000_000;
const WARM_UP = { seeds: 40, maxSteps: 2_000_000 };
const ROUNDING = 1e-4;

const USAGE = "usage: npx tsx bench/solver.ts [FIRST_SEED] [SEEDS_PER_SHAPE] [PART_OF_ROW_NAME]";
const [firstSeed = 101, seedCount = 5] = process.argv.slice(2, 4).map(Number);
const isWanted = (name: string) => name.includes(process.argv[4] ?? "");
if (!Number.isInteger(firstSeed) || !Number.isInteger(seedCount) || seedCount < 1) {
  console.error(USAGE);
  process.exit(2);
}

const generate = (shape: Shape) =>
  Array.from({ length: seedCount }, (_, index) => generateService(firstSeed + index, shape));
const costOf = (answer: Answer) => (answer.kind === "placed" ? answer.cost : Infinity);
const isProved = (answer: Answer) => (answer.kind === "placed" ? answer.optimal : answer.kind !== "out-of-steps");
const quantile = (values: number[], share: number) =>
  at(
    values.toSorted((a, b) => a - b),
    Math.floor(share * (values.length - 1)),
  );
const median = (values: number[]) => quantile(values, 0.5);
const figure = (value: number) => Number(value.toPrecision(3));
const shareOf = (flags: boolean[]) => `${flags.filter(Boolean).length}/${flags.length}`;
const printRow = (...cells: (string | number)[]) => console.log(`| ${cells.join(" | ")} |`);

function printHeading(...titles: string[]): void {
  console.log();
  printRow(...titles);
  printRow(...titles.map(() => "---"));
}

/** How long each slice of work held the event loop. */
const slicesMs: number[] = [];

function runOnce(problem: Problem): { answer: Answer; elapsedMs: number } {
  const slices = solveInSlices(problem);
  for (const start = performance.now(); ; ) {
    const before = performance.now();
    const slice = slices.next();
    if (slice.done) return { answer: slice.value, elapsedMs: performance.now() - start };
    slicesMs.push(performance.now() - before);
  }
}

/** Solves and audits a problem. A short run is timed as the median of five. */
function measure(problem: Problem, rivalCost: number) {
  const { answer, elapsedMs } = runOnce(problem);
  const repeats = Array.from({ length: elapsedMs < 100 ? 4 : 0 }, () => runOnce(problem).elapsedMs);
  const proved = isProved(answer);
  const faults = answer.kind === "placed" ? audit(problem, answer) : [];
  if (proved && rivalCost < costOf(answer) - ROUNDING) faults.push(`claims a proof, but ${rivalCost} is possible`);
  for (const fault of faults) console.error(`wrong answer: ${fault}`);
  if (faults.length > 0) process.exitCode = 1;
  return { answer, cost: costOf(answer), proved, elapsedMs: median([elapsedMs, ...repeats]) };
}

function compareSmall(name: string, shape: Shape): void {
  const runs = generate(shape).map((problem) => {
    const highs = solveMilp(problem, SMALL_LIMIT_SECONDS);
    return { highs, ours: measure(problem, highs.cost) };
  });
  const speedups = runs.map(({ highs, ours }) => highs.elapsedMs / ours.elapsedMs);
  printRow(
    name,
    shareOf(runs.map(({ highs, ours }) => ours.cost <= highs.cost + ROUNDING)),
    shareOf(runs.map(({ ours }) => ours.proved)),
    shareOf(runs.map(({ highs }) => highs.proved)),
    figure(median(runs.map(({ ours }) => ours.elapsedMs))),
    figure(median(runs.map(({ highs }) => highs.elapsedMs))),
    figure(median(speedups)),
    figure(Math.min(...speedups)),
  );
}

function compareLarge(name: string, cases: { problem: Problem; cost?: number }[]): void {
  const runs = cases.map(({ problem, cost = Infinity }) => {
    const highs = solveMilp(problem, LARGE_LIMIT_SECONDS);
    const ours = measure(problem, Math.min(cost, highs.cost));
    const longer = ours.proved ? ours.answer : solve(problem, { maxSteps: REFERENCE_STEPS });
    const best = Math.min(cost, highs.cost, ours.cost, costOf(longer));
    const gap = (found: number) => (found <= best + ROUNDING ? 0 : 100 * (found / best - 1));
    return { ...ours, gap: gap(ours.cost), highsGap: gap(highs.cost), isBestProved: isProved(longer) };
  });
  printRow(
    name,
    shareOf(runs.map(({ cost }) => cost < Infinity)),
    shareOf(runs.map(({ gap }) => gap <= 2)),
    `${figure(Math.max(...runs.map(({ gap }) => gap)))}%`,
    shareOf(runs.map(({ proved }) => proved)),
    shareOf(runs.map(({ isBestProved }) => isBestProved)),
    figure(median(runs.map(({ elapsedMs }) => elapsedMs))),
    figure(Math.max(...runs.map(({ elapsedMs }) => elapsedMs))),
    `${figure(median(runs.map(({ highsGap }) => highsGap)))}%`,
  );
}

console.log(
  `${cpus()[0]?.model}, ${cpus().length} cores, Node ${process.version}, ${seedCount} seeds from ${firstSeed}`,
);
// Times are those of a controller that has run for a while, so V8 first gets to compile the code that each shape needs.
for (let seed = 1; seed <= WARM_UP.seeds; seed++)
  for (const shape of Object.values(SMALL)) solve(generateService(-seed, shape), { maxSteps: WARM_UP.maxSteps });
solveMilp(generateService(0, { targets: 16, functions: 6 }));

printHeading(
  "Functions on targets",
  "Cost ≤ HiGHS",
  "Proved",
  "HiGHS proved",
  "ms",
  "HiGHS ms",
  "Speedup",
  "Least speedup",
);
for (const [name, shape] of Object.entries(SMALL)) if (isWanted(name)) compareSmall(name, shape);

printHeading(
  "Functions on targets",
  "Placed",
  "Within 2%",
  "Worst gap",
  "Proved",
  "Best known proved",
  "ms",
  "Most ms",
  `HiGHS gap at ${LARGE_LIMIT_SECONDS} s`,
);
for (const known of knownCases())
  if (known.problem.targets.length > 40 && isWanted(known.file)) compareLarge(known.file, [known]);
for (const [name, shape] of Object.entries(LARGE).filter(([name]) => isWanted(name)))
  compareLarge(
    name,
    generate(shape).map((problem) => ({ problem })),
  );

if (slicesMs.length > 0) {
  const [middle, high, longest] = [0.5, 0.99, 1].map((share) => figure(quantile(slicesMs, share)));
  console.log(
    `\nA slice holds the event loop for ${middle} ms (median), ${high} ms (99th percentile), ${longest} ms at most.`,
  );
}
