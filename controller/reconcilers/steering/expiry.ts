// The end of a rule's `hardTimeout`. Its paths go at once. Its counters stay on the switches until they have been read,
// and are then stored with the rule, where they outlast the switches and take none of the fabric's cells.
import { fails, withCondition, withStatus } from "../../../resources/conditions.ts";
import { type FlowRule, sumCounters } from "../../../resources/flow-rule.ts";
import { parseDuration } from "../../../resources/quantity.ts";
import { formatTime } from "../../../resources/resource.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Switches } from "../reconciler.ts";

export function endOfLife({ spec }: FlowRule, nowMs: number): string | undefined {
  const ms = parseDuration(spec.hardTimeout ?? 0, "s");
  return ms === 0 ? undefined : formatTime(nowMs + ms);
}

export function expire(rule: FlowRule, fleet: Fleet): void {
  const { expiresAt, conditions, route } = rule.status;
  const message = `its hardTimeout ran out at ${expiresAt}; apply it again to renew it`;
  // A rule that starts at several ports of one target is counted as one.
  const slots = new Map(route?.branches.map(({ from }) => [from.target, from.slot]));
  const countedAt = [...slots].map(([target, slot]) => ({ target, slot }));
  const expired: FlowRule = { ...rule, status: { phase: "Expired", expiresAt, countedAt, conditions } };
  fleet.put(withCondition(expired, "Ready", fails("Expired", message), fleet.now));
  recordEvent(fleet, rule, "Normal", "Expired", message);
}

/** Stores an Expired rule's counters once every target has given its part. If one part is lost, no total is stored. */
export function keepFinalCounters(rule: FlowRule, fleet: Fleet, switches: Switches): void {
  const parts = rule.status.countedAt?.map(({ target }) =>
    fleet.get("P4Target", target) ? switches.finalCounters?.(target, rule.metadata.uid) : "lost",
  );
  if (!parts || parts.includes(undefined)) return;
  const read = parts.filter((part) => typeof part === "object");
  const finalCounters = read.length === parts.length ? sumCounters(read) : undefined;
  fleet.put(withStatus(rule, { countedAt: undefined, finalCounters }));
}
