// Puts a claimant and the replicas that could make way for it to the solver's search for the fewest moves.
import { sortedBy } from "../../../base/sorted-by.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { MAKING_ROOM, type Move, type MovePlan } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { ROUNDING } from "../../../resources/quantity.ts";
import { formatTime } from "../../../resources/resource.ts";
import type { GraphPath } from "../../../resources/service-graph.ts";
import { joins } from "../../routing/bookings.ts";
import type { Fleet } from "../../state/fleet.ts";
import { membershipOf, type Pair, pairsOf } from "../../state/graph-members.ts";
import { moverOf } from "../../state/move-plans.ts";
import { setOf } from "../../state/spreads.ts";
import { withoutPromised } from "../filters/nominated.ts";
import type { Snapshot, TargetInfo } from "../framework.ts";
import { poseQuestion, type UnplacedReplica } from "../graphs/ask-solver.ts";
import { destinationCheck, graphAbove, moveOf, replacementInfoOf, targetOf } from "../movable.ts";
import { leaseLimits } from "../occupancy.ts";
import { criteriaFor, ranked } from "../rank.ts";
import { at } from "../solver/indexed.ts";
import { makeRoomAsync } from "../solver/make-room.ts";
import { standInsOn, withoutOwnStandbys, workloadOf } from "../standby-room.ts";
import { withoutResidents } from "../target-info.ts";
import { type Claimant, type MoveContext, memberFor } from "./claimant.ts";
import { Rehearsal } from "./rehearsal.ts";
import { spreadGains } from "./skew.ts";

/** The most replicas that one search considers moving, which bounds its cost on a large fleet. */
export const MAX_MOVERS = 128;
export const SEARCH_STEPS = 60_000_000;
/** How often the solver is asked again after its moves have failed their rehearsal. */
const MAX_TRIES = 4;

/** The part of a MovePlan that a search decides. */
export type Room = Pick<MovePlan, "steps" | "nominations" | "paths">;

/** Whether the fleet as a whole has what the newcomers need. Moves only shift room about, so otherwise none can help. */
export function hasRoomInAll({ newcomers }: Claimant, { targets }: Snapshot): boolean {
  return [...new Set(newcomers.flatMap(({ needs }) => [...needs.keys()]))].every((key) => {
    const needed = newcomers.reduce((sum, { needs }) => sum + (needs.get(key) ?? 0), 0);
    const left = targets.reduce(
      (sum, { isReady, free }) => sum + (isReady ? Math.max(0, free.get(key) ?? Infinity) : 0),
      0,
    );
    return left >= needed - ROUNDING;
  });
}

/**
 * The fewest moves of `movable` replicas after which the claimant fits, if some are found that pass a rehearsal. The room of
 * the claimant's own standbys is used only if there is no other way.
 */
export async function findMoves(
  context: MoveContext,
  claimant: Claimant,
  movable: readonly NetworkFunction[],
): Promise<Room | undefined> {
  if (movable.length === 0) return undefined;
  const room = await findMovesIn(context, claimant, movable);
  const present = context.targetCache.snapshot();
  if (room || seenBy(claimant, present) === present) return room;
  const targetCache = { snapshot: () => seenBy(claimant, context.targetCache.snapshot()) };
  return findMovesIn({ ...context, targetCache }, claimant, movable);
}

/** The fleet without the standbys that give way to a claimant. */
export const seenBy = ({ newcomers }: Claimant, snapshot: Snapshot): Snapshot =>
  withoutOwnStandbys(snapshot, at(newcomers, 0).resource);

