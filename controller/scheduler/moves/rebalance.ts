// Plans the moves that make a graph cheaper, and that even out a spread. Only the workload's own replicas move.
import { groupBy } from "../../../base/group-by.ts";
import { sortedBy } from "../../../base/sorted-by.ts";
import { conditionOf, isCurrentlyTrue } from "../../../resources/conditions.ts";
import type { Deployment } from "../../../resources/deployment.ts";
import type { BookedPath, Move } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { ServiceGraph } from "../../../resources/service-graph.ts";
import { priceOf } from "../../routing/bookings.ts";
import type { Fleet } from "../../state/fleet.ts";
import { replicasOf } from "../../state/functions.ts";
import { membershipOf, pairsOf } from "../../state/graph-members.ts";
import { childrenOf } from "../../state/owners.ts";
import { setOf } from "../../state/spreads.ts";
import { withoutPromised } from "../filters/nominated.ts";
import type { Snapshot } from "../framework.ts";
import { askSolver, type UnplacedReplica } from "../graphs/ask-solver.ts";
import type { CycleState } from "../graphs/cycle-state.ts";
import { spreadsFor } from "../graphs/spreads.ts";
import { leaseLimits } from "../occupancy.ts";
import { criteriaFor, ranked } from "../rank.ts";
import { passing } from "../screen.ts";
import { at } from "../solver/indexed.ts";
import { withoutResidents } from "../target-info.ts";
import type { MoveContext } from "./claimant.ts";
import { destinationCheck, moveOf, replacementInfoOf, targetOf, whyItStays } from "./movable.ts";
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

const movableUnder = (fleet: Fleet, workload: Workload): NetworkFunction[] =>
  replicasUnder(fleet, workload).filter((nf) => whyItStays(fleet, nf) === undefined);

/** Why a workload cannot be rebalanced just now. */
export function whyNotNow(workload: Workload): string | undefined {
  if (workload.status.moves) return "it is being moved already";
  if (isCurrentlyTrue(workload, "Ready")) return undefined;
  return `it is not Ready: ${conditionOf(workload, "Ready")?.message ?? "it is starting"}`;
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

  // The cheapest placement may be out of reach, as when two functions would swap full targets. Then only free room counts.
  for (const room of ["own", "free"] as const) {
    const found = workload.kind === "ServiceGraph" && (await cheapestPlacement(context, workload, room, maxSteps));
    if (!found || found.moves.length === 0 || !(skew > 0 || isCheaper(found.cost))) break;
    const rehearsal = new Rehearsal(fleet, signal);
    if ((await rehearsal.sequence(found.moves)).length > 0) continue;
    const result = resultOf(rehearsal);
    if (isCheaper(result.cost) || skewOf(workload, rehearsal.snapshot()) < skew) return result;
  }
  if (skew === 0) return { steps: [], cost: present, paths: [], isUneven: false, staysUneven: false };
  const rehearsal = new Rehearsal(fleet, signal);
  await evenOut(rehearsal, workload);
  return resultOf(rehearsal);
}

function skewOf(workload: Workload, snapshot: Snapshot): number {
  const oneOfEachSet = new Map(replicasUnder(snapshot.fleet, workload).map((nf) => [setOf(nf), nf]));
  return [...oneOfEachSet.values()].reduce((sum, nf) => sum + skewAround(nf, snapshot), 0);
}

/**
 * Places a graph's movable replicas anew. They may take the room that is `free`, or also that of their `own` graph's
 * movers, or `all` room and bandwidth, as if the graph had the fleet to itself. At equal cost they stay.
 */
export async function cheapestPlacement(
  context: MoveContext,
  graph: ServiceGraph,
  room: "free" | "own" | "all",
  maxSteps: number | undefined,
): Promise<{ cost: number; moves: Move[] } | undefined> {
  const { fleet, targetCache, signal } = context;
  const { uid, name, namespace = "" } = graph.metadata;
  const membership = membershipOf(fleet, namespace, name);
  if (!membership || (graph.spec.placement ?? "NetworkAware") !== "NetworkAware") return undefined;
  if (membership.members.some(({ target }) => target === undefined)) return undefined;
  const movers = movableUnder(fleet, graph).flatMap((nf) => {
    const member = membership.members.find((each) => each.uid === nf.metadata.uid);
    return member ? { nf, member } : [];
  });
  if (movers.length === 0) return undefined;

  const snapshot = targetCache.snapshot();
  const own = new Set(membership.members.map((member) => member.uid));
  const others =
    room === "all" ? snapshot.targets.flatMap(({ residents }) => residents.map(({ resource }) => resource)) : [];
  const roomier = withoutResidents(snapshot, [
    ...movers.map(({ nf }) => nf),
    ...others.filter(({ metadata }) => !own.has(metadata.uid)),
  ]);
  const leased = leaseLimits(fleet, roomier.targets);
  const judged = room === "free" ? snapshot : roomier;
  const unplaced = movers.map(({ nf, member }): UnplacedReplica => {
    const check = destinationCheck(nf, snapshot);
    const candidates = roomier.targets.flatMap((target, index) => {
      if (target.name === member.target) return { target, score: 1 };
      return check(at(judged.targets, index)) === undefined ? { target, score: 0 } : [];
    });
    return { member, needs: leased.needsOf(replacementInfoOf(fleet, nf)), candidates, group: member.uid };
  });
  const cycle: CycleState = { ...context, namespace, name, membership, watch: (work) => work() };
  const pairs = pairsOf(membership, membership.members);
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
      const fitting = passing(snapshot.targets, destinationCheck(nf, snapshot));
      const criteria = fitting.length > 0 ? criteriaFor(replacementInfoOf(snapshot.fleet, nf), fitting, snapshot) : [];
      return ranked(fitting, criteria).flatMap(({ target, rank }) => {
        const gain = gainsOn(target).reduce((sum, each) => sum + each, 0);
        return gain > 0 ? { nf, to: target.name, gain, rank } : [];
      });
    });
    for (const { nf, to } of sortedBy(options, ({ gain, rank }) => [-gain, rank])) {
      hasMoved = await rehearsal.take([moveOf(nf, to)]);
      if (hasMoved && staying.delete(nf)) break;
    }
  }
}
