// Which replicas can move without losing a packet or any state, and where to.
import { isCurrentlyTrue, isTrue, withStatus } from "../../resources/conditions.ts";
import type { Deployment } from "../../resources/deployment.ts";
import type { Move } from "../../resources/move-plan.ts";
import { isRunning, type NetworkFunction } from "../../resources/network-function.ts";
import { wantedReplicas } from "../../resources/replica-set.ts";
import { ROUTED, type ServiceGraph } from "../../resources/service-graph.ts";
import { rulesFollowing } from "../state/buckets.ts";
import type { Fleet } from "../state/fleet.ts";
import { namesFor, replicasOf, rulesNaming } from "../state/functions.ts";
import { rulesFrom, rulesInto } from "../state/indexes.ts";
import { moverOf, plansUnderWay } from "../state/move-plans.ts";
import { hasToMove, REPLACES } from "../state/moves.ts";
import { lineageOf } from "../state/owners.ts";
import { setOf } from "../state/spreads.ts";
import { isStandby } from "../state/standbys.ts";
import { isReachable, keepsWritten, knowsState, liveMode } from "../state/topology.ts";
import { FIT_FILTERS } from "./catalogue.ts";
import { reachableFrom } from "./domains.ts";
import { type Check, checkAll, type NfInfo, type Snapshot } from "./framework.ts";
import { nfInfoOf, placedProgramOf } from "./nf-info.ts";
import { isCarried, isLoaded } from "./nf-state.ts";

export const targetOf = ({ status }: NetworkFunction): string => status.placement?.target ?? "";

/** The latest version of each NF that is on a target. A snapshot's own may have old conditions. */
export const placedFunctions = ({ fleet, targets }: Snapshot): NetworkFunction[] =>
  targets.flatMap(({ residents }) =>
    residents.flatMap(
      ({ resource: { metadata } }) => fleet.get("NetworkFunction", metadata.name, metadata.namespace) ?? [],
    ),
  );

export function moveOf(nf: NetworkFunction, to: string | undefined): Move {
  const { namespace = "", name, uid } = nf.metadata;
  return { namespace, name, uid, from: targetOf(nf), to };
}

/** For copies of the fleet, where a replica simply changes its target and is not replaced. Slots' numbers do not matter. */
export function relocated(fleet: Fleet, nf: NetworkFunction, target: string): NetworkFunction {
  const program = nfInfoOf(fleet, nf).program.digest;
  const placement = { target, slot: 0, program, generation: nf.metadata.generation };
  return withStatus(nf, { placement, loaded: nf.status.loaded && placement });
}

function deploymentAbove(fleet: Fleet, nf: NetworkFunction): Deployment | undefined {
  return lineageOf(fleet, nf).find((owner) => owner.kind === "NetworkFunctionDeployment");
}

export function graphAbove(fleet: Fleet, nf: NetworkFunction): ServiceGraph | undefined {
  return lineageOf(fleet, nf).find((owner) => owner.kind === "ServiceGraph");
}

/** When a replica may next be moved unasked, in ms. */
export const restEndOf = ({ status }: NetworkFunction): number => Date.parse(status.staysUntil ?? "") || 0;

export function minReadyMsOf(fleet: Fleet, nf: NetworkFunction): number {
  const set = lineageOf(fleet, nf).find((owner) => owner.kind === "NetworkFunctionReplicaSet");
  return (set?.spec.minReadySeconds ?? 0) * 1000;
}

const isStateful = (fleet: Fleet, nf: NetworkFunction): boolean =>
  placedProgramOf(fleet, nf).registerBits > 0 || nf.status.written === true;

/** A graph that moves its own replicas, which it may do while it is not Ready, since that may be the cure. */
export interface OwnGraph {
  readonly uid: string;
  /** The uids of its waiting replicas that are to be placed along with the moves. */
  readonly arriving?: readonly string[];
}

/** Why a placed NF must stay where it is, worded to follow its name. Undefined if a move would lose nothing. */
export function whyItStays(fleet: Fleet, nf: NetworkFunction, own?: OwnGraph): string | undefined {
  return whyItCannotMove(fleet, nf) ?? whyItCannotMoveYet(fleet, nf, own);
}

