// Runs seeds of the fault suite, and prints counts by kind of fault. docs/faults.md describes it.
import { mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { groupBy } from "../base/group-by.ts";
import { availableSwitchKinds } from "../bmv2/lab/local-switch.ts";
import { FAULTS } from "../test/faults/faults.ts";
import { GRABS } from "../test/faults/greedy-tenant.ts";
import { type Outcome, runSeeds } from "../test/faults/run-seeds.ts";
import { sandboxObstacle } from "../test/faults/sandbox.ts";
import { scheduleOf, storeOf } from "../test/faults/schedule.ts";
import { BOUNDS, isLate, MAX_SILENCE_MS, type RoundOutcome } from "../test/faults/state/rounds.ts";
import { roundsOf } from "../test/faults/state/schedule.ts";
import { hasEtcd } from "../test/support/etcd.ts";

const command = new Command("bench/faults.ts")
  .argument("<seeds>", "FIRST..LAST, or one seed")
  .addOption(new Option("--switch <kind>", "the switch to run").choices(availableSwitchKinds()).default("embedded"))
  .addOption(new Option("--store <kind>", "only the seeds of one store").choices(["lmdb", "etcd"]))
  .option("--state", "aim the faults into transfers and relinks of NFs with state")
  .option("--clusters <n>", "how many run at once", Number, 3)
  .option("--batch <n>", "how many seeds one cluster plays", Number, 10)
  .option("--logs <dir>", "where the logs of failed seeds go", join(tmpdir(), "p4fleet-fault-logs"))
  .option("--verbose", "print what every process logs, as it does")
  .parse();
const flags = command.opts();
const [, first, last = first] = /^(\d+)(?:\.\.(\d+))?$/.exec(command.args[0]) ?? [];
if (!(Number(first) <= Number(last))) command.error("write the seeds as FIRST..LAST, such as 1..200");
if (![flags.clusters, flags.batch].every((count) => Number.isInteger(count) && count > 0))
  command.error("--clusters and --batch take a whole number above 0");
const obstacle = sandboxObstacle();
if (obstacle) command.error(`the fault suite cannot run here: ${obstacle}`);

const seeds = Array.from({ length: Number(last) - Number(first) + 1 }, (_, at) => Number(first) + at);
if (!hasEtcd) console.log("etcd is not on PATH, so every third seed is skipped");
const batches = (hasEtcd ? ["etcd", "lmdb"] : ["lmdb"])
  .filter((store) => store === (flags.store ?? store))
  .flatMap((store) => {
    const own = seeds.filter((seed) => storeOf(seed) === store);
    return Array.from({ length: Math.ceil(own.length / flags.batch) }, () => own.splice(0, flags.batch));
  })
  .sort((a, b) => a[0] - b[0])
  .values();

const outcomes: Outcome[] = [];
const kindsOf = (seed: number): string[] =>
  (flags.state ? roundsOf(seed) : scheduleOf(seed).faults).map(({ kind }) => kind);
const grabOf = (seed: number): string | undefined => (flags.state ? undefined : scheduleOf(seed).calm.grab);

/** The suite itself only measures the times, since a loaded machine must not fail `npm test`. */
function lateness({ rounds = [] }: Outcome): string | undefined {
  const late = rounds
    .filter(isLate)
    .map(({ summary, silentMs, bound }) => `${summary}: silent for ${silentMs} ms ${bound}`);
  return late.length > 0 ? `${late.join("; ")}. The limit is ${MAX_SILENCE_MS} ms` : undefined;
}

async function work(): Promise<void> {
  for (const batch of batches) {
    for await (const { log = [], ...outcome } of runSeeds({
      seeds: batch,
      switchKind: flags.switch,
      isAimed: flags.state,
      isEchoed: flags.verbose,
    })) {
      const { seed, failure = outcome.disturbance ?? lateness(outcome) } = outcome;
      outcomes.push({ ...outcome, failure });
      console.log(`seed ${seed} ${failure ? "FAILED" : "passed"} on ${storeOf(seed)}: ${kindsOf(seed).join(", ")}`);
      const file = join(flags.logs, `${flags.switch}-${seed}.log`);
      if (failure) {
        console.log(`  ${failure}\n  Its cluster began with seed ${batch[0]} or later. The log is ${file}`);
        mkdirSync(flags.logs, { recursive: true });
        writeFileSync(file, `${log.join("\n")}\n`);
      }
    }
  }
}
await Promise.all(Array.from({ length: flags.clusters }, work));

function summarize(some: readonly Outcome[]) {
  const on = (store: string): number => some.filter(({ seed }) => storeOf(seed) === store).length;
  return { lmdb: on("lmdb"), etcd: on("etcd"), failed: some.filter(({ failure }) => failure).length };
}
const rows = Object.keys(FAULTS).map((kind) => [
  kind,
  summarize(outcomes.filter(({ seed }) => kindsOf(seed).includes(kind))),
]);
const grabs = Object.keys(flags.state ? {} : GRABS).map((grab) => [
  `greedy for ${grab}`,
  summarize(outcomes.filter(({ seed }) => grabOf(seed) === grab)),
]);
console.table(Object.fromEntries([...rows, ...grabs, ["all seeds", summarize(outcomes)]]));
const totals: Record<string, number> = {};
for (const [name, count] of outcomes.flatMap(({ counts }) => Object.entries(counts)))
  totals[name] = (totals[name] ?? 0) + count;
console.table(totals);

function printRoundsBy(key: (round: RoundOutcome) => string): void {
  const groups = groupBy(
    outcomes.flatMap(({ rounds = [] }) => rounds),
    key,
  );
  const rows = [...groups]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([name, rounds]) => {
      const worst = (bound: RoundOutcome["bound"]): number =>
        Math.max(0, ...rounds.filter((round) => round.bound === bound).map(({ silentMs }) => silentMs));
      const reset = rounds.filter(({ wasReset }) => wasReset).length;
      const times = Object.fromEntries(BOUNDS.map((bound) => [`worst ms ${bound}`, worst(bound)]));
      return [
        name,
        {
          faults: rounds.length,
          exact: rounds.length - reset,
          reset,
          reordered: rounds.filter(({ wasReordered }) => wasReordered).length,
          late: rounds.filter(isLate).length,
          ...times,
        },
      ];
    });
  console.table(Object.fromEntries(rows));
}
if (flags.state) for (const key of ["stage", "change", "fault"] as const) printRoundsBy((round) => round[key]);
const { failed } = summarize(outcomes);
console.log(`${outcomes.length - failed} of ${outcomes.length} seeds passed, on the ${flags.switch} switch`);
process.exitCode = failed > 0 ? 1 : 0;
