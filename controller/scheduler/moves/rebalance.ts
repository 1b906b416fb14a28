// Plans the moves that make a graph cheaper, bring it back within its links' limits, or even out a spread. Only the
// workload's own replicas move.
import { groupBy } from "../../../base/group-by.ts";
import { sortedBy } from "../../../base/sorted-by.ts";
import { conditionOf, isCurrentlyTrue, withStatus } from "../../../resources/conditions.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import { type BookedPath, countOf, type Move, type MovePlan, REBALANCING } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import { formatTime } from "../../../resources/resource.ts";
import { NO_PATH, ROUTED, type ServiceGraph } from "../../../resources/service-graph.ts";
import { priceOf } from "../../routing/bookings.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { membershipOf, pairsOf } from "../../state/graph-members.ts";
import { moverOf } from "../../state/move-plans.ts";
import { childrenOf } from "../../state/owners.ts";
import { setOf } from "../../state/spreads.ts";
import { standbysFor } from "../../state/standbys.ts";
import { withoutPromised } from "../filters/nominated.ts";
import type { Snapshot } from "../framework.ts";
import { askSolver, type UnplacedReplica } from "../graphs/ask-solver.ts";
import type { CycleState } from "../graphs/cycle-state.ts";
import { spreadsFor } from "../graphs/spreads.ts";
import { destinationCheck, moveOf, replacementInfoOf, targetOf, whyItStays } from "../movable.ts";
import { leaseLimits } from "../occupancy.ts";
import { criteriaFor, ranked } from "../rank.ts";
import { passing } from "../screen.ts";
import { at } from "../solver/indexed.ts";
import { standInsOn, withoutOwnStandbys } from "../standby-room.ts";
import { withoutResidents } from "../target-info.ts";
import type { MoveContext } from "./claimant.ts";
import { Rehearsal } from "./rehearsal.ts";
import { skewAround, spreadGains } from "./skew.ts";

export type Workload = ServiceGraph | Deployment;

export interface Rebalancing {
  readonly steps: readonly (readonly Move[])[];
  /** A graph's cost and paths after the steps. */
  readonly cost?: number | undefined;
  readonly paths: readonly BookedPath[];
  /** Whether some spread is uneven now, and whether one will be after the steps. */
  readonly isUneven: boolean;
  readonly staysUneven: boolean;
}

export interface RebalanceOptions {
  readonly maxSteps?: number | undefined;
  /** A placement counts as cheaper if it costs less than this share of the present cost. */
  readonly below?: number | undefined;
}

/** Savings that are smaller than this are rounding. */
const JUST_BELOW = 1 - 1e-6;

export function replicasUnder(fleet: Fleet, workload: Workload): NetworkFunction[] {
  const deployments =
    workload.kind === "ServiceGraph" ? childrenOf(fleet, workload, "NetworkFunctionDeployment") : [workload];
  return deployments
    .flatMap((deployment) => replicasOf(fleet, deployment))
    .sort((a, b) => a.metadata.creationVersion - b.metadata.creationVersion);
}

export const whyItStaysIn = (fleet: Fleet, { metadata: { uid } }: Workload, nf: NetworkFunction): string | undefined =>
  whyItStays(fleet, nf, { uid });

export const movableUnder = (fleet: Fleet, workload: Workload): NetworkFunction[] =>
  replicasUnder(fleet, workload).filter((nf) => whyItStaysIn(fleet, workload, nf) === undefined);

/** Whether some link of a graph has no path that keeps its limits, which another placement may cure. */
export const lacksPath = (workload: Workload): boolean =>
  workload.kind === "ServiceGraph" && conditionOf(workload, ROUTED)?.reason === NO_PATH;

export const whyNotReady = (workload: Workload): string =>
  `it is not Ready: ${conditionOf(workload, "Ready")?.message ?? "it is starting"}`;

/** Why a workload cannot be rebalanced just now. */
export function whyNotNow(workload: Workload): string | undefined {
  if (workload.status.moves) return "it is being moved already";
  return isCurrentlyTrue(workload, "Ready") || lacksPath(workload) ? undefined : whyNotReady(workload);
}

