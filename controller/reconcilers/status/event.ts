import type { Reconciler } from "../reconciler.ts";

const MINUTE_MS = 60_000;

/** Deletes an Event an hour after it last happened, on the minute so that many share one alarm. */
export const expireEvent: Reconciler<"Event"> = {
  kind: "Event",
  reconcile(event, fleet) {
    const minute = Math.ceil(Date.parse(event.lastTimestamp) / MINUTE_MS);
    if (fleet.hasReached((minute + 60) * MINUTE_MS)) fleet.delete(event);
  },
};
