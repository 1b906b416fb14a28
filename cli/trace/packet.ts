import { FleetError, invalid, within } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import { allOnes } from "../../p4/bytes.ts";
import { formatValue, parseAddress } from "../../p4/entries/value.ts";
import { type FlowMatch, testsOf } from "../../resources/flow-match.ts";
import { parseWhole } from "../../resources/quantity.ts";
import { ARP, buildFrame, ICMP, ICMPV6, IPV4, IPV6, macFor, type Packet, SCTP, TCP, TCP_FLAGS, UDP } from "./frame.ts";

/** A packet as a user describes it: by some of its fields, or whole in `hex`. */
export interface PacketFlags extends FlowMatch {
  readonly ttl?: string | undefined;
  readonly tcpFlags?: string | undefined;
  readonly length?: string | undefined;
  readonly hex?: string | undefined;
}

export interface Described {
  readonly frame: Buffer;
  /** One line that shows what the defaults came to. */
  readonly summary: string;
}

/** From the lowest bit up. */
const NAMES = new Map([
  [ICMP, "ICMP"],
  [TCP, "TCP"],
  [UDP, "UDP"],
  [ICMPV6, "ICMPv6"],
  [SCTP, "SCTP"],
]);
/** 10.0.0.0 and fd00::, in which the default hosts are the first and the second. */
const NETWORKS = { 32: 10n << 24n, 128: 0xfdn << 120n };
const ECHO_REQUEST = new Map([
  [ICMP, 8],
  [ICMPV6, 128],
]);
/** Ethernet's shortest frame, without its checksum. */
const MIN_BYTES = 60;
const MAX_BYTES = 0xffff;

const isIcmp = (protocol: number): boolean => protocol === ICMP || protocol === ICMPV6;

/** Builds the frame that flags describe. An error names the flag. */
export function describePacket(flags: PacketFlags): Described {
  try {
    if (flags.hex !== undefined) return fromHex(flags.hex);
    const packet = padded(packetOf(flags), flags.length);
    const frame = buildFrame(packet);
    return { frame, summary: `${summarize(packet)}, ${frame.length} bytes` };
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    const flag = String(error.path[0]).replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    throw invalid(`--${flag}: ${error.message}`);
  }
}

function fromHex(text: string): Described {
  const digits = text.replace(/^\s*0x/i, "").replace(/[\s:]/g, "");
  if (digits.length > 2 * MAX_BYTES) throw invalid(`a frame has at most ${MAX_BYTES} bytes; shorten it`, ["hex"]);
  if (digits.length === 0 || digits.length % 2 !== 0 || /[^0-9a-f]/i.test(digits)) {
    throw invalid("write the whole frame, from its destination MAC on, with two hex digits for each byte", ["hex"]);
  }
  return { frame: Buffer.from(digits, "hex"), summary: `${digits.length / 2} bytes, as given` };
}

function packetOf(flags: PacketFlags): Packet {
  const { fields, etherType } = readFields(flags);
  const number = (field: string): number | undefined => (fields.has(field) ? Number(fields.get(field)) : undefined);
  const bitwidth = etherType === IPV6 ? 128 : 32;
  const [first, second] = [NETWORKS[bitwidth] + 1n, NETWORKS[bitwidth] + 2n];
  const nwSrc = fields.get("nwSrc") ?? (fields.get("nwDst") === first ? second : first);
  const nwDst = fields.get("nwDst") ?? (nwSrc === second ? first : second);

  const ping = etherType === IPV6 ? ICMPV6 : ICMP;
  const protocol = number("protocol") ?? (fields.has("hasPorts") || flags.tcpFlags !== undefined ? TCP : ping);
  const isIp = etherType === IPV4 || etherType === IPV6;
  if (flags.ttl !== undefined && !isIp) throw invalid("only an IP packet has one; remove it", ["ttl"]);
  if (flags.tcpFlags !== undefined && !(isIp && protocol === TCP))
    throw invalid("only TCP has them; remove them, or give --protocol tcp", ["tcpFlags"]);
  const tooWide = ["tpSrc", "tpDst"].find((field) => isIcmp(protocol) && (number(field) ?? 0) > 255);
  if (tooWide) throw invalid("ICMP has its type and code in place of ports; give 0 to 255", [tooWide]);

  return {
    dlSrc: fields.get("dlSrc") ?? macFor(nwSrc),
    dlDst: fields.get("dlDst") ?? (etherType === ARP ? allOnes(48) : macFor(nwDst)),
    vlan: fields.has("tagged") ? { id: number("vlanId") ?? 0, priority: number("vlanPriority") ?? 0 } : undefined,
    etherType,
    nwSrc,
    nwDst,
    tosBits: number("tosBits") ?? 0,
    ttl: within(["ttl"], () => parseWhole(flags.ttl ?? 64, 255)),
    protocol,
    tpSrc: number("tpSrc") ?? ECHO_REQUEST.get(protocol) ?? 40_000,
    tpDst: number("tpDst") ?? (isIcmp(protocol) ? 0 : 80),
    tcpFlags: parseTcpFlags(flags.tcpFlags ?? "SYN"),
    payload: new Uint8Array(),
  };
}

