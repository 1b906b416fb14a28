import {
  DETOUR_FEATURE,
  RESOLUTION_FEATURE,
  STANDBY_FEATURE,
  STATE_FEATURE,
  WRITTEN_FEATURE,
} from "../../p4/registers/limits.ts";
import { conditionOf, fails, type Verdict } from "../../resources/conditions.ts";
import { describeFault, faultAt, type Mode } from "../../resources/p4-target.ts";
import { parseSwitchPort, type SwitchPort } from "../../resources/port.ts";
import { parseBandwidth, parseLatency } from "../../resources/quantity.ts";
import { byName } from "../../resources/resource.ts";
import { defineIndex, derive, type Fleet } from "./fleet.ts";
import { linksAt } from "./indexes.ts";

/** The reason of a Ready condition that says that a switch is dead, and not merely out of touch. */
export const LOST = "Lost";

/** A target's mode, if it has reported and its switch is not known to be dead. */
export const liveMode = derive((fleet, name: string): Mode | undefined => {
  const target = fleet.get("P4Target", name);
  return target && conditionOf(target, "Ready")?.reason !== LOST ? target.status.mode : undefined;
});

/** The reason of a Ready condition that keeps new NFs off a target that works, but has failed too often. */
export const FLAPPING = "Flapping";

/** Whether a target's agent is in touch and can program its switch. */
export const isReachable = derive((fleet, name: string): boolean => {
  const target = fleet.get("P4Target", name);
  const ready = target && conditionOf(target, "Ready");
  return ready?.status === "True" || ready?.reason === FLAPPING;
});

/** Whether a target's agent steers flows to the owners of their buckets, and reports all state that its pushes clear. */
export const knowsState = derive(
  (fleet, name: string): boolean => fleet.get("P4Target", name)?.status.features?.includes(STATE_FEATURE) ?? false,
);

/** Whether a target's agent keeps what NFs' own controllers write, and can take that over. */
export const keepsWritten = derive(
  (fleet, name: string): boolean => fleet.get("P4Target", name)?.status.features?.includes(WRITTEN_FEATURE) ?? false,
);

/** Whether a target's agent can give a standby its state. */
export const takesCheckpoints = derive(
  (fleet, name: string): boolean => fleet.get("P4Target", name)?.status.features?.includes(STANDBY_FEATURE) ?? false,
);

/** Whether a target's neighbours probe it, and none of them gets an answer. */
export function isUnheardByNeighbours(fleet: Fleet, target: string): boolean {
  const phases = fleet.lookup(linksAt, target).map(({ status }) => status.phase);
  return phases.includes("Down") && !phases.includes("Up");
}

/** Whether a target's switch can start, pass on and end detours. */
export const hasDetours = derive(
  (fleet, name: string): boolean => fleet.get("P4Target", name)?.status.features?.includes(DETOUR_FEATURE) ?? false,
);

/** Whether a target's switch can match on the addresses inside ARP and neighbour discovery. */
export const seesResolution = derive(
  (fleet, name: string): boolean => fleet.get("P4Target", name)?.status.features?.includes(RESOLUTION_FEATURE) ?? false,
);

const portFaultsOf = derive((fleet, name: string) => fleet.get("P4Target", name)?.status.portFaults);

/** Why a port takes no packets in, if its agent has seen that from its interfaces. */
export function whyPortIsDown(fleet: Fleet, { target, port }: SwitchPort): Verdict | undefined {
  const fault = faultAt(portFaultsOf(fleet, target), port);
  return fault && fails(fault.reason, describeFault(target, fault));
}

/** A Link that can carry packets. */
export interface LiveLink {
  readonly name: string;
  readonly a: SwitchPort;
  readonly b: SwitchPort;
  readonly mbps: number;
  readonly latencyMs: number;
  /** Unset where it is not declared. */
  readonly mtu?: number | undefined;
}

/** The key is all that a LiveLink is made from, so a change in a Link's loss wakes no one. */
const working = defineIndex("Link", ({ metadata, spec, status }) =>
  status.phase === "Down" ? [] : [[metadata.name, spec.a, spec.b, spec.bandwidth, spec.latency, spec.mtu].join(" ")],
);

/** Every Link that is not Down and joins two live targets, by name. */
export const liveLinks = derive((fleet): LiveLink[] =>
  fleet
    .survey(working)
    .sort(byName)
    .map(({ metadata, spec }) => ({
      name: metadata.name,
      a: parseSwitchPort(spec.a),
      b: parseSwitchPort(spec.b),
      mbps: parseBandwidth(spec.bandwidth),
      latencyMs: parseLatency(spec.latency ?? 0),
      mtu: spec.mtu,
    }))
    .filter(({ a, b }) => liveMode(fleet, a.target) && liveMode(fleet, b.target)),
);

/** A target's mode as last reported, whether or not its switch is alive. */
export const modeOf = derive((fleet, target: string): Mode | undefined => fleet.get("P4Target", target)?.status.mode);
