/*
 * A standby takes the place of a replica that is lost. It keeps its name, and gets that replica's buckets:
 *
 *     standby ---> promoted ---> flipped ---> done
 *
 *   standby   Its gate is shut, its agent takes checkpoints, and the paths to it and from it are laid.
 *   promoted  The commit, made together with the loss: rules send the flows to it, and it holds their packets.
 *   flipped   No source can reach the lost replica any more, so no flow has two. Its agent opens the gate.
 *   done      An Event gives the age of the checkpoint, and the ReplicaSet makes another standby.
 *
 * There is no way back. The lost replica is deleted at the commit, so a switch that returns with it is told to drop it,
 * and its neighbours no longer believe its paths. A standby with no state to take over has no gate, and serves at once.
 */

import { sortedBy } from "../../../base/sorted-by.ts";
import { TransferState_Stage } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { MET, SCHEDULED, withCondition, withoutCondition, withStatus } from "../../../resources/conditions.ts";
import {
  formatBuckets,
  instanceIdOf,
  isRunning,
  type NetworkFunction,
  parseBuckets,
} from "../../../resources/network-function.ts";
import { formatTime } from "../../../resources/resource.ts";
import { PROMOTING, type Promotion, STANDBY } from "../../../resources/standby.ts";
import { graphAbove, targetOf } from "../../scheduler/movable.ts";
import { hasStateToLose, recordStateReset, stateInWords, warnOfLostState } from "../../scheduler/nf-state.ts";
import { heirOf, isOwner } from "../../state/buckets.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { sourcesOf } from "../../state/functions.ts";
import { linksAt } from "../../state/indexes.ts";
import { hasToMove, REPLACES } from "../../state/moves.ts";
import { agentsOf } from "../../state/silence.ts";
import { shortfallOf, standbysFor } from "../../state/standbys.ts";
import { isReachable, liveMode } from "../../state/topology.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { withdrawTransfer } from "../transfers/transfer.ts";

/** The standby that would take a replica's place if it were lost now. */
export function successorOf(fleet: Fleet, replica: NetworkFunction): NetworkFunction | undefined {
  const able = standbysFor(fleet, replica).filter(
    (nf) => nf.status.standby?.promotable && isRunning(nf) && isReachable(fleet, targetOf(nf)),
  );
  return sortedBy(able, (nf) => [shortfallOf(nf), Number(hasToMove(fleet, nf)), nf.metadata.creationVersion])[0];
}

/**
 * Deletes a replica that is lost for `cause`, and puts a standby in its place. If no standby can take that, it
 * changes nothing and returns false.
 */
export function promoteFor(fleet: Fleet, replica: NetworkFunction, cause: string): boolean {
  const standby = successorOf(fleet, replica);
  const lost = standby?.status.standby?.actives.find(({ uid }) => uid === instanceIdOf(replica));
  if (!standby || !lost) return false;
  // An heir that has been told of the flip may be serving, so its buckets are no longer the replica's to leave.
  const heir = heirOf(fleet, replica);
  const handedOver = heir?.status.transfer?.stage === "Flipped" ? parseBuckets(heir.status.transfer.buckets) : 0n;
  const buckets = parseBuckets(replica.status.buckets) & ~handedOver;
  if (isOwner(replica) && buckets === 0n) return false;
  if (heir && handedOver === 0n) withdrawTransfer(fleet, heir);

  const sources = sourcesOf(fleet, replica).map(({ target }) => target);
  fleet.delete(replica);
  const { revision, now } = fleet;
  const promotion = { lost, sources: [...new Set(sources)].sort(), revision, startedAt: formatTime(now) };
  const { portable, written } = lost.checkpoint ? replica.status : standby.status;
  const metadata = { ...standby.metadata, annotations: { ...standby.metadata.annotations, [REPLACES]: lost.name } };
  const promoted = withStatus(withoutCondition({ ...standby, metadata }, STANDBY), {
    standby: undefined,
    promotion,
    buckets: replica.status.buckets && formatBuckets(buckets),
    portable,
    written,
  });
  fleet.put(withCondition(withCondition(promoted, SCHEDULED, MET, now), "Serving", MET, now));
  const graph = graphAbove(fleet, promoted);
  if (graph) fleet.put(withStatus(graph, { hasUnbookedPromotion: true }));

  if (!lost.checkpoint || lost.checkpoint === "Copying") warnOfLostState(fleet, replica, cause);
  else if (hasStateToLose(fleet, replica)) {
    const loss = `changes to ${stateInWords(fleet, replica)} since its last checkpoint are lost, because ${cause}`;
    recordStateReset(fleet, replica, `${loss}; the standby ${standby.metadata.name} goes on from that checkpoint`);
  }
  return true;
}

/** Takes a promotion from its commit to its end. */
export const finishPromotion: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet, switches) {
    const { promotion } = nf.status;
    if (!promotion) return;
    const { lost } = promotion;
    const report = switches.resident(targetOf(nf), instanceIdOf(nf))?.transfer;
    const awaited = promotion.flipped ? [] : unflipped(fleet, switches, promotion);
    const isDone = lost.checkpoint
      ? report?.stage === TransferState_Stage.DONE
      : awaited.length === 0 && switches.hasApplied(targetOf(nf), promotion.revision);
    if (isDone) {
      const ageMs = report?.checkpoints?.find(({ donor }) => donor === lost.uid)?.ageMs;
      const state = ageMs === undefined ? "" : `, with a checkpoint that was ${ageMs} ms old`;
      const message = `the standby ${nf.metadata.name} has taken the place of ${lost.name} on ${lost.target}${state}`;
      recordEvent(fleet, nf, "Normal", "Promoted", message);
      fleet.put(withStatus(withoutCondition(nf, PROMOTING), { promotion: undefined }));
      return;
    }
    const flipped = awaited.length === 0 || undefined;
    const waiting = report?.error || `waiting for ${agentsOf(flipped ? [targetOf(nf)] : awaited)}`;
    const progress = {
      reason: flipped ? "Flipped" : "Flipping",
      message: `it is taking the place of ${lost.name}: ${waiting}`,
    };
    const next = withStatus(nf, { promotion: { ...promotion, flipped } });
    fleet.put(withCondition(next, PROMOTING, { status: "True", ...progress }, fleet.now));
  },
};

/**
 * The sources that may still reach the lost replica, whose switch may be forwarding with only its agent cut off from it.
 * None can once the replica has been unloaded, or every Link to its switch is Down.
 */
function unflipped(fleet: Fleet, switches: Switches, { lost, sources, revision }: Promotion): string[] {
  const hasFlipped = (target: string): boolean => switches.hasApplied(target, revision);
  const isGone =
    (isReachable(fleet, lost.target) && hasFlipped(lost.target)) ||
    fleet.lookup(linksAt, lost.target).every(({ status }) => status.phase === "Down");
  return isGone ? [] : sources.filter((source) => liveMode(fleet, source) && !hasFlipped(source));
}
