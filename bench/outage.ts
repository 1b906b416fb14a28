// Measures the packets that a chain loses when its switch is killed and it has no standby, on BMv2 in Mininet,
// at a true 500 packets/s. The baseline is the same traffic with no fault. It needs root and `npm run build`.
//
//   npx tsx bench/outage.ts [TRIALS]
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";
import { startSite } from "./outage/site.ts";
import { kills, noFaults, STAGES, type Trial } from "./outage/trials.ts";

const TRIALS = Number(process.argv[2] ?? 20);
const [AIM_MS, LIMIT_MS] = [250, 1000];
const FAULTS = { "No fault": noFaults, "Switch killed": kills };

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] ?? 0) + (sorted[sorted.length >> 1] ?? 0)) / 2;
}

function outageRow([name, trials]: [string, Trial[]]): (string | number)[] {
  const [lost, outagesMs] = [trials.map((trial) => trial.lost), trials.map((trial) => trial.outageMs)];
  const within = (ms: number): string => `${outagesMs.filter((each) => each <= ms).length} of ${trials.length}`;
  return [
    name,
    sum(trials.map(({ sent }) => sent)),
    median(lost),
    Math.max(...lost),
    `${Math.round(median(outagesMs))} ms`,
    `${Math.max(...outagesMs)} ms`,
    within(AIM_MS),
    within(LIMIT_MS),
  ];
}

function stageRow([name, trials]: [string, Trial[]]): string[] {
  const times = STAGES.map((stage) => trials.flatMap(({ stagesMs }) => stagesMs[stage] ?? []));
  return [name, ...times.map((ms) => (ms.length > 0 ? `${Math.round(median(ms))} ms` : ""))];
}

if (!Number.isInteger(TRIALS) || TRIALS < 1) throw new Error("give the number of trials, such as 20");
const site = await startSite();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => site.dispose().finally(() => process.exit(1)));
try {
  const results: [string, Trial[]][] = [];
  for (const [name, run] of Object.entries(FAULTS)) {
    const trials: Trial[] = [];
    for await (const trial of run(site, TRIALS)) {
      const stages = Object.entries(trial.stagesMs).map(([stage, ms]) => `, ${stage.toLowerCase()} ${ms}`);
      console.error(`${name} ${trials.push(trial)}: ${trial.lost} lost in ${trial.outageMs} ms${stages.join("")}`);
    }
    results.push([name, trials]);
  }

  const heading = ["Fault", "Sent in all", "Median lost", "Most lost", "Median outage", "Longest"];
  console.log(`${describeMachine()}\n`);
  console.log(markdownTable([[...heading, `Within ${AIM_MS} ms`, "Within 1 s"], ...results.map(outageRow)]));
  console.log(`\n${markdownTable([["Median of", ...STAGES], ...results.slice(1).map(stageRow)])}`);
  console.log("\nKubernetes' defaults wait about 350 s before they replace the pods of a dead node.");
  process.exitCode = results.every(([, trials]) => trials.every(({ outageMs }) => outageMs <= LIMIT_MS)) ? 0 : 1;
} finally {
  await site.dispose();
}
