// Which replicas can move without losing a packet or any state, and where to.
import { isCurrentlyTrue, isTrue } from "../../../resources/conditions.ts";
import type { Move } from "../../../resources/move-plan.ts";
import { isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import { wantedReplicas } from "../../../resources/replica-set.ts";
import { ROUTED, type ServiceGraph } from "../../../resources/service-graph.ts";
import { rulesFollowing } from "../../state/buckets.ts";
import type { Fleet } from "../../state/fleet.ts";
import { namesFor, rulesNaming } from "../../state/functions.ts";
import { rulesFrom, rulesInto } from "../../state/indexes.ts";
import { moverOf, plansUnderWay } from "../../state/move-plans.ts";
import { hasToMove, REPLACES } from "../../state/moves.ts";
import { lineageOf } from "../../state/owners.ts";
import { setOf } from "../../state/spreads.ts";
import { isStandby } from "../../state/standbys.ts";
import { isReachable, keepsWritten, knowsState, liveMode } from "../../state/topology.ts";
import { FIT_FILTERS } from "../catalogue.ts";
import { reachableFrom } from "../domains.ts";
import { type Check, checkAll, type NfInfo, type Snapshot } from "../framework.ts";
import { nfInfoOf, placedProgramOf } from "../nf-info.ts";
import { isCarried } from "../nf-state.ts";

export const targetOf = ({ status }: NetworkFunction): string => status.placement?.target ?? "";

export function moveOf(nf: NetworkFunction, to: string | undefined): Move {
  const { namespace = "", name, uid } = nf.metadata;
  return { namespace, name, uid, from: targetOf(nf), to };
}

export function graphAbove(fleet: Fleet, nf: NetworkFunction): ServiceGraph | undefined {
  return lineageOf(fleet, nf).find((owner) => owner.kind === "ServiceGraph");
}

export function minReadyMsOf(fleet: Fleet, nf: NetworkFunction): number {
  const set = lineageOf(fleet, nf).find((owner) => owner.kind === "NetworkFunctionReplicaSet");
  return (set?.spec.minReadySeconds ?? 0) * 1000;
}

const isStateful = (fleet: Fleet, nf: NetworkFunction): boolean =>
  placedProgramOf(fleet, nf).registerBits > 0 || nf.status.written === true;

/** Why a placed NF must stay where it is, worded to follow its name. Undefined if a move would lose nothing. */
export function whyItStays(fleet: Fleet, nf: NetworkFunction): string | undefined {
  const deployment = lineageOf(fleet, nf).find((owner) => owner.kind === "NetworkFunctionDeployment");
  if (!deployment || isStandby(nf)) return "is not a serving replica of a Deployment";
  if (nf.status.pinned) return "is pinned by its targetName";
  if (nf.spec.reservation !== undefined) return "runs in a lease";
  if (isStateful(fleet, nf)) {
    const sources = rulesFollowing(fleet, nf).flatMap(({ status }) => status.route?.branches ?? []);
    const isHashed = wantedReplicas(deployment) > 1 && sources.some(({ from }) => !knowsState(fleet, from.target));
    if (!isCarried(nf) || isHashed) return "has state that a move would lose";
  }
  const [ownName = ""] = namesFor(fleet, nf);
  if (fleet.has(rulesInto, ownName) || fleet.has(rulesFrom, ownName)) return "is named by a FlowRule";
  if (!isReachable(fleet, targetOf(nf))) return "is on a target whose agent is away";

  const graph = graphAbove(fleet, nf);
  if (graph && liveMode(fleet, targetOf(nf)) === "Dedicated") return "is on a Dedicated target";
  const isGraphSteady =
    !graph || (graph.status.observedGeneration === graph.metadata.generation && isTrue(graph, ROUTED));
  const isSteady = isCurrentlyTrue(deployment, "Ready") && isRunning(nf) && !nf.metadata.deletionTimestamp;
  if (!isSteady || !isGraphSteady) return "is part of something that is not Ready";
  return hasToMove(fleet, nf) || isInAnotherPlan(fleet, nf, graph)
    ? "is part of something that is being moved"
    : undefined;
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