async function findMovesIn(
  context: MoveContext,
  claimant: Claimant,
  movable: readonly NetworkFunction[],
): Promise<Room | undefined> {
  const { fleet, targetCache, signal } = context;
  const { owner } = claimant;
  const snapshot = targetCache.snapshot();
  if (!hasRoomInAll(claimant, snapshot)) return undefined;
  const considered = mostPromising(claimant, snapshot, movable);
  const roomier = withoutResidents(snapshot, considered);
  const { unplaced, spreads } = claimant.pose(roomier);
  const leased = leaseLimits(fleet, snapshot.targets);
  const newcomers = unplaced.map((each, index) => ({ ...each, needs: leased.needsOf(at(claimant.newcomers, index)) }));
  const movers = considered
    .map((nf) => ({ nf, ...asReplica(nf, snapshot, roomier), needs: leased.needsOf(replacementInfoOf(fleet, nf)) }))
    .filter(({ candidates }) => candidates.length > 0);
  if (movers.length === 0 || newcomers.some(({ candidates }) => candidates.length === 0)) return undefined;

  const ownPaths = owner.kind === "ServiceGraph" ? owner.status.paths : [];
  const own = claimant.pairs.map((pair) => ({ pair, path: ownPaths.find((path) => joins(path, pair)) }));
  const traffic = [...own, ...trafficOf(fleet, movers, owner.metadata.uid)];
  const posed = poseQuestion(fleet, {
    uid: owner.metadata.uid,
    targets: snapshot.targets.map((target) => withoutPromised(fleet, leased.limit(target))),
    unplaced: [...newcomers, ...movers],
    pairs: traffic.map(({ pair }) => pair),
    stillBooked: own.flatMap(({ path }) => path ?? []),
    spreads,
  });
  const indexOf = (target: string): number => posed.targets.findIndex(({ name }) => name === target);
  const links = new Map(posed.network.map(({ name }, index) => [name, index]));
  const running = {
    targets: [...newcomers.map(() => undefined), ...movers.map(({ nf }) => indexOf(targetOf(nf)))],
    paths: traffic.map(({ path }) =>
      path?.cables.every((name) => links.has(name)) ? path.cables.map((name) => links.get(name) ?? -1) : undefined,
    ),
  };

  let { nodes } = posed.problem;
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const found = await makeRoomAsync({ ...posed.problem, nodes, running }, { maxSteps: SEARCH_STEPS, signal });
    if (!found || found.moves.length === 0) return undefined;
    const nameOf = (target: number): string => at(posed.targets, target).name;
    const moves = found.moves.map(({ node, to }) => moveOf(at(movers, node - newcomers.length).nf, nameOf(to)));
    const nominations = newcomers.map(({ member }, node) => ({
      name: member.name,
      target: nameOf(at(found.targets, node)),
    }));
    const paths = posed
      .pathsOf(found)
      .filter(({ mbps, cables }, index) => index < own.length && !own[index]?.path && mbps > 0 && cables.length > 0);
    const outcome = await rehearse(context, claimant, moves, { nominations, paths });
    if ("steps" in outcome) return { steps: outcome.steps, nominations, paths };

    // The solver does not know why, so the first move that was refused is ruled out, or else the first newcomer's target.
    const culprit = outcome.refused ? at(found.moves, moves.indexOf(outcome.refused)).node : 0;
    const node = at(nodes, culprit);
    const candidates = node.candidates.filter(({ target }) => target !== found.targets[culprit]);
    if (culprit < newcomers.length && candidates.length === 0) return undefined;
    nodes = nodes.with(culprit, { ...node, candidates });
  }
  return undefined;
}

/** Replicas on the targets that the newcomers could use come first, and among those, the ones on the roomiest. */
function mostPromising(
  claimant: Claimant,
  snapshot: Snapshot,
  movable: readonly NetworkFunction[],
): readonly NetworkFunction[] {
  if (movable.length <= MAX_MOVERS) return movable;
  const { unplaced } = claimant.pose(withoutResidents(snapshot, movable));
  const usable = new Set(unplaced.flatMap(({ candidates }) => candidates.map(({ target }) => target.name)));
  const loads = new Map(snapshot.targets.map(({ name, load }) => [name, load]));
  const rank = (nf: NetworkFunction): number[] => [
    Number(graphAbove(snapshot.fleet, nf)?.metadata.uid !== claimant.owner.metadata.uid),
    Number(!usable.has(targetOf(nf))),
    loads.get(targetOf(nf)) ?? 0,
  ];
  return sortedBy(movable, rank).slice(0, MAX_MOVERS);
}

