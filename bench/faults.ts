// Runs seeds of the fault suite, and prints counts by kind of fault. docs/faults.md describes it.
import { mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { availableSwitchKinds } from "../bmv2/lab/local-switch.ts";
import { FAULTS } from "../test/faults/faults.ts";
import { type Outcome, runSeeds } from "../test/faults/run-seeds.ts";
import { sandboxObstacle } from "../test/faults/sandbox.ts";
import { scheduleOf, storeOf } from "../test/faults/schedule.ts";
import { hasEtcd } from "../test/support/etcd.ts";

const command = new Command("bench/faults.ts")
  .argument("<seeds>", "FIRST..LAST, or one seed")
  .addOption(new Option("--switch <kind>", "the switch to run").choices(availableSwitchKinds()).default("embedded"))
  .addOption(new Option("--store <kind>", "only the seeds of one store").choices(["lmdb", "etcd"]))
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
const kindsOf = (seed: number): string[] => scheduleOf(seed).faults.map(({ kind }) => kind);

async function work(): Promise<void> {
  for (const batch of batches) {
    for await (const { log = [], ...outcome } of runSeeds({
      seeds: batch,
      switchKind: flags.switch,
      isEchoed: flags.verbose,
    })) {
      const { seed, failure } = outcome;
      outcomes.push(outcome);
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

function tally(some: readonly Outcome[]) {
  const on = (store: string): number => some.filter(({ seed }) => storeOf(seed) === store).length;
  return { lmdb: on("lmdb"), etcd: on("etcd"), failed: some.filter(({ failure }) => failure).length };
}
const rows = Object.keys(FAULTS).map((kind) => [
  kind,
  tally(outcomes.filter(({ seed }) => kindsOf(seed).includes(kind))),
]);
console.table(Object.fromEntries([...rows, ["all seeds", tally(outcomes)]]));
const totals: Record<string, number> = {};
for (const [name, count] of outcomes.flatMap(({ counts }) => Object.entries(counts)))
  totals[name] = (totals[name] ?? 0) + count;
console.table(totals);
const { failed } = tally(outcomes);
console.log(`${outcomes.length - failed} of ${outcomes.length} seeds passed, on the ${flags.switch} switch`);
process.exitCode = failed > 0 ? 1 : 0;
