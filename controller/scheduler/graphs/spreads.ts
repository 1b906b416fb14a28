import { groupBy } from "../../../base/group-by.ts";
import { formatDomain } from "../../../resources/spread.ts";
import { destinationOf } from "../../state/move-plans.ts";
import { setOf, spreadsOver } from "../../state/spreads.ts";
import { type Domain, domainsOf, eligibleTargets } from "../domains.ts";
import type { Snapshot, TargetInfo } from "../framework.ts";
import { checkFor } from "../screen.ts";
import { at } from "../solver/indexed.ts";
import type { PosedSpread, UnplacedReplica } from "./ask-solver.ts";
import { nfInfoFor } from "./candidates.ts";
import type { CycleState } from "./cycle-state.ts";

const MAX_NAMED = 3;

/** The spreads that some of a graph's replicas are under, for the solver. Those in `snapshot` count as placed. */
export function spreadsFor(cycle: CycleState, snapshot: Snapshot, unplaced: readonly UnplacedReplica[]): PosedSpread[] {
  const memberships = unplaced.flatMap((replica, node) => {
    const nf = nfInfoFor(cycle, replica.member);
    // A MovePlan has seen to the spreads of its movers.
    if (destinationOf(cycle.fleet, nf.resource) !== undefined) return [];
    return spreadsOver(cycle.fleet, nf.resource).map((spread) => ({ spread, replica, nf, node }));
  });
  // Replicas of an old version count others than those of the new one do, so they are a group of their own.
  const groups = groupBy(memberships, ({ spread, nf }) =>
    [spread.owner.kind, spread.owner.name, spread.current.includes(setOf(nf.resource))].join(" "),
  );
  return [...groups.values()].map((members): PosedSpread => {
    const { spread, nf, replica } = at(members, 0);
    const oneOfEachSet = [...new Map(members.map((each) => [setOf(each.nf.resource), each])).values()];
    const candidates = new Set(oneOfEachSet.flatMap(({ replica }) => replica.candidates.map(({ target }) => target)));
    const eligible = new Set(
      oneOfEachSet.flatMap(({ nf }) => [...eligibleTargets(snapshot, nf, checkFor(nf, snapshot))]),
    );
    const has = (some: Iterable<TargetInfo>): ((domain: Domain) => boolean) => {
      const names = new Set([...some].map(({ name }) => name));
      return ({ targets }) => targets.some(({ name }) => names.has(name));
    };
    // A Dedicated target is a candidate only once the Shared ones have proved too few, and then it has to count.
    const dedicated = [...candidates].filter(({ mode }) => mode === "Dedicated");
    const domains = domainsOf(snapshot, spread, nf).filter(has([...eligible, ...dedicated]));

    const hasRoom = has(candidates);
    const full = domains.filter((each) => !hasRoom(each)).sort((a, b) => a.replicas - b.replicas);
    const names = full.slice(0, MAX_NAMED).map(({ name }) => formatDomain(spread.by, name));
    const subject = spread.owner.kind === "ServiceGraph" ? "the graph" : `function ${replica.member.function}`;
    const cause =
      names.length > 0
        ? `there is no room on ${names.join(", ")}`
        : `some ${spread.by} has too little room for its share`;
    const failure = `${subject} cannot keep spreadBy ${spread.by}, because ${cause}; make room there, cordon that, or remove spreadBy`;
    return { nodes: members.map(({ node }) => node), domains, failure };
  });
}