/**
 * A replica with the other targets that it could take if the movable ones left them. They keep its spreads as even, and
 * have none of its standbys, which it would lose.
 */
function asReplica(nf: NetworkFunction, snapshot: Snapshot, roomier: Snapshot): Omit<UnplacedReplica, "needs"> {
  const [check, gainsOn] = [destinationCheck(nf, snapshot), spreadGains(nf, snapshot)];
  const isOpen = (target: TargetInfo): boolean =>
    target.name !== targetOf(nf) &&
    standInsOn(target, nf).length === 0 &&
    check(target) === undefined &&
    gainsOn(target).every((gain) => gain >= 0);
  const fitting = snapshot.targets.filter((_, index) => isOpen(at(roomier.targets, index)));
  const criteria = fitting.length > 0 ? criteriaFor(replacementInfoOf(snapshot.fleet, nf), fitting, snapshot) : [];
  const candidates = ranked(fitting, criteria).map(({ target, rank }) => ({ target, score: -rank }));
  return { member: memberFor(nf), candidates, group: nf.metadata.uid };
}

/** The pairs of other graphs that have a mover at one end, with the paths that are booked for them. */
function trafficOf(
  fleet: Fleet,
  movers: readonly { nf: NetworkFunction }[],
  claimantUid: string,
): { pair: Pair; path: GraphPath | undefined }[] {
  const uids = new Set<string | undefined>(movers.map(({ nf }) => nf.metadata.uid));
  const graphs = new Set(movers.flatMap(({ nf }) => graphAbove(fleet, nf) ?? []));
  return [...graphs].flatMap(({ metadata: { uid, name, namespace = "" }, status }) => {
    const membership = uid === claimantUid ? undefined : membershipOf(fleet, namespace, name);
    const placed = membership?.members.filter(({ target }) => target !== undefined) ?? [];
    return (membership ? pairsOf(membership, placed) : [])
      .filter(({ from, to }) => uids.has(from.member?.uid) || uids.has(to.member?.uid))
      .map((pair) => ({ pair, path: status.paths.find((path) => joins(path, pair)) }));
  });
}

/** Orders the moves into steps. Those of the claimant's own graph that cannot go before the newcomers go with them. */
async function rehearse(
  { fleet: live, signal }: MoveContext,
  { owner, newcomers }: Claimant,
  moves: readonly Move[],
  { nominations, paths }: Omit<Room, "steps">,
): Promise<{ steps: Move[][] } | { refused: Move | undefined }> {
  const rehearsal = new Rehearsal(live, signal, workloadOf(live, at(newcomers, 0).resource));
  const { fleet } = rehearsal;
  const { uid, name, namespace = "", generation } = owner.metadata;
  const graph = owner.kind === "ServiceGraph" && fleet.get(owner.kind, name, namespace);
  if (graph) {
    const stepStartedAt = formatTime(fleet.now);
    const held: MovePlan = { purpose: MAKING_ROOM, generation, steps: [], stepStartedAt, nominations: [], paths };
    fleet.put(withStatus(graph, { moves: held, held: undefined }));
  }
  // A ReplicaSet keeps a mover for as long as it is short of replicas, so that move can end only with the newcomers.
  const short = new Set(newcomers.map(({ resource }) => setOf(resource)));
  const last = moves.filter((move) => {
    const nf = moverOf(fleet, move);
    return nf !== undefined && short.has(setOf(nf));
  });
  const left = [...(await rehearsal.sequence(moves.filter((move) => !last.includes(move)))), ...last];
  const isCompanion = (move: Move): boolean => {
    const nf = fleet.get("NetworkFunction", move.name, move.namespace);
    return nf !== undefined && graphAbove(fleet, nf)?.metadata.uid === uid;
  };
  const isDone = left.every(isCompanion) && (await rehearsal.take(left, { namespace, nominations }));
  return isDone ? { steps: rehearsal.steps } : { refused: left[0] };
}
