import { cached } from "../../base/cached.ts";
import { groupBy } from "../../base/group-by.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { domainOf } from "../../resources/spread.ts";
import { derive, type Fleet } from "../state/fleet.ts";
import { membershipOf } from "../state/graph-members.ts";
import { lineageOf } from "../state/owners.ts";
import { countedFor, countsInSpread, type Spread, setOf } from "../state/spreads.ts";
import { liveLinks, liveMode } from "../state/topology.ts";
import type { Check, NfInfo, Snapshot, TargetInfo } from "./framework.ts";
import { emptied } from "./target-info.ts";

/** The targets that are alike in a spread's `by`. */
export interface Domain {
  readonly name: string;
  readonly targets: readonly TargetInfo[];
  /** How many replicas of the spread are there to stay. */
  readonly replicas: number;
}

const residentsBySet = cached(({ residents }: TargetInfo) => groupBy(residents, ({ resource }) => setOf(resource)));

/** A spread's domains, as `nf` finds them. */
export function domainsOf({ fleet, targets }: Snapshot, spread: Spread, nf: NfInfo): Domain[] {
  const sets = countedFor(spread, setOf(nf.resource));
  // A resident's conditions may be old, and one of them says whether it has to move.
  const latest = ({ resource }: NfInfo): NetworkFunction =>
    fleet.get("NetworkFunction", resource.metadata.name, resource.metadata.namespace) ?? resource;
  const replicasOn = (target: TargetInfo): number => {
    const own = sets.flatMap((set) => residentsBySet(target).get(set) ?? []);
    return own.length > 0 && liveMode(fleet, target.name)
      ? own.filter((each) => countsInSpread(fleet, latest(each))).length
      : 0;
  };
  // A waiting replica is woken when another leaves its target, and need not be at each change of every one.
  return fleet.tracker.track(undefined, () =>
    [...groupBy(targets, (target) => domainOf(spread.by, target))].flatMap(([name, targets]) =>
      name === undefined ? [] : { name, targets, replicas: targets.reduce((sum, each) => sum + replicasOn(each), 0) },
    ),
  );
}

/**
 * The targets that hold a spread back while they have the fewest replicas: those that `nf` could use if they were empty.
 * So a full target does, and one that is down, cordoned, not selected or cut off from the NF's graph does not. Nor does a
 * Dedicated one, which is a last resort, unless there are no others.
 */
export function eligibleTargets({ fleet, targets }: Snapshot, nf: NfInfo, check: Check): Set<TargetInfo> {
  const graph = lineageOf(fleet, nf.resource).find(({ kind }) => kind === "ServiceGraph")?.metadata;
  const joined = graph && joinedTo(fleet, graph.namespace ?? "", graph.name);
  const reached = joined && new Set(joined);
  const usable = targets.filter((each) => (reached?.has(each.name) ?? true) && check(emptied(each)) === undefined);
  const shared = usable.filter(({ mode }) => mode !== "Dedicated");
  return new Set(shared.length > 0 ? shared : usable);
}

/** The targets that working Links join to a graph's Endpoints. Undefined if it has none. */
const joinedTo = derive((fleet, namespace: string, graph: string): string[] | undefined => {
  const membership = membershipOf(fleet, namespace, graph);
  const starts = new Set([...(membership?.endpoints.values() ?? [])].map(({ target }) => target));
  return starts.size === 0 ? undefined : [...reachedFrom(fleet, starts)].sort();
});

/** The targets that working Links join to one target. */
export const reachableFrom = derive(
  (fleet, target: string): ReadonlyMap<string, true> =>
    new Map([...reachedFrom(fleet, new Set([target]))].map((name) => [name, true])),
);

function reachedFrom(fleet: Fleet, starts: ReadonlySet<string>): Set<string> {
  const ends = liveLinks(fleet).flatMap(({ a, b }) => [
    { from: a.target, to: b.target },
    { from: b.target, to: a.target },
  ]);
  const [neighbours, reached] = [groupBy(ends, ({ from }) => from), new Set(starts)];
  for (const target of reached) {
    // No path leads through a Dedicated target.
    if (!starts.has(target) && liveMode(fleet, target) !== "Shared") continue;
    for (const { to } of neighbours.get(target) ?? []) reached.add(to);
  }
  return reached;
}
