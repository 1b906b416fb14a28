import { FleetError } from "../../../base/fleet-error.ts";
import type { AnswerRequest } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { Link } from "../../../resources/link.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import { isSound, type Rate } from "../../../resources/rate.ts";
import type { Fleet } from "../../state/fleet.ts";
import { modeOf } from "../../state/topology.ts";

/** What has crossed a Link one way: whole frames, with their shims and the probes, as the switch at `to` counted them. */
export interface Direction {
  /** Ports, as TARGET:NUMBER. */
  readonly from: string;
  readonly to: string;
  readonly packets?: number;
  readonly bytes?: number;
  /** Over the last few seconds. */
  readonly rate?: Rate;
  /** Why there is no rate, or no count at all. Such a direction is not known to be idle. */
  readonly error?: string;
  /** The packets that were too long to leave at `from`. Absent if that switch does not count them. */
  readonly overMtuPackets?: number | undefined;
}

/** A Link's two directions, first the one from its end `a`. `readPorts` asks a target for its ports' counters. */
export function directionsOf(
  { spec: { a, b } }: Link,
  fleet: Fleet,
  readPorts: (target: string) => Promise<AnswerRequest>,
): Promise<Direction[]> {
  /** A port's counters, or why it has none. */
  async function countersAt(end: string): Promise<AnswerRequest["ports"][number] | string> {
    const { target, port } = parseSwitchPort(end);
    if (modeOf(fleet, target) === "Dedicated") return `${target} is Dedicated, and counts nothing at its ports`;
    try {
      const { ports } = await readPorts(target);
      if (ports.length === 0) return `${target} counts nothing until its agent is upgraded and has pushed its pipeline`;
      return ports.find((each) => each.port === port) ?? `port ${port} is not among the --ports of ${target}'s agent`;
    } catch (error) {
      if (error instanceof FleetError && error.code === "unavailable") return error.message;
      throw error;
    }
  }

  async function direction(from: string, to: string): Promise<Direction> {
    const [sender, receiver] = await Promise.all([countersAt(from), countersAt(to)]);
    const known = { from, to, overMtuPackets: typeof sender === "string" ? undefined : Number(sender.overMtuPackets) };
    if (typeof receiver === "string") return { ...known, error: receiver };
    const counted = { ...known, packets: Number(receiver.receivedPackets), bytes: Number(receiver.receivedBytes) };
    const { received } = receiver;
    if (!received || !isSound(received)) return { ...counted, error: "its rate has yet to be measured" };
    return { ...counted, rate: { packetsPerSecond: received.packetsPerSecond, bitsPerSecond: received.bitsPerSecond } };
  }
  return Promise.all([direction(a, b), direction(b, a)]);
}
