import { ALL_BUCKETS } from "../../../p4/fabric/buckets.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { isCommitted, isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import { warnOfLostState } from "../../scheduler/nf-state.ts";
import { isOwner } from "../../state/buckets.ts";
import type { Fleet } from "../../state/fleet.ts";
import { predecessorOf } from "../../state/functions.ts";
import type { Reconciler } from "../reconciler.ts";
import { isServing } from "../steering/serving.ts";
import { advanceTransfer, moveBuckets, startTransfer } from "./transfer.ts";

/**
 * Has a stand-alone NF that has moved take over from the predecessor that the scheduler left in its old place. If the
 * NF cannot run in its new one, the predecessor goes on serving until the NF is edited or deleted.
 */
export const succeedPredecessor: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet, switches) {
    const { phase, placement, transfer } = nf.status;
    if (nf.status.predecessor === undefined) return;
    const predecessor = predecessorOf(fleet, nf);
    const donor = predecessor && isOwner(predecessor) ? predecessor : undefined;
    const isEdited = phase !== "Failed" && placement?.generation !== nf.metadata.generation;

    if (donor && isRunning(donor) && isEdited && !isCommitted(nf)) {
      callOffMove(fleet, nf, donor);
    } else if (transfer) {
      advanceTransfer(fleet, switches, nf, donor);
    } else if (!predecessor) {
      fleet.put(withStatus(nf, { predecessor: undefined, buckets: undefined }));
    } else if (donor && !isRunning(donor)) {
      warnOfLostState(fleet, donor, "it stopped before it had moved");
      moveBuckets(fleet, donor, nf, ALL_BUCKETS);
    } else if (donor && isServing(nf)) {
      startTransfer(fleet, donor, nf, ALL_BUCKETS);
    }
  },
};

/**
 * Puts an NF back in its predecessor's place, from which the scheduler takes up its latest edit. So there is never a
 * second predecessor, and a move back needs no room. An edit that comes after the commit waits for the move to end.
 */
function callOffMove(fleet: Fleet, nf: NetworkFunction, predecessor: NetworkFunction): void {
  const { pinned } = nf.status;
  fleet.delete(predecessor);
  fleet.put({ ...nf, status: { ...predecessor.status, pinned, placedSpec: predecessor.spec, buckets: undefined } });
}
