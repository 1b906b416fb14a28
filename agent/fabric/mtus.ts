import { ETHERNET_MTU, NEEDED_MTU, SHIM_BYTES } from "../../p4/fabric/constants.ts";

/* The fabric counts the frames that are too long for the port that they leave by, since the kernel drops those in silence. */

const ETHERNET_HEADER_BYTES = 14;
/** An interface takes one VLAN tag beyond its MTU. The fabric cannot tell whether an NF has added one, so it allows for it. */
const VLAN_TAG_BYTES = 4;

/** The MTUs that are known, by port. */
export type PortMtus = Readonly<Record<number, number>>;

/** The MTU that a port is taken to have when none is known: just enough for a standard frame. */
export const assumedMtu = (isEndpoint: boolean): number => (isEndpoint ? ETHERNET_MTU : NEEDED_MTU);

/**
 * The `max_bytes` of a `send` or a `deliver` through `port`. The fabric compares it with the length at which the packet
 * began its pass, which includes a shim unless it came straight from an Endpoint.
 */
export function maxBytes(mtus: PortMtus, port: number, action: "send" | "deliver", hasShim: boolean): number {
  const frameBytes = (mtus[port] ?? assumedMtu(action === "deliver")) + ETHERNET_HEADER_BYTES;
  return frameBytes + (hasShim ? SHIM_BYTES : 0) + (action === "send" ? -SHIM_BYTES : VLAN_TAG_BYTES);
}
