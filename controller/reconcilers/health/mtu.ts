import { NEEDED_MTU, SHIM_BYTES } from "../../../p4/fabric/constants.ts";
import type { MtuFault } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { conditionOf, fails } from "../../../resources/conditions.ts";
import type { Endpoint } from "../../../resources/endpoint.ts";
import type { Link } from "../../../resources/link.ts";
import type { P4Target } from "../../../resources/p4-target.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { endpointsAt, linksAt } from "../../state/indexes.ts";
import { modeOf } from "../../state/topology.ts";
import { withWarning } from "./warnings.ts";

const WITHIN_MTU = "WithinMtu";
const MTU_EXCEEDED = "MtuExceeded";
const MAX_LISTED = 8;

/** Takes the ports that an agent says are losing frames to their MTU, with an Event on the Link or Endpoint of each. */
export function withMtuFaults(fleet: Fleet, target: P4Target, faults: readonly MtuFault[]): P4Target {
  const before = conditionOf(target, WITHIN_MTU)?.message ?? "";
  const messages = faults.slice(0, MAX_LISTED).map((fault) => {
    const port = `${target.metadata.name}:${fault.port}`;
    const owner = fleet.lookup(endpointsAt, port)[0] ?? fleet.lookup(linksAt, port)[0];
    const message = explain(fleet, port, fault, owner);
    if (!before.includes(message)) recordEvent(fleet, owner ?? target, "Warning", MTU_EXCEEDED, message);
    return message;
  });
  const rest = faults.length > MAX_LISTED ? `. So are those of ${faults.length - MAX_LISTED} more ports` : "";
  const warning = messages.length > 0 ? fails(MTU_EXCEEDED, messages.join(". ") + rest) : undefined;
  return withWarning(target, WITHIN_MTU, warning, fleet.now);
}

function explain(fleet: Fleet, port: string, fault: MtuFault, owner: Link | Endpoint | undefined): string {
  const { mtu, ofInterface } = fault;
  const ends = owner?.kind === "Link" ? [owner.spec.a, owner.spec.b].map(parseSwitchPort) : [];
  const hasShim = owner?.kind !== "Endpoint" && ends.every((end) => modeOf(fleet, end.target) !== "Dedicated");
  const raise = hasShim
    ? `raise the MTU at both ends to ${NEEDED_MTU} plus the bytes that NFs add (NSH takes ${SHIM_BYTES})`
    : "raise the MTU at both ends by the bytes that NFs add";
  const declare = `the ${owner?.kind ?? "Link"}'s spec.mtu`;
  const frames = `frames for ${port} are longer than`;
  const orLower = "or lower the senders' MTU";
  if (owner?.spec.mtu === mtu)
    return `${frames} its MTU of ${mtu}, and are lost; ${raise}, and ${declare} too, ${orLower}`;
  if (ofInterface) return `${frames} its interface's MTU of ${mtu}, and are lost; ${raise}, ${orLower}`;
  return (
    `${frames} its assumed MTU of ${mtu}, and are lost unless it has more; ${raise}, ${orLower}. ` +
    `Give its real MTU in ${declare}, or start the agent with -i`
  );
}
