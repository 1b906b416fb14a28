import ipaddr from "ipaddr.js";
import { ETHERNET_HEADER_BYTES } from "../../p4/fabric/constants.ts";
import { ARP, ICMP, ICMPV6, IPV4, IPV6, SCTP, TCP, TCP_FLAGS, UDP, VLAN } from "../trace/frame.ts";

const QINQ = 0x88a8;
const [HOP_BY_HOP, ROUTING, FRAGMENT, OPTIONS] = [0, 43, 44, 60];

const PROTOCOLS: Record<number, string> = {
  [ICMP]: "ICMP",
  [TCP]: "TCP",
  [UDP]: "UDP",
  [ICMPV6]: "ICMPv6",
  [SCTP]: "SCTP",
};
const ICMP_TYPES: Record<number, Record<number, string>> = {
  [ICMP]: { 0: "echo reply", 3: "unreachable", 8: "echo request", 11: "time exceeded" },
  [ICMPV6]: {
    1: "unreachable",
    2: "packet too big",
    3: "time exceeded",
    128: "echo request",
    129: "echo reply",
    133: "router solicitation",
    134: "router advertisement",
    135: "neighbour solicitation",
    136: "neighbour advertisement",
  },
};

/** A frame in words. Frames that agree in all but `detail` are one flow. */
export interface Dissection {
  readonly source: string;
  readonly destination: string;
  readonly protocol: string;
  readonly detail?: string;
}

/** Says as much as the frame's headers do. One that is cut short is described by those before it. */
export function dissect(bytes: Uint8Array): Dissection {
  const frame = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (frame.length < ETHERNET_HEADER_BYTES) return { source: "?", destination: "?", protocol: "runt" };
  const tags: string[] = [];
  let at = ETHERNET_HEADER_BYTES - 2;
  for (; [VLAN, QINQ].includes(frame.readUInt16BE(at)) && at + 6 <= frame.length; at += 4)
    tags.push(`VLAN ${frame.readUInt16BE(at + 2) & 0xfff}`);
  const type = frame.readUInt16BE(at);
  const found = network(type, frame.subarray(at + 2)) ?? {
    source: mac(frame.subarray(6, 12)),
    destination: mac(frame.subarray(0, 6)),
    protocol: `type 0x${type.toString(16).padStart(4, "0")}`,
  };
  return { ...found, protocol: [...tags, found.protocol].join(" ") };
}

const mac = (bytes: Buffer): string => bytes.toString("hex").replace(/..(?!$)/g, "$&:");
const address = (packet: Buffer, at: number, length: number): string =>
  ipaddr.fromByteArray([...packet.subarray(at, at + length)]).toString();

function network(type: number, packet: Buffer): Dissection | undefined {
  if (type === ARP && packet.length >= 28) {
    const detail = packet.readUInt16BE(6) === 1 ? "request" : `reply, at ${mac(packet.subarray(8, 14))}`;
    return { source: address(packet, 14, 4), destination: address(packet, 24, 4), protocol: "ARP", detail };
  }
  if (type === IPV4 && packet.length >= 20) {
    const isFirst = (packet.readUInt16BE(6) & 0x1fff) === 0;
    const body = isFirst ? packet.subarray(4 * (packet.readUInt8(0) & 0xf)) : undefined;
    return transport(address(packet, 12, 4), address(packet, 16, 4), packet.readUInt8(9), body);
  }
  if (type !== IPV6 || packet.length < 40) return undefined;
  let next = packet.readUInt8(6);
  let body: Buffer | undefined = packet.subarray(40);
  while (body && body.length >= 8 && [HOP_BY_HOP, ROUTING, FRAGMENT, OPTIONS].includes(next)) {
    const isFirst: boolean = next !== FRAGMENT || body.readUInt16BE(2) >> 3 === 0;
    const length: number = next === FRAGMENT ? 8 : 8 * (body.readUInt8(1) + 1);
    next = body.readUInt8(0);
    body = isFirst ? body.subarray(length) : undefined;
  }
  return transport(address(packet, 8, 16), address(packet, 24, 16), next, body);
}

/** A later fragment has no `body`. */
function transport(source: string, destination: string, number: number, body: Buffer | undefined): Dissection {
  const hosts = { source, destination, protocol: PROTOCOLS[number] ?? `IP protocol ${number}` };
  if (!body) return { ...hosts, detail: "fragment" };
  if (body.length < 4 || !PROTOCOLS[number]) return hosts;
  const types = ICMP_TYPES[number];
  if (types) return { ...hosts, detail: types[body.readUInt8(0)] ?? `type ${body[0]}, code ${body[1]}` };
  const withPort = (host: string, at: number): string =>
    `${host.includes(":") ? `[${host}]` : host}:${body.readUInt16BE(at)}`;
  const flow = { ...hosts, source: withPort(source, 0), destination: withPort(destination, 2) };
  const flags = number === TCP ? body[13] : undefined;
  return flags === undefined ? flow : { ...flow, detail: `[${TCP_FLAGS.filter((_, at) => flags & (1 << at))}]` };
}