/** Reads the fields as a FlowRule does, except that ARP has addresses too, and may be given as the protocol. */
function readFields(flags: PacketFlags): { fields: Map<string, bigint>; etherType: number } {
  const valuesOf = (match: FlowMatch): Map<string, bigint> =>
    new Map(testsOf(match).map(({ field, value }) => [field, value]));
  for (const field of ["nwSrc", "nwDst"] as const) {
    if (flags[field] !== undefined && !parseAddress(String(flags[field]).trim()))
      throw invalid(`${flags[field]} is not one IP address; write one like 10.0.0.2 or fd00::2`, [field]);
  }
  const match = /^arp$/i.test(String(flags.protocol)) ? { ...flags, protocol: undefined, etherType: "arp" } : flags;
  const isArp = valuesOf({ etherType: match.etherType }).get("etherType") === BigInt(ARP);
  if (isArp) {
    const addresses = valuesOf({ nwSrc: match.nwSrc, nwDst: match.nwDst });
    if (addresses.get("etherType") === BigInt(IPV6))
      throw invalid("ARP is for IPv4; give an IPv4 address", [match.nwDst === undefined ? "nwSrc" : "nwDst"]);
    const rest = valuesOf({ ...match, nwSrc: undefined, nwDst: undefined });
    return { fields: new Map([...addresses, ...rest]), etherType: ARP };
  }
  const fields = valuesOf(match);
  return {
    fields,
    etherType: Number(fields.get("etherType") ?? (fields.get("protocol") === BigInt(ICMPV6) ? IPV6 : IPV4)),
  };
}

function parseTcpFlags(text: string): number {
  return (text.match(/[^\s,+|]+/g) ?? []).reduce((bits, name) => {
    const at = TCP_FLAGS.indexOf(name.toUpperCase());
    if (at < 0) throw invalid(`${name} is not a TCP flag; ${suggest(name, TCP_FLAGS)}`, ["tcpFlags"]);
    return bits | (1 << at);
  }, 0);
}

function padded(packet: Packet, length: string | undefined): Packet {
  const headerBytes = buildFrame(packet).length;
  const bytes = within(["length"], () => parseWhole(length ?? Math.max(MIN_BYTES, headerBytes), MAX_BYTES));
  if (bytes < headerBytes) throw invalid(`its headers take ${headerBytes} bytes; give at least that`, ["length"]);
  return { ...packet, payload: new Uint8Array(bytes - headerBytes) };
}

function summarize(packet: Packet): string {
  const mac = (value: bigint): string => formatValue(value, { name: "mac", bitwidth: 48 });
  const vlan = packet.vlan ? `, VLAN ${packet.vlan.id}` : "";
  return `${aboveEthernet(packet)}, ${mac(packet.dlSrc)} > ${mac(packet.dlDst)}${vlan}`;
}

function aboveEthernet({ etherType, nwSrc, nwDst, protocol, tpSrc, tpDst, tcpFlags }: Packet): string {
  const [src, dst] = [nwSrc, nwDst].map((value) =>
    formatValue(value, { name: "address", bitwidth: etherType === IPV6 ? 128 : 32 }),
  );
  if (etherType === ARP) return `ARP who-has ${dst} tell ${src}`;
  if (etherType !== IPV4 && etherType !== IPV6) return `EtherType 0x${etherType.toString(16).padStart(4, "0")}`;
  const name = NAMES.get(protocol);
  if (!name) return `IP protocol ${protocol} ${src} > ${dst}`;
  if (isIcmp(protocol)) return `${name} ${src} > ${dst} type ${tpSrc} code ${tpDst}`;
  const [from, to] = [src, dst].map((address) => (etherType === IPV6 ? `[${address}]` : address));
  const flags = protocol === TCP ? ` [${TCP_FLAGS.filter((_, at) => tcpFlags & (1 << at)).join(",")}]` : "";
  return `${name} ${from}:${tpSrc} > ${to}:${tpDst}${flags}`;
}
