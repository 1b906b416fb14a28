import { parseValue } from "../../p4/entries/value.ts";
import { buildFrame, IPV4, macFor, TCP } from "../trace/frame.ts";

export interface TcpFlow {
  readonly src: string;
  readonly dst: string;
  readonly srcPort: number;
  readonly dstPort: number;
}

const ETHERNET_BYTES = 14;
const IP_BYTES = 20;
const TCP_BYTES = 20;
const SYN = 2;

/** A TCP SYN over IPv4, with valid checksums. Each MAC is made from its IP address. */
export function tcpFrame({ src, dst, srcPort, dstPort }: TcpFlow, payload: string): Buffer {
  const [nwSrc, nwDst] = [parseValue(src, 32, "src"), parseValue(dst, 32, "dst")];
  const ethernet = { dlSrc: macFor(nwSrc), dlDst: macFor(nwDst), etherType: IPV4 };
  const ip = { nwSrc, nwDst, tosBits: 0, ttl: 64, protocol: TCP };
  const tcp = { tpSrc: srcPort, tpDst: dstPort, tcpFlags: SYN };
  return buildFrame({ ...ethernet, ...ip, ...tcp, payload: Buffer.from(payload) });
}

/** The reverse of `tcpFrame`, for the payload alone. */
export function payloadOf(frame: Uint8Array): string {
  return Buffer.from(frame.subarray(ETHERNET_BYTES + IP_BYTES + TCP_BYTES)).toString();
}
