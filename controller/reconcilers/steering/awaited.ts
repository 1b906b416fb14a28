// Keeps a rule's `status.awaited`: which targets have yet to acknowledge which of its branches. A rule waits only for
// agents that are in touch, so this is what remains to say what a silent one has missed.
import { groupBy } from "../../../base/group-by.ts";
import { same } from "../../../base/same.ts";
import type { Awaited, Branch, FlowRuleStatus } from "../../../resources/flow-rule.ts";
import type { Fleet } from "../../state/fleet.ts";
import { getsTraffic, isSilent } from "../../state/silence.ts";
import { isReachable } from "../../state/topology.ts";

export const targetsAlong = (branches: readonly Branch[]): string[] =>
  branches.flatMap(({ legs }) => legs.flatMap(({ crossings }) => crossings.map(({ to }) => to)));

const branchesBySource = ({ route }: FlowRuleStatus): Map<string, Branch[]> =>
  groupBy(route?.branches ?? [], ({ from }) => from.uid);

/**
 * What is awaited once a rule's status has gone from `before` to `after`: what `after` still lists, the source's target
 * of each branch that has changed, and the silent targets on new paths. `missing` is what keeps paths out of the route.
 */
export function awaitedAfter(
  fleet: Fleet,
  before: FlowRuleStatus,
  after: FlowRuleStatus,
  missing: readonly Awaited[],
): Awaited[] | undefined {
  const isSame = before.route === after.route && before.expiresAt === after.expiresAt;
  if (isSame && !after.awaited && missing.length === 0) return undefined;
  const [old, next] = [branchesBySource(before), branchesBySource(after)];
  const awaited = (after.awaited ?? []).filter(({ source, target }) => {
    const branches = next.get(source) ?? [];
    return branches.some(({ from }) => from.target === target) || targetsAlong(branches).includes(target);
  });

  const commonPartOf = ({ route, expiresAt }: FlowRuleStatus): unknown => [{ ...route, branches: [] }, expiresAt];
  const isAllNew = !same(commonPartOf(before), commonPartOf(after));
  for (const [source, branches] of isSame ? [] : next) {
    if (!isAllNew && same(old.get(source), branches)) continue;
    const known = new Set(old.get(source)?.flatMap(({ legs }) => legs.map(({ path }) => path)));
    const fresh = branches.map(({ from, legs }) => ({ from, legs: legs.filter(({ path }) => !known.has(path)) }));
    const unlaid = targetsAlong(fresh).filter((target) => isSilent(fleet, target));
    for (const target of [...branches.map(({ from }) => from.target), ...unlaid]) awaited.push({ source, target });
  }
  const unique = new Map([...awaited, ...missing].map((each) => [`${each.source} ${each.target}`, each]));
  return unique.size > 0 ? [...unique.keys()].sort().flatMap((key) => unique.get(key) ?? []) : undefined;
}

/**
 * The awaited branches that matter: those that packets take. If the rule has no source that is in touch, they all do,
 * since then no switch has it.
 */
export function awaitedByTraffic(fleet: Fleet, status: FlowRuleStatus, awaited: readonly Awaited[]): Awaited[] {
  if (awaited.length === 0) return [];
  const branches = branchesBySource(status);
  const isAnywhere = status.route?.branches.some(({ from }) => isReachable(fleet, from.target));
  return awaited.filter(({ source }) =>
    branches.get(source)?.some(({ from }) => (isAnywhere ? getsTraffic(fleet, from) : isSilent(fleet, from.target))),
  );
}
