import { domainOf, formatDomain } from "../../../resources/spread.ts";
import { destinationOf } from "../../state/move-plans.ts";
import { lineageOf } from "../../state/owners.ts";
import { spreadsOver } from "../../state/spreads.ts";
import { domainsOf, eligibleTargets } from "../domains.ts";
import { type Check, checkAll, type Filter, isOn } from "../framework.ts";

/** Keeps a replica that is spread by a label off the targets that lack it. */
export const spreadLabel: Filter = (nf, { fleet }) => {
  const spreads = spreadsOver(fleet, nf.resource);
  if (spreads.length === 0) return undefined;
  return (target) => {
    const lacking = !isOn(nf, target) && spreads.find(({ by }) => domainOf(by, target) === undefined);
    return lacking ? `lacks the label ${lacking.by}, which spreadBy names` : undefined;
  };
};

/**
 * Keeps a replica to the domains that have the fewest, among those that the filters in `others` leave it. The solver places
 * a graph's replicas together, and keeps their spreads itself. So does a MovePlan.
 */
export const evenAmong =
  (others: readonly Filter[]): Filter =>
  (nf, snapshot) => {
    const spreads = spreadsOver(snapshot.fleet, nf.resource);
    const root = spreads.length > 0 ? lineageOf(snapshot.fleet, nf.resource).at(-1) : undefined;
    const isForSolver = root?.kind === "ServiceGraph" && (root.spec.placement ?? "NetworkAware") === "NetworkAware";
    if (!root || isForSolver || destinationOf(snapshot.fleet, nf.resource) !== undefined) return undefined;

    const eligible = eligibleTargets(snapshot, nf, checkAll(others, nf, snapshot));
    const checks = spreads.map((spread): Check => {
      const domains = domainsOf(snapshot, spread, nf);
      const [emptiest] = domains
        .filter(({ targets }) => targets.some((target) => eligible.has(target)))
        .sort((a, b) => a.replicas - b.replicas);
      if (!emptiest) return () => undefined;
      const ahead = new Set<string | undefined>(
        domains.flatMap(({ name, replicas }) => (replicas > emptiest.replicas ? name : [])),
      );
      const reason = `would break spreadBy, because ${formatDomain(spread.by, emptiest.name)} has fewer replicas`;
      return (target) => (ahead.has(domainOf(spread.by, target)) ? reason : undefined);
    });
    return (target) => (isOn(nf, target) ? undefined : checks.map((check) => check(target)).find(Boolean));
  };
