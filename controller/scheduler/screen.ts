import { REQUIRED_FILTERS } from "./catalogue.ts";
import type { Check, Claim, Host, Scene } from "./framework.ts";

/** Every filter that concerns an NF, as one check that gives the first refusal. */
export function checkFor(nf: Claim, scene: Scene): Check {
  const checks = Object.values(REQUIRED_FILTERS).flatMap((filter) => filter(nf, scene) ?? []);
  return (target) => {
    for (const check of checks) {
      const refusal = check(target);
      if (refusal !== undefined) return refusal;
    }
    return undefined;
  };
}

export function passing(hosts: readonly Host[], check: Check): Host[] {
  return hosts.filter((host) => check(host) === undefined);
}

const MOST_REASONS = 8;
const PLURALS: Record<string, string> = { is: "are", has: "have", does: "do" };

/** Sums up why targets are ruled out: "0/3 targets fit: 2 lack memory, 1 is cordoned". */
export function summarize(hosts: readonly Host[], check: Check): string {
  if (hosts.length === 0) return "0/0 targets fit: there is no P4Target yet";
  const counts = new Map<string | undefined, number>();
  for (const refusal of hosts.map(check)) counts.set(refusal, (counts.get(refusal) ?? 0) + 1);
  const reasons = [...counts]
    .sort(([, a], [, b]) => b - a)
    .flatMap(([refusal, count]) => (refusal === undefined ? [] : `${count} ${count > 1 ? plural(refusal) : refusal}`));
  const listed = reasons.length > MOST_REASONS ? [...reasons.slice(0, MOST_REASONS), "and more"] : reasons;
  const fit = `${counts.get(undefined) ?? 0}/${hosts.length} targets fit`;
  return listed.length > 0 ? `${fit}: ${listed.join(", ")}` : fit;
}

function plural(refusal: string): string {
  return refusal.replace(/^[a-z]+s\b/, (verb) => PLURALS[verb] ?? verb.replace(/(?<=ch|sh|ss|x)es$|s$/, ""));
}
