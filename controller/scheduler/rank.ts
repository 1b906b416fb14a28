import { ALL } from "../resources/scheduling-policy.ts";
import { WEIGHERS } from "./catalogue.ts";
import type { Claim, Host, Scene, Score, Weigher } from "./framework.ts";
import { loadOf } from "./host.ts";
import { type Policy, settingsFor } from "./policy/active-policy.ts";
import { balanced } from "./weighers/balanced.ts";
import { leastLoad } from "./weighers/least-load.ts";
import { sharedFirst } from "./weighers/shared-first.ts";
import { softTaints } from "./weighers/soft-taints.ts";
import { spread } from "./weighers/spread.ts";

/** One thing that targets are compared by. A later criterion only breaks the ties of those before it. */
export interface Criterion {
  readonly name: string;
  readonly score: Score;
  /** The criteria whose scores add up to this one's. */
  readonly parts?: readonly Criterion[];
  /** The targets that it speaks of, if not all. The others all score 0. */
  readonly within?: ReadonlySet<Host>;
}

/** Scores that are closer than this differ only by rounding. */
const TIE = 1e-9;

/** How an NF chooses among the targets that passed the filters. */
export function criteriaFor(nf: Claim, candidates: readonly Host[], scene: Scene): Criterion[] {
  const weigh = (name: string, weigher: Weigher | undefined): Criterion[] => {
    const score = weigher?.(nf, candidates, scene);
    return score ? [{ name, score }] : [];
  };

  /** The rules of one scope. A strategy takes the load of a target to be that of its `peers`. */
  const ruled = (scope: string, among: readonly Host[], peers = (host: Host) => [host]): Criterion[] | undefined => {
    const strategy = settingsFor(scene.policy, scope, "strategy")[0]?.value;
    const weighers = settingsFor(scene.policy, scope, "weigher");
    if (!strategy && weighers.length === 0) return undefined;
    if (strategy?.name === "FirstFit") return [{ name: "FirstFit", score: () => 0 }];
    const criteria: Criterion[] = [];
    if (strategy) {
      const load: Score = (host) => loadOf(peers(host), strategy.resource);
      const score: Score = strategy.name === "Consolidation" ? load : (host) => 1 - load(host);
      criteria.push({ name: `${strategy.name}(${strategy.resource})`, score });
    }
    const parts = weighers.flatMap(({ name, value }) =>
      weigh(name, WEIGHERS.find(name)).map((criterion) => normalized(criterion, value, among)),
    );
    const sum: Score = (host) => parts.reduce((total, { score }) => total + score(host), 0);
    if (parts.length > 0) criteria.push({ name: "weighers", score: sum, parts });
    return [...criteria, ...weigh("balanced", balanced)];
  };

  const byDefault = (): Criterion[] =>
    nf.types.length > 0 ? weigh("balanced", balanced) : [...weigh("spread", spread), ...weigh("load", leastLoad)];

  const first = [...weigh("sharedFirst", sharedFirst), ...weigh("softTaints", softTaints)];
  const global = ruled(ALL, candidates) ?? byDefault();
  const hasLocalRules = [...scene.policy].some(
    ([scope, settings]) => scope !== ALL && settings.some(({ kind }) => kind === "strategy" || kind === "weigher"),
  );
  if (!hasLocalRules) return [...first, ...global];

  const groups = [...groupByAggregate(candidates)].map(([key, hosts]) => {
    const local = typeof key === "string" && key !== ALL ? ruled(key, hosts) : undefined;
    return { hosts, local, champion: best(hosts, [...first, ...(local ?? global)]) };
  });
  if (groups.every(({ local }) => !local)) return [...first, ...global];

  // Each aggregate puts forward the target that its own rule picks, and the global rule picks among those.
  const champions = new Map(groups.flatMap(({ hosts, champion }) => hosts.map((host) => [host, champion ?? host])));
  const aggregates = groupByAggregate(scene.hosts);
  const peers = (host: Host): Host[] => aggregates.get(host.aggregate ?? host) ?? [host];
  const places = new Map(candidates.map((host, at) => [host, at]));
  const between = [
    ...(ruled(ALL, candidates, peers) ?? global),
    { name: "name", score: (host: Host) => -(places.get(host) ?? 0) },
  ].map(({ name, score }): Criterion => {
    const scores = new Map([...new Set(champions.values())].map((champion) => [champion, score(champion)]));
    return { name: `aggregate ${name}`, score: (host) => scores.get(champions.get(host) ?? host) ?? 0 };
  });
  const inside = groups.flatMap(({ hosts, local = global }) => {
    const within = new Set(hosts.length > 1 ? hosts : []);
    const limited = (each: Criterion): Criterion => ({
      ...each,
      within,
      score: (host) => (within.has(host) ? each.score(host) : 0),
    });
    return within.size > 0 ? local.map(limited) : [];
  });
  return [...first, ...between, ...inside];
}

/** Whether a policy makes one target's score depend on another's, as weighers and the rules of aggregates do. */
export function comparesTargets(policy: Policy): boolean {
  return [...policy].some(([scope, settings]) =>
    settings.some(({ kind }) => kind === "weigher" || (kind === "strategy" && scope !== ALL)),
  );
}

/** A target with no aggregate is one by itself. */
function groupByAggregate(hosts: readonly Host[]): Map<string | Host, Host[]> {
  const groups = new Map<string | Host, Host[]>();
  for (const host of hosts) {
    const group = groups.get(host.aggregate ?? host) ?? [];
    group.push(host);
    groups.set(host.aggregate ?? host, group);
  }
  return groups;
}

/** Stretches scores to run from 0 to `weight`, as Nova does, so that weighers in different units can be added. */
function normalized({ name, score }: Criterion, weight: number, among: readonly Host[]): Criterion {
  const scores = among.map(score);
  const [least, most] = [scores.reduce((a, b) => Math.min(a, b)), scores.reduce((a, b) => Math.max(a, b))];
  return { name, score: (host) => (most - least > TIE ? (weight * (score(host) - least)) / (most - least) : 0) };
}

/** The winner among candidates that are in order of name. */
export function best(candidates: readonly Host[], criteria: readonly Criterion[]): Host | undefined {
  let left = candidates;
  for (const { score } of criteria) {
    if (left.length <= 1) break;
    let [top, leaders] = [Number.NEGATIVE_INFINITY, [] as Host[]];
    for (const host of left) {
      const value = score(host);
      if (value > top + TIE) [top, leaders] = [value, [host]];
      else if (value >= top - TIE) leaders.push(host);
    }
    left = leaders;
  }
  return left[0];
}

/** Negative if the first target's scores are better, and 0 if they tie. */
export function compareScores(a: readonly number[], b: readonly number[]): number {
  const at = a.findIndex((score, index) => Math.abs(score - (b[index] ?? 0)) > TIE);
  return at < 0 ? 0 : (b[at] ?? 0) - (a[at] ?? 0);
}

/** All candidates, the best first. Those that tie have one rank, and stay in order of name. */
export function ranked(candidates: readonly Host[], criteria: readonly Criterion[]): { host: Host; rank: number }[] {
  const rows = candidates
    .map((host) => ({ host, scores: criteria.map(({ score }) => score(host)) }))
    .sort((a, b) => compareScores(a.scores, b.scores));
  let rank = 0;
  return rows.map(({ host, scores }, at) => {
    if (compareScores(rows[at - 1]?.scores ?? scores, scores) !== 0) rank++;
    return { host, rank };
  });
}
