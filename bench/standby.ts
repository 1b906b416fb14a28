// Measures what a stateful firewall and a NAT lose when their switch or its whole host dies, with a standby each and
// with none. It runs on BMv2 in Mininet, at a true 500 packets/s, and needs root and `npm run build`.
//
//   npx tsx bench/standby.ts [TRIALS [BASELINE_TRIALS [PART OF A FAULT'S NAME]]]
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";
import { CONNECTIONS, startSite } from "./standby/site.ts";
import { type Fault, type Trial, trial } from "./standby/trials.ts";

const TRIALS = Number(process.argv[2] ?? 20);
const BASELINE_TRIALS = Number(process.argv[3] ?? TRIALS);
const ONLY = process.argv[4] ?? "";

/** Each with the median outage that a standby is to stay under. */
const FAULTS: Record<string, Fault & { readonly aimMs: number }> = {
  "Switch killed": { parts: ["switch"], signal: "SIGKILL", aimMs: 100 },
  "Host killed": { parts: ["agent", "switch"], signal: "SIGKILL", aimMs: 300 },
  "Host stopped": { parts: ["agent", "switch"], signal: "SIGSTOP", aimMs: 300 },
};

function median(trials: readonly Trial[], key: Exclude<keyof Trial, "didTcpSurvive">): number {
  const sorted = trials.map((each) => each[key]).sort((a, b) => a - b);
  return Math.round(((sorted[(sorted.length - 1) >> 1] ?? 0) + (sorted[sorted.length >> 1] ?? 0)) / 2);
}

function row(name: string, standbys: number, trials: readonly Trial[]): (string | number)[] {
  const times = [
    median(trials, "outageMs"),
    Math.max(...trials.map(({ outageMs }) => outageMs)),
    median(trials, "detectionMs"),
    median(trials, "slowestMs"),
  ];
  const survived = `${trials.filter(({ didTcpSurvive }) => didTcpSurvive).length} of ${trials.length}`;
  return [name, standbys, median(trials, "lost"), ...times.map((ms) => `${ms.toLocaleString("en")} ms`), survived];
}

if (![TRIALS, BASELINE_TRIALS].every((count) => Number.isInteger(count) && count >= 0))
  throw new Error("give the numbers of trials, such as 20");
const site = await startSite();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => site.dispose().finally(() => process.exit(1)));
try {
  const rows: (string | number)[][] = [];
  for (const [standbys, count] of [
    [1, TRIALS],
    [0, BASELINE_TRIALS],
  ] as const) {
    if (count === 0) continue;
    await site.setStandbys(standbys);
    for (const [name, fault] of Object.entries(FAULTS).filter(([name]) => name.includes(ONLY))) {
      const trials: Trial[] = [];
      while (trials.length < count) {
        trials.push(await trial(site, fault));
        console.error(`${name}, standby ${standbys}, trial ${trials.length}: ${JSON.stringify(trials.at(-1))}`);
      }
      rows.push(row(name, standbys, trials));
      const isMet = median(trials, "outageMs") < fault.aimMs && trials.every(({ didTcpSurvive }) => didTcpSurvive);
      if (standbys > 0 && !isMet) process.exitCode = 1;
    }
  }
  const heading = ["Fault", "Standbys", "Median lost", "Median outage", "Longest", "Detection", "Slowest packet"];
  console.log(`${describeMachine()}\n`);
  console.log(markdownTable([[...heading, `All ${CONNECTIONS} connections survived`], ...rows]));
} finally {
  await site.dispose();
}
