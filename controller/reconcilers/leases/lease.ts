import { fails, HOLDS, withCondition, withStatus } from "../../../resources/conditions.ts";
import { type Lease, timesOf } from "../../../resources/lease.ts";
import { formatTime } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Reconciler } from "../reconciler.ts";
import { heal } from "./heal.ts";

/** Takes a lease through its phases, and keeps its reservations whole until it ends. */
export const runLease: Reconciler<"Lease"> = {
  kind: "Lease",
  reconcile(stored, fleet) {
    if (stored.status.phase === "Terminated") return;
    const lease = advance(stored, fleet);
    if (lease.status.phase === "Terminated") {
      fleet.put(withStatus(lease, { conditions: [] }));
      return;
    }
    const { allocations, shortage } = heal(fleet, lease);
    const verdict = shortage ? fails("Degraded", shortage) : HOLDS;
    const wasDegraded = stored.status.conditions.some(({ reason }) => reason === "Degraded");
    if (shortage && !wasDegraded) recordEvent(fleet, lease, "Warning", "Degraded", shortage);
    fleet.put(withCondition(withStatus(lease, { allocations }), "Ready", verdict, fleet.now));
  },
};

/** After downtime it passes through every phase that was missed, so that each leaves its Event. */
function advance(lease: Lease, fleet: Fleet): Lease {
  const { start, beforeEnd, end } = timesOf(lease);
  let { phase, warnedOf } = lease.status;
  if (phase === "Pending" && fleet.hasReached(start)) {
    phase = "Active";
    recordEvent(fleet, lease, "Normal", "Started", `it began at ${formatTime(start)}`);
  }
  if (warnedOf !== formatTime(end) && fleet.hasReached(beforeEnd)) {
    warnedOf = formatTime(end);
    recordEvent(fleet, lease, "Warning", "Ending", `at ${warnedOf} it ends, and its NFs are evicted`);
  }
  if (fleet.hasReached(end)) {
    phase = "Terminated";
    recordEvent(fleet, lease, "Normal", "Ended", `it ended at ${formatTime(end)}`);
  }
  return withStatus(lease, { phase, warnedOf });
}
