import type { FlowRule } from "../resources/flow-rule.ts";
import type { Fleet } from "./fleet.ts";

/** The Links that a graph has booked for one of its rules, in order from the replica or Endpoint `from` to `to`. */
export function bookedPath(_fleet: Fleet, _rule: FlowRule, _from: string, _to: string): readonly string[] | undefined {
  return undefined;
}
