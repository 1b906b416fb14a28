// Which replicas a ReplicaSet under a `spreadBy` should keep, when it has too many.
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { ReplicaSet } from "../../../resources/replica-set.ts";
import { domainOf } from "../../../resources/spread.ts";
import { resources } from "../../scheduler/filters/resources.ts";
import { placedInfoOf } from "../../scheduler/nf-info.ts";
import { activePolicy } from "../../scheduler/policy.ts";
import { factsOf, targetWith } from "../../scheduler/target-info.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { countedFor, countsInSpread, replicasInSets, type Spread, spreadsOver } from "../../state/spreads.ts";

/** How much a replica is in the way of a spread. Each number is for one spread, and those with the highest go first. */
export interface Crowding {
  /** For an old version's replica on a full target: how badly the new version needs its room. Otherwise 0. */
  readonly blocking: readonly number[];
  /** How many replicas its domain has without it, and without those that would go before it. */
  readonly neighbours: readonly number[];
}

/** Undefined under no spread. `replicas` are the set's own, with those that it would rather keep first. */
export function crowdingAmong(
  fleet: Fleet,
  set: ReplicaSet,
  replicas: readonly NetworkFunction[],
): Map<NetworkFunction, Crowding> | undefined {
  const spreads = spreadsOver(fleet, set);
  if (spreads.length === 0) return undefined;
  // The order is used at once, so what it rests on need not wake the set.
  const each = fleet.tracker.track(undefined, () => spreads.map((spread) => crowdingIn(fleet, spread, set, replicas)));
  return new Map(
    replicas.map((nf) => [
      nf,
      {
        blocking: each.map(({ blocking }) => blocking.get(nf) ?? 0),
        neighbours: each.map(({ neighbours }) => neighbours.get(nf) ?? 0),
      },
    ]),
  );
}

function crowdingIn(fleet: Fleet, spread: Spread, set: ReplicaSet, replicas: readonly NetworkFunction[]) {
  const domainAround = ({ status }: NetworkFunction): string | undefined => {
    const target = status.placement && fleet.get("P4Target", status.placement.target);
    return target && domainOf(spread.by, factsOf(target));
  };
  /** Counts the replicas of `sets` by domain. The function that it returns adds one more, and says how many it has joined. */
  const counterFrom = (sets: readonly string[]): ((nf: NetworkFunction) => number) => {
    const counts = new Map<string | undefined, number>();
    const count = (nf: NetworkFunction): number => {
      const before = counts.get(domainAround(nf)) ?? 0;
      counts.set(domainAround(nf), before + 1);
      return before;
    };
    for (const nf of replicasInSets(fleet, sets)) if (countsInSpread(fleet, nf)) count(nf);
    return count;
  };
  const { uid } = set.metadata;
  const isCurrent = spread.current.includes(uid);
  const settled = replicas.filter((nf) => countsInSpread(fleet, nf));

  const countNeighbours = counterFrom(countedFor(spread, uid).filter((other) => other !== uid));
  // A replica on a target that lacks the label is outside the spread, and is the first to go.
  const neighbours = new Map(
    settled.map((nf) => [nf, domainAround(nf) === undefined ? Number.MAX_SAFE_INTEGER : countNeighbours(nf)]),
  );
  // The new version can go on only in the domains where it has the fewest, so room is made there first.
  const countSuccessors = counterFrom(spread.current);
  const inTheWay = isCurrent ? [] : settled.filter((nf) => isOnFullTarget(fleet, nf)).reverse();
  const blocking = new Map(inTheWay.map((nf) => [nf, 1 / (1 + countSuccessors(nf))]));
  return { blocking, neighbours };
}

/** Whether a replica's target has no room for another like it, even when those that are being retired have gone. */
function isOnFullTarget(fleet: Fleet, nf: NetworkFunction): boolean {
  const stored = nf.status.placement && fleet.get("P4Target", nf.status.placement.target);
  if (!stored) return false;
  const staying = fleet.lookup(residents, stored.metadata.name).filter(({ metadata }) => !metadata.deletionTimestamp);
  const target = targetWith(
    factsOf(stored),
    staying.map((each) => placedInfoOf(fleet, each)),
  );
  const check = resources(placedInfoOf(fleet, nf), { fleet, targets: [target], policy: activePolicy(fleet) });
  return check?.(target) !== undefined;
}
