import { REQUIRED_FILTERS } from "./catalogue.ts";
import { type Check, checkAll, type NfInfo, type Snapshot, type TargetInfo } from "./framework.ts";

/** Every filter that concerns an NF, as one check that gives the first reason against a target. */
export function checkFor(nf: NfInfo, snapshot: Snapshot): Check {
  return checkAll(Object.values(REQUIRED_FILTERS), nf, snapshot);
}

export function passing(targets: readonly TargetInfo[], check: Check): TargetInfo[] {
  return targets.filter((target) => check(target) === undefined);
}

const MAX_REASONS = 8;
const PLURALS: Record<string, string> = { is: "are", has: "have", does: "do" };

/** Sums up why targets are ruled out: "0/3 targets fit: 2 lack memory, 1 is cordoned". */
export function summarize(targets: readonly TargetInfo[], check: Check): string {
  if (targets.length === 0) return "0/0 targets fit: there is no P4Target yet";
  const counts = new Map<string | undefined, number>();
  for (const reason of targets.map(check)) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  const reasons = [...counts]
    .sort(([, a], [, b]) => b - a)
    .flatMap(([reason, count]) => (reason === undefined ? [] : `${count} ${count > 1 ? plural(reason) : reason}`));
  const listed = reasons.length > MAX_REASONS ? [...reasons.slice(0, MAX_REASONS), "and more"] : reasons;
  const fit = `${counts.get(undefined) ?? 0}/${targets.length} targets fit`;
  return listed.length > 0 ? `${fit}: ${listed.join(", ")}` : fit;
}

function plural(reason: string): string {
  return reason.replace(/^[a-z]+s\b/, (verb) => PLURALS[verb] ?? verb.replace(/(?<=ch|sh|ss|x)es$|s$/, ""));
}
