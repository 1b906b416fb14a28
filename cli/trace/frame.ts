import { toPaddedBytes } from "../../p4/bytes.ts";

export const [IPV4, ARP, IPV6] = [0x0800, 0x0806, 0x86dd];
export const [ICMP, TCP, UDP, ICMPV6, SCTP] = [1, 6, 17, 58, 132];
export const VLAN = 0x8100;
/** From the lowest bit. */
export const TCP_FLAGS = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"];
const DONT_FRAGMENT = 0x4000;
const ARP_REQUEST = 1;

/** A packet's fields, under the names that a FlowRule has for them. Those of headers that it lacks are ignored. */
export interface Packet {
  readonly dlSrc: bigint;
  readonly dlDst: bigint;
  readonly vlan?: { readonly id: number; readonly priority: number } | undefined;
  readonly etherType: number;
  /** For ARP, who asks and for whom. */
  readonly nwSrc: bigint;
  readonly nwDst: bigint;
  readonly tosBits: number;
  readonly ttl: number;
  readonly protocol: number;
  /** For ICMP, its type and code. */
  readonly tpSrc: number;
  readonly tpDst: number;
  readonly tcpFlags: number;
  readonly payload: Uint8Array;
}

/** A locally administered MAC that ends in the last four bytes of an IP address. */
export const macFor = (address: bigint): bigint => (0x0200n << 32n) | BigInt.asUintN(32, address);

/** The bytes of a packet, with its lengths and checksums filled in. SCTP's checksum stays 0. */
export function buildFrame(packet: Packet): Buffer {
  const { dlSrc, dlDst, vlan, etherType } = packet;
  const tag = vlan ? words(VLAN, (vlan.priority << 13) | vlan.id) : words();
  return Buffer.concat([mac(dlDst), mac(dlSrc), tag, words(etherType), ...network(packet)]);
}

function network(packet: Packet): Uint8Array[] {
  const { etherType, tosBits, ttl, protocol, payload } = packet;
  if (![IPV4, IPV6, ARP].includes(etherType)) return [payload];
  const address = (value: bigint): Uint8Array => toPaddedBytes(value, etherType === IPV6 ? 128 : 32);
  const [from, to] = [address(packet.nwSrc), address(packet.nwDst)];
  if (etherType === ARP) return [words(1, IPV4, 0x0604, ARP_REQUEST), mac(packet.dlSrc), from, mac(0n), to, payload];

  const body = transport(packet, Buffer.concat([from, to]));
  if (etherType === IPV6)
    return [words(0x6000 | (tosBits << 4), 0, body.length, (protocol << 8) | ttl), from, to, body];
  const start = words(0x4500 | tosBits, 20 + body.length, 0, DONT_FRAGMENT, (ttl << 8) | protocol, 0);
  const header = Buffer.concat([start, from, to]);
  header.writeUInt16BE(checksum(header), 10);
  return [header, body];
}

function transport({ protocol, tpSrc, tpDst, tcpFlags, payload }: Packet, addresses: Buffer): Uint8Array {
  const sealed = (header: Buffer, checksumAt: number): Buffer => {
    const body = Buffer.concat([header, payload]);
    const sum = checksum(protocol === ICMP ? body : Buffer.concat([addresses, words(protocol, body.length), body]));
    // To UDP, 0 means that there is no checksum.
    body.writeUInt16BE(protocol === UDP && sum === 0 ? 0xffff : sum, checksumAt);
    return body;
  };
  switch (protocol) {
    case TCP:
      return sealed(words(tpSrc, tpDst, 0, 0, 0, 0, 0x5000 | tcpFlags, 0xffff, 0, 0), 16);
    case UDP:
      return sealed(words(tpSrc, tpDst, 8 + payload.length, 0), 6);
    case ICMP:
    case ICMPV6:
      return sealed(words((tpSrc << 8) | tpDst, 0, 1, 1), 2);
    case SCTP:
      return Buffer.concat([words(tpSrc, tpDst, 0, 0, 0, 0), payload]);
    default:
      return payload;
  }
}

const mac = (value: bigint): Uint8Array => toPaddedBytes(value, 48);

function words(...values: number[]): Buffer {
  return Buffer.from(values.flatMap((value) => [value >> 8, value & 0xff]));
}

function checksum(bytes: Buffer): number {
  const sum = bytes.reduce((total, byte, at) => total + (at % 2 === 0 ? byte << 8 : byte), 0);
  return 0xffff - (sum % 0xffff || 0xffff);
}
