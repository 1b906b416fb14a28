import { same } from "../../base/same.ts";
import { ETHERNET_HEADER_BYTES, ETHERNET_MTU, NEEDED_MTU, SHIM_BYTES } from "../../p4/fabric/constants.ts";
import type { Assignment, PortTally } from "../../proto/gen/p4fleet/v1/agent_pb.ts";

/* The fabric counts the frames that are too long for the port that they leave by, since the kernel drops those in silence. */

/** An interface takes one VLAN tag beyond its MTU. The fabric cannot tell whether an NF has added one, so it allows for it. */
const VLAN_TAG_BYTES = 4;
/** For how long a port is reported after its last such frame. */
const FAULT_MS = 60_000;

/** The MTUs that are known, by port. */
export type PortMtus = Readonly<Record<number, number>>;

/** The MTU that a port is taken to have when none is known: just enough for a standard frame. */
const assumedMtu = (isEndpoint: boolean): number => (isEndpoint ? ETHERNET_MTU : NEEDED_MTU);

/**
 * The `max_bytes` of a `send` or a `deliver` through `port`. The fabric compares it with the length at which the packet
 * began its pass, which includes a shim unless it came straight from an Endpoint.
 */
export function maxBytes(mtus: PortMtus, port: number, action: "send" | "deliver", hasShim: boolean): number {
  const frameBytes = (mtus[port] ?? assumedMtu(action === "deliver")) + ETHERNET_HEADER_BYTES;
  return frameBytes + (hasShim ? SHIM_BYTES : 0) + (action === "send" ? -SHIM_BYTES : VLAN_TAG_BYTES);
}

/** Where a Link or an Endpoint declares an MTU and the port's interface has one too, the smaller holds. */
export function smallestMtus(declared: PortMtus, ofInterfaces: PortMtus): PortMtus {
  const smaller = Object.entries(ofInterfaces).map(([port, mtu]) => [
    port,
    Math.min(mtu, declared[Number(port)] ?? mtu),
  ]);
  return { ...declared, ...Object.fromEntries(smaller) };
}

type Ports = Pick<Assignment, "portMtus" | "endpointPorts">;

/** Tells, from successive readings of the ports' counters, which ports are losing frames to their MTU. */
export class MtuWatch {
  readonly #ports = new Map<number, { mtu: number; packets: bigint; roseAtMs?: number | undefined }>();
  #observed: [PortMtus, number[]] | undefined;

  /** What a port had counted before its first reading, or under another MTU, is taken for no fault. */
  observe(
    ports: readonly Pick<PortTally, "port" | "overMtuPackets">[],
    { portMtus, endpointPorts }: Ports,
    nowMs: number,
  ): void {
    const earlier = new Map(this.#ports);
    this.#ports.clear();
    this.#observed = [portMtus, endpointPorts];
    for (const { port, overMtuPackets: packets } of ports) {
      const mtu = portMtus[port] ?? assumedMtu(endpointPorts.includes(port));
      const before = earlier.get(port);
      const roseAtMs = before?.mtu !== mtu ? undefined : packets > before.packets ? nowMs : before.roseAtMs;
      const isRecent = roseAtMs !== undefined && nowMs - roseAtMs <= FAULT_MS;
      this.#ports.set(port, { mtu, packets, roseAtMs: isRecent ? roseAtMs : undefined });
    }
  }

  /** Whether the last reading was made with these Endpoints and MTUs. */
  knows({ portMtus, endpointPorts }: Ports): boolean {
    return same(this.#observed, [portMtus, endpointPorts]);
  }

  faults(): { port: number; mtu: number }[] {
    return [...this.#ports]
      .flatMap(([port, { mtu, roseAtMs }]) => (roseAtMs === undefined ? [] : { port, mtu }))
      .sort((a, b) => a.port - b.port);
  }
}