/** The steps to the cheapest even placement that can be reached safely. There are none if nothing would be gained. */
export async function planRebalance(
  context: MoveContext,
  workload: Workload,
  { maxSteps, below = JUST_BELOW }: RebalanceOptions = {},
): Promise<Rebalancing> {
  const { fleet, targetCache, signal } = context;
  const skew = skewOf(workload, targetCache.snapshot());
  const present = workload.kind === "ServiceGraph" ? workload.status.cost : undefined;
  const isCheaper = (cost = Infinity): boolean => cost < below * (present ?? 0);
  const resultOf = (rehearsal: Rehearsal): Rebalancing => {
    const after = rehearsal.fleet.get(workload.kind, workload.metadata.name, workload.metadata.namespace);
    const { cost, paths = [] } = after?.kind === "ServiceGraph" ? after.status : {};
    const booked = paths.filter(({ mbps, cables }) => mbps > 0 && cables.length > 0);
    const staysUneven = skewOf(workload, rehearsal.snapshot()) > 0;
    return { steps: rehearsal.steps, cost, paths: booked, isUneven: skew > 0, staysUneven };
  };

  // The cheapest placement may be out of reach, as when two functions would swap full targets. Then less room counts.
  const isBroken = lacksPath(workload);
  const rooms: Usable[] = hasStandbys(fleet, workload) ? ["standbys", "own", "free"] : ["own", "free"];
  for (const room of rooms) {
    const found = workload.kind === "ServiceGraph" && (await cheapestPlacement(context, workload, room, maxSteps));
    if (!found || found.moves.length === 0 || !(isBroken || skew > 0 || isCheaper(found.cost))) break;
    const rehearsal = new Rehearsal(fleet, signal, workload.metadata.uid);
    if ((await rehearsal.sequence(found.moves)).length > 0) continue;
    const result = resultOf(rehearsal);
    // A limit or a spread is worth a standby, and a saving is not.
    const isNeeded = isBroken || skewOf(workload, rehearsal.snapshot()) < skew;
    if (isNeeded || (isCheaper(result.cost) && rehearsal.keepsStandbys())) return result;
  }
  if (skew === 0 || isBroken) return { steps: [], cost: present, paths: [], isUneven: skew > 0, staysUneven: skew > 0 };
  const rehearsal = new Rehearsal(fleet, signal, workload.metadata.uid);
  await evenOut(rehearsal, workload);
  return resultOf(rehearsal);
}

/** The stored form of a rebalancing. Undefined if it has no moves. */
export function planFor(fleet: Fleet, { metadata }: Workload, { steps, paths }: Rebalancing): MovePlan | undefined {
  const [{ generation }, stepStartedAt] = [metadata, formatTime(fleet.now)];
  if (steps.length === 0) return undefined;
  return { purpose: REBALANCING, generation, steps, stepStartedAt, nominations: [], paths };
}

/** Stores a plan, and so starts its moves, unless what it rests on has changed since it was made. */
export function startPlan(fleet: Fleet, workload: Workload, plan: MovePlan, aim: string): boolean {
  const { uid, name, namespace } = workload.metadata;
  const latest = fleet.get(workload.kind, name, namespace);
  const moves = plan.steps.flat();
  const canLeave = moves
    .map((move) => moverOf(fleet, move))
    .every((nf) => nf && whyItStaysIn(fleet, workload, nf) === undefined);
  if (latest?.metadata.uid !== uid || latest.metadata.generation !== plan.generation || !canLeave) return false;
  fleet.put(withStatus(latest, { moves: { ...plan, stepStartedAt: formatTime(fleet.now) } }));
  recordEvent(fleet, latest, "Normal", REBALANCING, `it is being rebalanced by ${countOf(moves)}, ${aim}`);
  return true;
}

const hasStandbys = (fleet: Fleet, workload: Workload): boolean =>
  replicasUnder(fleet, workload).some((nf) => standbysFor(fleet, nf).length > 0);

function skewOf(workload: Workload, snapshot: Snapshot): number {
  const oneOfEachSet = new Map(replicasUnder(snapshot.fleet, workload).map((nf) => [setOf(nf), nf]));
  return [...oneOfEachSet.values()].reduce((sum, nf) => sum + skewAround(nf, snapshot), 0);
}

/**
 * The room that movers may take: what is `free`, also that of their `own` graph's movers, also that of its `standbys`, or
 * `all` room and bandwidth, as if the graph had the fleet to itself.
 */
type Usable = "free" | "own" | "standbys" | "all";

