// Preemption, for a claimant that asks for it and that no moves can help.
import { groupBy } from "../../../base/group-by.ts";
import { sortedBy } from "../../../base/sorted-by.ts";
import { MAX_SLOTS } from "../../../p4/fabric/constants.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Amounts } from "../../../resources/quantity.ts";
import { isStandby } from "../../state/standbys.ts";
import { withoutPromised } from "../filters/nominated.ts";
import type { Check, NfInfo, Snapshot, TargetInfo } from "../framework.ts";
import { askSolver, type Solved, type UnplacedReplica } from "../graphs/ask-solver.ts";
import { moveOf } from "../movable.ts";
import { nfInfoOf } from "../nf-info.ts";
import { leaseLimits } from "../occupancy.ts";
import { checkFor } from "../screen.ts";
import { at } from "../solver/indexed.ts";
import { targetWith, withoutResidents } from "../target-info.ts";
import type { Claimant, MoveContext } from "./claimant.ts";
import type { Room } from "./find-moves.ts";

const SEARCH_STEPS = 16_000_000;

/** A newcomer with its filters. */
interface Arrival {
  readonly nfInfo: NfInfo;
  readonly check: Check;
}

/**
 * NFs of lower priority whose eviction lets the claimant in. The highest priority among them is as low as it can be, and
 * none of them could be spared. NFs in a lease are never among them, and those of other namespaces only if it has that right.
 */
export async function findVictims(context: MoveContext, claimant: Claimant): Promise<Room | undefined> {
  const { fleet, targetCache } = context;
  const evictable = (): NfInfo[] =>
    targetCache
      .snapshot()
      .targets.flatMap(({ residents }) => residents)
      .filter(({ resource }) => resource.spec.reservation === undefined && !resource.metadata.deletionTimestamp)
      .map(({ resource }) => nfInfoOf(fleet, resource))
      .filter(({ priority, resource }) => {
        const isOwn = resource.metadata.namespace === claimant.owner.metadata.namespace;
        return priority < (isOwn ? claimant.priority : claimant.priorityElsewhere);
      });

  for (const ceiling of [...new Set(evictable().map(({ priority }) => priority))].sort((a, b) => a - b)) {
    const pool = evictable().flatMap(({ priority, resource }) => (priority <= ceiling ? resource : []));
    const uids = new Set(pool.map(({ metadata }) => metadata.uid));
    const arrivalsIn = (snapshot: Snapshot): Arrival[] =>
      claimant.newcomers.map((nfInfo) => ({ nfInfo, check: checkFor(nfInfo, snapshot) }));

    const before = targetCache.snapshot();
    const [present, alone] = [new Map(before.targets.map((each) => [each.name, each])), arrivalsIn(before)];
    const placement = await placeWithout(context, claimant, pool, (index, { name }) => {
      const target = present.get(name);
      const all = target?.residents.map(({ resource }) => resource) ?? [];
      return -harmOf((target && victimsOn(target, [at(alone, index)], uids)) ?? all);
    });
    if (!placement) continue;

    const after = targetCache.snapshot();
    const victims = [...groupBy([...arrivalsIn(after).entries()], ([index]) => placement.targets[index])].map(
      ([name, some]) => {
        const target = after.targets.find((each) => each.name === name);
        return (
          target &&
          victimsOn(
            target,
            some.map(([, arrival]) => arrival),
            uids,
          )
        );
      },
    );
    const evictions = victims.flatMap((some) => some ?? []).map((nf) => moveOf(nf, undefined));
    if (victims.includes(undefined) || evictions.length === 0) continue;
    const nominations = claimant.newcomers.map(({ resource }, index) => ({
      name: resource.metadata.name,
      target: at(placement.targets, index),
    }));
    return {
      steps: [evictions],
      nominations,
      paths: placement.paths.filter(({ mbps, cables }) => mbps > 0 && cables.length > 0),
    };
  }
  return undefined;
}

/** A standby serves nothing and has no state of its own, so a whole target of them counts for less than any other NF. */
const harmOf = (victims: readonly NetworkFunction[]): number =>
  victims.reduce((sum, nf) => sum + (isStandby(nf) ? 1 : MAX_SLOTS + 1), 0);

/** Any placement that the claimant would have if some NFs were gone. Cost does not count, and `scoreOf` decides. */
export async function placeWithout(
  { fleet, targetCache, signal }: MoveContext,
  claimant: Claimant,
  gone: readonly NetworkFunction[],
  scoreOf: (newcomer: number, target: TargetInfo) => number = () => 0,
): Promise<Solved | undefined> {
  const roomier = withoutResidents(targetCache.snapshot(), gone);
  const leased = leaseLimits(fleet, roomier.targets);
  const { unplaced, spreads } = claimant.pose(roomier);
  if (unplaced.some(({ candidates }) => candidates.length === 0)) return undefined;
  const scored = ({ member, candidates }: UnplacedReplica, index: number): UnplacedReplica => ({
    member,
    needs: leased.needsOf(at(claimant.newcomers, index)),
    candidates: candidates.map(({ target }) => ({ target, score: scoreOf(index, target) })),
    group: member.uid,
  });
  const answer = await askSolver(fleet, {
    uid: claimant.owner.metadata.uid,
    targets: roomier.targets.map((target) => withoutPromised(fleet, leased.limit(target))),
    unplaced: unplaced.map(scored),
    pairs: claimant.pairs.map((pair) => ({ ...pair, weight: 0 })),
    spreads,
    maxSteps: SEARCH_STEPS,
    signal,
  });
  return answer.kind === "solved" ? answer : undefined;
}

/**
 * Takes all of the pool off a target, and then reprieves each NF that the arrivals leave room for, the most valued first.
 * Undefined if they do not fit even without the pool.
 */
function victimsOn(
  target: TargetInfo,
  arrivals: readonly Arrival[],
  pool: ReadonlySet<string>,
): NetworkFunction[] | undefined {
  const fitsBeside = (residents: readonly NfInfo[]): boolean =>
    arrivals.every(({ check }, index) => {
      const earlier = arrivals.slice(0, index).map(({ nfInfo }) => nfInfo);
      return check(targetWith(target, [...residents, ...earlier])) === undefined;
    });
  const staying = target.residents.filter(({ resource }) => !pool.has(resource.metadata.uid));
  if (!fitsBeside(staying)) return undefined;
  // Nothing would make a stand-alone NF again. Sparing the small ones first leaves fewer to evict.
  const shareOf = (needs: Amounts): number =>
    [...needs].reduce((sum, [key, amount]) => sum + amount / (target.allocatable.get(key) || Infinity), 0);
  const value = ({ resource, priority, needs }: NfInfo): number[] => [
    Number(isStandby(resource)),
    -priority,
    Number(resource.metadata.ownerReferences !== undefined),
    shareOf(needs),
    resource.metadata.creationVersion,
  ];
  const victims: NetworkFunction[] = [];
  for (const nf of sortedBy(
    target.residents.filter((each) => !staying.includes(each)),
    value,
  )) {
    if (fitsBeside([...staying, nf])) staying.push(nf);
    else victims.push(nf.resource);
  }
  return victims;
}
