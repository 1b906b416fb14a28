// A standby books nothing, but once it is promoted its graph's links must keep their limits from where it is. So its
// target is chosen by placing the graph as it would be after the loss of the switch that the standby is there for.
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Fleet } from "../../state/fleet.ts";
import { type Member, type Membership, membershipOf, type Pair, pairsOf } from "../../state/graph-members.ts";
import { hasToMove } from "../../state/moves.ts";
import { replicasInSets, setOf } from "../../state/spreads.ts";
import { isStandby } from "../../state/standbys.ts";
import type { NfInfo, Snapshot, TargetInfo } from "../framework.ts";
import { destinationCheck, graphAbove, replacementInfoOf, targetOf } from "../movable.ts";
import { leaseLimits } from "../occupancy.ts";
import { criteriaFor, ranked } from "../rank.ts";
import { passing } from "../screen.ts";
import { askSolverSync, type UnplacedReplica } from "./ask-solver.ts";

/** The solver takes about 25 ms for these. */
const MAX_STEPS = 4_000_000;

/** A placed member of the graph. */
interface Replica {
  readonly member: Member;
  readonly nf: NetworkFunction;
}

/**
 * The best of a standby's candidates from which its graph could keep its limits, or the limit that none keeps. Undefined if
 * no limit concerns it, or if something else would keep the graph from being healed.
 */
export function targetWithinLimits(
  standby: NfInfo,
  candidates: readonly TargetInfo[],
  snapshot: Snapshot,
): { target?: TargetInfo | undefined; brokenLimit?: string } | undefined {
  const { fleet } = snapshot;
  const { name = "", namespace = "" } = graphAbove(fleet, standby.resource)?.metadata ?? {};
  const membership = name ? membershipOf(fleet, namespace, name) : undefined;
  const replicas = (membership?.members ?? []).flatMap((member) => {
    const nf = fleet.get("NetworkFunction", member.name, namespace);
    return nf?.status.placement ? { member, nf } : [];
  });
  const active = replicas.findLast(({ nf }) => setOf(nf) === setOf(standby.resource));
  if (!membership || !active) return undefined;

  const lostTarget = targetOf(active.nf);
  const { pairs, unplaced } = tiedTo(active, membership, afterLoss(fleet, replicas, active), lostTarget);
  if (pairs.length === 0) return undefined;

  const leased = leaseLimits(fleet, snapshot.targets);
  const others = snapshot.targets.filter((target) => target.name !== lostTarget);
  const pose = ({ member, nf }: Replica): UnplacedReplica => {
    const isOwn = nf === active.nf;
    const order = isOwn
      ? ranked(candidates, criteriaFor(standby, candidates, snapshot))
      : passing(others, destinationCheck(nf, snapshot)).map((target) => ({ target, rank: 0 }));
    const needs = leased.needsOf(isOwn ? standby : replacementInfoOf(fleet, nf));
    return {
      member,
      needs,
      candidates: order.map(({ target, rank }) => ({ target, score: -rank })),
      group: member.uid,
    };
  };
  const answer = askSolverSync(fleet, {
    uid: membership.uid,
    // No path leads through a target that has no mode.
    targets: snapshot.targets.map((each) =>
      each.name === lostTarget ? { ...each, mode: undefined } : leased.limit(each),
    ),
    unplaced: unplaced.map(pose),
    pairs: pairs.map((pair) => ({ ...pair, weight: 0 })),
    maxSteps: MAX_STEPS,
  });
  if (answer.kind === "solved") return { target: candidates.find((each) => each.name === answer.targets[0]) };
  return answer.pair && isLimited(answer.pair)
    ? { brokenLimit: `after the loss of ${lostTarget}, ${answer.reason}` }
    : undefined;
}

const isLimited = ({ mbps, maxLatencyMs }: Pair): boolean => mbps > 0 || maxLatencyMs !== undefined;

/**
 * The graph's replicas once the target of `active` is lost. Each function that was there has one in its place: on its
 * standby's target, or yet to be placed. Standbys are promoted oldest first, so those of the same rank belong together.
 */
function afterLoss(fleet: Fleet, replicas: readonly Replica[], active: Replica): Replica[] {
  const standbysOf = ({ nf }: Replica): NetworkFunction[] =>
    replicasInSets(fleet, [setOf(nf)])
      .filter((each) => isStandby(each) && each.status.placement && !hasToMove(fleet, each))
      .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion);
  const rank = standbysOf(active).length;
  const lost = replicas.filter(({ nf }) => targetOf(nf) === targetOf(active.nf));
  const oneOfEach = new Map([...lost, active].map((each) => [each.member.function, each]));
  const successors = [...oneOfEach.values()].map((each) => {
    const target = standbysOf(each)[rank]?.status.placement?.target;
    return { ...each, member: { ...each.member, target } };
  });
  return [...replicas.filter((each) => !lost.includes(each)), ...successors];
}

/** The unplaced replicas that limits tie to the successor of `active`, which comes first, and the pairs with those limits. */
function tiedTo(
  active: Replica,
  membership: Membership,
  replicas: readonly Replica[],
  lostTarget: string,
): { pairs: Pair[]; unplaced: Replica[] } {
  const members = replicas.map(({ member }) => member);
  // A standby cannot help the traffic of an Endpoint that is lost too.
  const limited = pairsOf(membership, members).filter(
    (pair) => isLimited(pair) && pair.from.target !== lostTarget && pair.to.target !== lostTarget,
  );
  const touches = ({ from, to }: Pair, { member }: Replica): boolean => from.member === member || to.member === member;
  const waiting = replicas.filter(({ member }) => member.target === undefined);
  const [unplaced, pairs] = [new Set(waiting.filter(({ nf }) => nf === active.nf)), new Set<Pair>()];
  for (const replica of unplaced) {
    for (const pair of limited.filter((each) => touches(each, replica))) {
      pairs.add(pair);
      for (const other of waiting) if (touches(pair, other)) unplaced.add(other);
    }
  }
  return { pairs: [...pairs], unplaced: [...unplaced] };
}