/** Places a graph's movable replicas anew. At equal cost they stay, or else leave its standbys alone. */
export async function cheapestPlacement(
  context: MoveContext,
  graph: ServiceGraph,
  room: Usable,
  maxSteps: number | undefined,
): Promise<{ cost: number; moves: Move[] } | undefined> {
  const { fleet, targetCache, signal } = context;
  const { uid, name, namespace = "" } = graph.metadata;
  const membership = membershipOf(fleet, namespace, name);
  if (!membership || (graph.spec.placement ?? "NetworkAware") !== "NetworkAware") return undefined;
  const movers = movableUnder(fleet, graph).flatMap((nf) => {
    const member = membership.members.find((each) => each.uid === nf.metadata.uid);
    return member ? { nf, member } : [];
  });
  if (!movers[0]) return undefined;

  const snapshot = targetCache.snapshot();
  const own = new Set(membership.members.map((member) => member.uid));
  const others =
    room === "all" ? snapshot.targets.flatMap(({ residents }) => residents.map(({ resource }) => resource)) : [];
  const roomier = withoutResidents(room === "standbys" ? withoutOwnStandbys(snapshot, movers[0].nf) : snapshot, [
    ...movers.map(({ nf }) => nf),
    ...others.filter(({ metadata }) => !own.has(metadata.uid)),
  ]);
  const leased = leaseLimits(fleet, roomier.targets);
  const judged = room === "free" ? snapshot : roomier;
  const unplaced = movers.map(({ nf, member }): UnplacedReplica => {
    const check = destinationCheck(nf, snapshot);
    const candidates = roomier.targets.flatMap((target, index) => {
      if (target.name === member.target) return { target, score: 2 };
      const seen = at(judged.targets, index);
      if (check(seen) !== undefined || standInsOn(seen, nf).length > 0) return [];
      return { target, score: Number(standInsOn(at(snapshot.targets, index), nf).length === 0) };
    });
    return { member, needs: leased.needsOf(replacementInfoOf(fleet, nf)), candidates, group: member.uid };
  });
  const cycle: CycleState = { ...context, namespace, name, membership, watch: (work) => work() };
  const placedMembers = membership.members.filter(({ target }) => target !== undefined);
  const pairs = pairsOf(membership, placedMembers);
  const answer = await askSolver(fleet, {
    uid,
    targets: roomier.targets.map((target) => withoutPromised(fleet, leased.limit(target))),
    unplaced,
    pairs: room === "all" ? pairs.map((pair) => ({ ...pair, mbps: 0 })) : pairs,
    spreads: spreadsFor(cycle, roomier, unplaced),
    maxSteps,
    signal,
  });
  if (answer.kind !== "solved") return undefined;
  const placed = movers.map(({ nf }, index) => ({ nf, target: at(answer.targets, index) }));
  return {
    cost: priceOf(fleet, pairs, answer.paths),
    moves: [...groupBy(placed, ({ nf }) => setOf(nf)).values()].flatMap(movesAmong),
  };
}

/** Replicas of one function are alike, so one stays wherever any of them is to be. */
function movesAmong(placed: readonly { nf: NetworkFunction; target: string }[]): Move[] {
  const vacant = placed.map(({ target }) => target);
  const leaving = placed.filter(({ nf }) => {
    const index = vacant.indexOf(targetOf(nf));
    if (index >= 0) vacant.splice(index, 1);
    return index < 0;
  });
  return leaving.map(({ nf }, index) => moveOf(nf, at(vacant, index)));
}

/** Moves replicas from the fullest domains to the emptiest, for as long as one can go. None moves twice. */
async function evenOut(rehearsal: Rehearsal, workload: Workload): Promise<void> {
  const staying = new Set(movableUnder(rehearsal.fleet, workload));
  for (let hasMoved = true; hasMoved; ) {
    hasMoved = false;
    const snapshot = rehearsal.snapshot();
    const oneOfEachPlace = new Map([...staying].map((nf) => [`${setOf(nf)} ${targetOf(nf)}`, nf]));
    const options = [...oneOfEachPlace.values()].flatMap((nf) => {
      if (skewAround(nf, snapshot) === 0) return [];
      const gainsOn = spreadGains(nf, snapshot);
      const fitting = passing(withoutOwnStandbys(snapshot, nf).targets, destinationCheck(nf, snapshot));
      const criteria = fitting.length > 0 ? criteriaFor(replacementInfoOf(snapshot.fleet, nf), fitting, snapshot) : [];
      return ranked(fitting, criteria).flatMap(({ target, rank }) => {
        const gain = gainsOn(target).reduce((sum, each) => sum + each, 0);
        const displaces = Number(!snapshot.targets.includes(target));
        return gain > 0 ? { nf, to: target.name, gain, displaces, rank } : [];
      });
    });
    for (const { nf, to } of sortedBy(options, ({ gain, displaces, rank }) => [-gain, displaces, rank])) {
      hasMoved = await rehearsal.take([moveOf(nf, to)]);
      if (hasMoved && staying.delete(nf)) break;
    }
  }
}
