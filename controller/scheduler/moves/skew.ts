import type { NetworkFunction } from "../../../resources/network-function.ts";
import { domainOf } from "../../../resources/spread.ts";
import { spreadsOver } from "../../state/spreads.ts";
import { domainsOf, eligibleTargets } from "../domains.ts";
import type { Snapshot, TargetInfo } from "../framework.ts";
import { destinationCheck, replacementInfoOf, targetOf } from "../movable.ts";

/** How far the spreads over a replica are from even: the replicas that domains have beyond one more than the emptiest. */
export function skewAround(nf: NetworkFunction, snapshot: Snapshot): number {
  const spreads = spreadsOver(snapshot.fleet, nf);
  if (spreads.length === 0) return 0;
  const replacement = replacementInfoOf(snapshot.fleet, nf);
  const eligible = eligibleTargets(snapshot, replacement, destinationCheck(nf, snapshot));
  return spreads
    .flatMap((spread) => {
      const domains = domainsOf(snapshot, spread, replacement);
      const open = domains.filter(({ targets }) => targets.some((target) => eligible.has(target)));
      const fewest = Math.min(...open.map(({ replicas }) => replicas));
      return domains.map(({ replicas }) => Math.max(0, replicas - fewest - 1));
    })
    .reduce((sum, excess) => sum + excess, 0);
}

/**
 * For each spread over a replica, by how much a move to a target would narrow the gap between the two domains: 0 if it
 * leaves the spread as even as it is, and less if it makes it worse.
 */
export function spreadGains(nf: NetworkFunction, snapshot: Snapshot): (target: TargetInfo) => number[] {
  const own = snapshot.targets.find(({ name }) => name === targetOf(nf));
  const gains = spreadsOver(snapshot.fleet, nf).map((spread) => {
    const domains = domainsOf(snapshot, spread, replacementInfoOf(snapshot.fleet, nf));
    const counts = new Map<string | undefined, number>(domains.map(({ name, replicas }) => [name, replicas]));
    const from = own && domainOf(spread.by, own);
    return (target: TargetInfo): number => {
      const to = domainOf(spread.by, target);
      return to === from ? 0 : (counts.get(from) ?? 0) - (counts.get(to) ?? 0) - 1;
    };
  });
  return (target) => gains.map((gain) => gain(target));
}
