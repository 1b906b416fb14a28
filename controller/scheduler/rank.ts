import { groupBy } from "../../base/group-by.ts";
import { ALL } from "../../resources/scheduling-policy.ts";
import { WEIGHERS } from "./catalogue.ts";
import type { NfInfo, Score, Snapshot, TargetInfo, Weigher } from "./framework.ts";
import { type Policy, settingsFor } from "./policy.ts";
import { loadOf } from "./target-info.ts";
import { balanced } from "./weighers/balanced.ts";
import { carryingFirst, sharedFirst, softTaints } from "./weighers/last-resort.ts";
import { leastLoad } from "./weighers/load.ts";
import { spread } from "./weighers/spread.ts";
import { emptiestDomain, nearPeers, peersReached } from "./weighers/standby.ts";

/** One thing that targets are compared by. A later criterion only breaks the ties of those before it. */
export interface Criterion {
  readonly name: string;
  readonly score: Score;
  /** The criteria whose scores add up to this one's. */
  readonly parts?: readonly Criterion[];
  /** The targets that it speaks of, if not all. The others all score 0. */
  readonly within?: ReadonlySet<TargetInfo>;
}

/** Scores that are closer than this differ only by rounding. */
const TIE = 1e-9;

/** How an NF chooses among the targets that passed the filters. */
export function criteriaFor(nf: NfInfo, candidates: readonly TargetInfo[], snapshot: Snapshot): Criterion[] {
  const weigh = (name: string, weigher: Weigher | undefined): Criterion[] => {
    const score = weigher?.(nf, candidates, snapshot);
    return score ? [{ name, score }] : [];
  };

  /** The rules of one scope. A strategy takes the load of a target to be that of its `peers`. */
  const ruled = (
    scope: string,
    among: readonly TargetInfo[],
    peers = (target: TargetInfo) => [target],
  ): Criterion[] | undefined => {
    const strategy = settingsFor(snapshot.policy, scope, "strategy")[0]?.value;
    const weighers = settingsFor(snapshot.policy, scope, "weigher");
    if (!strategy && weighers.length === 0) return undefined;
    if (strategy?.name === "FirstFit") return [{ name: "FirstFit", score: () => 0 }];
    const criteria: Criterion[] = [];
    if (strategy) {
      const load: Score = (target) => loadOf(peers(target), strategy.resource);
      const score: Score = strategy.name === "Consolidation" ? load : (target) => 1 - load(target);
      criteria.push({ name: `${strategy.name}(${strategy.resource})`, score });
    }
    const parts = weighers.flatMap(({ name, value }) =>
      weigh(name, WEIGHERS.find(name)).map((criterion) => normalized(criterion, value, among)),
    );
    const sum: Score = (target) => parts.reduce((total, { score }) => total + score(target), 0);
    if (parts.length > 0) criteria.push({ name: "weighers", score: sum, parts });
    return [...criteria, ...weigh("balanced", balanced)];
  };

  const byDefault = (): Criterion[] =>
    nf.types.length > 0
      ? weigh("balanced", balanced)
      : [...weigh("spread", spread), ...weigh("nearPeers", nearPeers), ...weigh("load", leastLoad)];

  const first = [
    ...weigh("peersReached", peersReached),
    ...weigh("carryingFirst", carryingFirst),
    ...weigh("sharedFirst", sharedFirst),
    ...weigh("softTaints", softTaints),
    ...weigh("emptiestDomain", emptiestDomain),
  ];
  const global = ruled(ALL, candidates) ?? byDefault();
  const hasLocalRules = [...snapshot.policy].some(
    ([scope, settings]) => scope !== ALL && settings.some(({ kind }) => kind === "strategy" || kind === "weigher"),
  );
  if (!hasLocalRules) return [...first, ...global];

  const groups = [...groupByAggregate(candidates)].map(([key, targets]) => {
    const local = typeof key === "string" && key !== ALL ? ruled(key, targets) : undefined;
    return { targets, local, champion: best(targets, [...first, ...(local ?? global)]) };
  });
  if (groups.every(({ local }) => !local)) return [...first, ...global];

  // Each aggregate puts forward the target that its own rule picks, and the global rule picks among those.
  const champions = new Map(
    groups.flatMap(({ targets, champion }) => targets.map((target) => [target, champion ?? target])),
  );
  const aggregates = groupByAggregate(snapshot.targets);
  const peers = (target: TargetInfo): TargetInfo[] => aggregates.get(target.aggregate ?? target) ?? [target];
  const places = new Map(candidates.map((target, at) => [target, at]));
  const between = [
    ...(ruled(ALL, candidates, peers) ?? global),
    { name: "name", score: (target: TargetInfo) => -(places.get(target) ?? 0) },
  ].map(({ name, score }): Criterion => {
    const scores = new Map([...new Set(champions.values())].map((champion) => [champion, score(champion)]));
    return { name: `aggregate ${name}`, score: (target) => scores.get(champions.get(target) ?? target) ?? 0 };
  });
  const inside = groups.flatMap(({ targets, local = global }) => {
    const within = new Set(targets.length > 1 ? targets : []);
    const limited = (each: Criterion): Criterion => ({
      ...each,
      within,
      score: (target) => (within.has(target) ? each.score(target) : 0),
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
const groupByAggregate = (targets: readonly TargetInfo[]) => groupBy(targets, (target) => target.aggregate ?? target);

/** Stretches scores to run from 0 to `weight`, as Nova does, so that weighers in different units can be added. */
function normalized({ name, score }: Criterion, weight: number, among: readonly TargetInfo[]): Criterion {
  const scores = among.map(score);
  const [least, most] = [scores.reduce((a, b) => Math.min(a, b)), scores.reduce((a, b) => Math.max(a, b))];
  return { name, score: (target) => (most - least > TIE ? (weight * (score(target) - least)) / (most - least) : 0) };
}

/** The winner among candidates that are in order of name. */
export function best(candidates: readonly TargetInfo[], criteria: readonly Criterion[]): TargetInfo | undefined {
  let left = candidates;
  for (const { score } of criteria) {
    if (left.length <= 1) break;
    let [top, leaders] = [-Infinity, [] as TargetInfo[]];
    for (const target of left) {
      const value = score(target);
      if (value > top + TIE) [top, leaders] = [value, [target]];
      else if (value >= top - TIE) leaders.push(target);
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
export function ranked(
  candidates: readonly TargetInfo[],
  criteria: readonly Criterion[],
): { target: TargetInfo; rank: number }[] {
  const rows = candidates
    .map((target) => ({ target, scores: criteria.map(({ score }) => score(target)) }))
    .sort((a, b) => compareScores(a.scores, b.scores));
  let rank = 0;
  return rows.map(({ target, scores }, at) => {
    if (compareScores(rows[at - 1]?.scores ?? scores, scores) !== 0) rank++;
    return { target, rank };
  });
}
