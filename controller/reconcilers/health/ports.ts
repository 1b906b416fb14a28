import { same } from "../../../base/same.ts";
import { PortFault_Cause, type PortFault as Reported } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { fails, withStatus } from "../../../resources/conditions.ts";
import { describeFault, type P4Target, type PortFault } from "../../../resources/p4-target.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { withWarning } from "./warnings.ts";

const PORTS_UP = "PortsUp";
const MAX_PORTS = 512;
const MAX_NAME_LENGTH = 15;
const MAX_LISTED = 8;

const REASONS: Partial<Record<PortFault_Cause, PortFault["reason"]>> = {
  [PortFault_Cause.DOWN]: "InterfaceDown",
  [PortFault_Cause.WAS_DOWN]: "InterfaceWasDown",
  [PortFault_Cause.MISSING]: "InterfaceMissing",
  [PortFault_Cause.REPLACED]: "InterfaceReplaced",
};

/** Takes what an agent says of the interfaces that it watches, with an Event for each port that has changed. */
export function withPortFaults(fleet: Fleet, target: P4Target, reported: readonly Reported[]): P4Target {
  const before = target.status.portFaults ?? [];
  const faults = reported.slice(0, MAX_PORTS).map(
    ({ port, name, cause, stallsSwitch }): PortFault => ({
      port,
      interface: name.slice(0, MAX_NAME_LENGTH),
      reason: REASONS[cause] ?? "NoCarrier",
      ...(stallsSwitch && { stallsSwitch }),
    }),
  );
  if (same(faults, before)) return target;

  const describe = (fault: PortFault): string => describeFault(target.metadata.name, fault);
  for (const fault of faults) {
    if (!before.some((old) => same(old, fault))) recordEvent(fleet, target, "Warning", fault.reason, describe(fault));
  }
  for (const { port } of before) {
    if (!faults.some((fault) => fault.port === port))
      recordEvent(fleet, target, "Normal", "PortUp", `port ${port} is up again`);
  }
  const rest = faults.length > MAX_LISTED ? `. ${faults.length - MAX_LISTED} more are in status.portFaults` : "";
  const warning = faults[0] && fails(faults[0].reason, faults.slice(0, MAX_LISTED).map(describe).join(". ") + rest);
  return withWarning(withStatus(target, { portFaults: warning && faults }), PORTS_UP, warning, fleet.now);
}