/** The reasons of `whyItStays` that do not pass by themselves. */
export function whyItCannotMove(fleet: Fleet, nf: NetworkFunction): string | undefined {
  const deployment = deploymentAbove(fleet, nf);
  if (!deployment || isStandby(nf)) return "is not a serving replica of a Deployment";
  if (nf.status.pinned) return "is pinned by its targetName";
  if (nf.spec.reservation !== undefined) return "runs in a lease";
  if (isStateful(fleet, nf)) {
    const sources = rulesFollowing(fleet, nf).flatMap(({ status }) => status.route?.branches ?? []);
    const isHashed = wantedReplicas(deployment) > 1 && sources.some(({ from }) => !knowsState(fleet, from.target));
    // Its agent says whether the state is portable only once it has loaded the program.
    const mayBeCarried = isLoaded(nf) ? isCarried(nf) : nf.spec.carryState !== false;
    if (!mayBeCarried || isHashed) return "has state that a move would lose";
  }
  const [ownName = ""] = namesFor(fleet, nf);
  if (fleet.has(rulesInto, ownName) || fleet.has(rulesFrom, ownName)) return "is named by a FlowRule";
  const isOnDedicated = graphAbove(fleet, nf) && liveMode(fleet, targetOf(nf)) === "Dedicated";
  return isOnDedicated ? "is on a Dedicated target" : undefined;
}

function whyItCannotMoveYet(fleet: Fleet, nf: NetworkFunction, own: OwnGraph | undefined): string | undefined {
  if (!isReachable(fleet, targetOf(nf))) return "is on a target whose agent is away";
  const [deployment, graph] = [deploymentAbove(fleet, nf), graphAbove(fleet, nf)];
  const isInMidEdit = graph && graph.status.observedGeneration !== graph.metadata.generation;
  const isSteady =
    deployment &&
    (own && own.uid === graph?.metadata.uid
      ? isAtRest(fleet, deployment, own.arriving ?? [])
      : isCurrentlyTrue(deployment, "Ready") && (!graph || isTrue(graph, ROUTED)));
  if (!isSteady || isInMidEdit || !isRunning(nf) || nf.metadata.deletionTimestamp)
    return "is part of something that is not Ready";
  return hasToMove(fleet, nf) || isInAnotherPlan(fleet, nf, graph)
    ? "is part of something that is being moved"
    : undefined;
}

/** Whether a replica serves, and is not taking over another's state. */
export const isSettled = (nf: NetworkFunction): boolean =>
  isRunning(nf) && isTrue(nf, "Serving") && !nf.status.promotion && !nf.status.transfer;

/** Whether a Deployment has just the replicas that it wants, of one version, and all serve but those that are `arriving`. */
function isAtRest(fleet: Fleet, deployment: Deployment, arriving: readonly string[]): boolean {
  const replicas = replicasOf(fleet, deployment);
  return (
    replicas.length === wantedReplicas(deployment) &&
    new Set(replicas.map(setOf)).size === 1 &&
    replicas.every((nf) => isSettled(nf) || arriving.includes(nf.metadata.uid))
  );
}

/** Two plans never move replicas of one Deployment or graph, since each was made for the rest being where it is. */
function isInAnotherPlan(fleet: Fleet, nf: NetworkFunction, graph: ServiceGraph | undefined): boolean {
  const movers = plansUnderWay(fleet).flatMap(({ plan }) =>
    plan.steps.flat().flatMap((move) => moverOf(fleet, move) ?? []),
  );
  const isKin = (mover: NetworkFunction): boolean =>
    graph ? graphAbove(fleet, mover) === graph : setOf(mover) === setOf(nf);
  return graph?.status.moves !== undefined || movers.some(isKin);
}

/** The replica that a ReplicaSet would make to take over from this one. */
export function replacementInfoOf(fleet: Fleet, nf: NetworkFunction): NfInfo {
  const annotations = { ...nf.metadata.annotations, [REPLACES]: nf.metadata.name };
  const status = { phase: "Pending", conditions: [] } as const;
  return nfInfoOf(fleet, { ...nf, metadata: { ...nf.metadata, annotations }, status });
}

/** Whether a target can take a replica's replacement, with all of its state and traffic. Spreads are not looked at. */
export function destinationCheck(nf: NetworkFunction, snapshot: Snapshot): Check {
  const { fleet } = snapshot;
  const fits = checkAll(Object.values(FIT_FILTERS), replacementInfoOf(fleet, nf), snapshot);
  const hasTraffic =
    rulesNaming(fleet, nf).length > 0 || namesFor(fleet, nf).some((name) => fleet.has(rulesFrom, name));
  const reached = hasTraffic ? reachableFrom(fleet, targetOf(nf)) : undefined;
  const needsCarrying = isStateful(fleet, nf);
  return (target) => {
    if (target.mode !== "Shared") return "is not Shared";
    if (reached && !reached.has(target.name)) return "has no path to the replica's traffic";
    const carries = target.carriesRegisters && (!nf.status.written || keepsWritten(fleet, target.name));
    return needsCarrying && !carries ? "cannot take the replica's state" : fits(target);
  };
}
