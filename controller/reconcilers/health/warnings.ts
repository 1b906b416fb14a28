import { conditionOf, fails, type Verdict, withCondition, withStatus } from "../../../resources/conditions.ts";
import type { P4Target } from "../../../resources/p4-target.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";

/* What is wrong with a target that may still be Ready. Each is a condition that is False, and absent when all is well. */

export const SOLE_AGENT = "SoleAgent";
export const READABLE = "Readable";
const CLOCK_SYNCHRONIZED = "ClockSynchronized";
/** A skew is reported from this size on, and again when it has changed by as much. It is over at half this. */
const SKEW_STEP_MS = 2000;

export function withWarning(target: P4Target, type: string, warning: Verdict | undefined, nowMs: number): P4Target {
  if (warning) return withCondition(target, type, warning, nowMs);
  if (!conditionOf(target, type)) return target;
  return withStatus(target, { conditions: target.status.conditions.filter((each) => each.type !== type) });
}

/** Takes by how much the clock of a target's agent is ahead of the controller's. */
export function withClockSkew(fleet: Fleet, target: P4Target, skewMs: number): P4Target {
  const before = target.status.clockSkewSeconds;
  const isOver = before !== undefined && Math.abs(skewMs) < SKEW_STEP_MS / 2;
  if (!isOver && Math.abs(skewMs - 1000 * (before ?? 0)) < SKEW_STEP_MS) return target;

  const seconds = Math.round(skewMs / 1000);
  const message =
    `its agent's clock is ${Math.abs(seconds)} s ${seconds > 0 ? "ahead of" : "behind"} the controller's. ` +
    "Leases and timeouts go by the controller's; synchronize both hosts' clocks";
  if (isOver)
    recordEvent(fleet, target, "Normal", CLOCK_SYNCHRONIZED, "its agent's clock agrees with the controller's");
  else recordEvent(fleet, target, "Warning", "ClockSkew", message);
  const measured = withStatus(target, { clockSkewSeconds: isOver ? undefined : seconds });
  return withWarning(measured, CLOCK_SYNCHRONIZED, isOver ? undefined : fails("ClockSkew", message), fleet.now);
}

/** Says that a second agent with the target's credential is being refused, or with no `message` that none is any more. */
export function acceptDuplicate(fleet: Fleet, name: string, message: string | undefined): void {
  const target = fleet.get("P4Target", name);
  if (!target || conditionOf(target, SOLE_AGENT)?.message === message) return;
  if (message) recordEvent(fleet, target, "Warning", "DuplicateAgent", message);
  else recordEvent(fleet, target, "Normal", SOLE_AGENT, "no other agent is being refused any more");
  fleet.put(withWarning(target, SOLE_AGENT, message ? fails("DuplicateAgent", message) : undefined, fleet.now));
}
