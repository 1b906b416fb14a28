import { z } from "zod";
import { invalid, within } from "../base/fleet-error.ts";
import { suggest } from "../base/suggest.ts";
import { allOnes, toBytes } from "../p4/bytes.ts";
import { parseAddress, parseMac, prefixMask } from "../p4/entries/value.ts";
import { type Amount, parseWhole } from "./quantity.ts";

const value = z.union([z.string(), z.number()]).optional();

export const matchFields = {
  etherType: value,
  vlanId: value,
  vlanPriority: value,
  dlSrc: value,
  dlDst: value,
  nwSrc: value,
  nwDst: value,
  tosBits: value,
  protocol: value,
  tpSrc: value,
  tpDst: value,
};

/** The addresses inside ARP and neighbour discovery, under OpenFlow's names. A FlowRule may have them, and a graph's link not. */
export const resolutionFields = { arpSpa: value, arpTpa: value, ndTarget: value };

type Field = keyof typeof matchFields | keyof typeof resolutionFields;
export type FlowMatch = { readonly [F in Field]?: Amount | undefined };

/** A test of one key of the fabric's `rules` table. */
export interface Test {
  readonly field: string;
  readonly value: bigint;
  readonly mask: bigint;
}

const ETHER_TYPES = { ipv4: 0x0800, ip: 0x0800, arp: 0x0806, vlan: 0x8100, ipv6: 0x86dd, mpls: 0x8847, lldp: 0x88cc };
const PROTOCOLS = { icmp: 1, igmp: 2, tcp: 6, udp: 17, gre: 47, esp: 50, icmpv6: 58, sctp: 132 };
/** ICMP's type and code stand in for ports, as in OpenFlow. */
const WITH_PORTS = [PROTOCOLS.tcp, PROTOCOLS.udp, PROTOCOLS.sctp, PROTOCOLS.icmp, PROTOCOLS.icmpv6].map(BigInt);
const IP_TYPES = [ETHER_TYPES.ipv4, ETHER_TYPES.ipv6].map(BigInt);

/** The ICMPv6 types that have a target address. */
export const [NEIGHBOUR_SOLICITATION, NEIGHBOUR_ADVERTISEMENT] = [135, 136];

function is(field: string, value: number | bigint, bitwidth: number): Test {
  return { field, value: BigInt(value), mask: allOnes(bitwidth) };
}

const IS_IP = is("isIp", 1, 1);
const TAGGED = is("tagged", 1, 1);
const HAS_PORTS = is("hasPorts", 1, 1);

const READERS: Record<Field, (written: Amount, field: Field) => Test[]> = {
  etherType(written, field) {
    const type = named(written, ETHER_TYPES, 0xffff);
    // The fabric's etherType is the one behind any VLAN tags.
    return [type === ETHER_TYPES.vlan || type === 0x88a8 ? TAGGED : is(field, type, 16)];
  },
  vlanId: (written, field) => [TAGGED, is(field, parseWhole(written, 4095), 12)],
  vlanPriority: (written, field) => [TAGGED, is(field, parseWhole(written, 7), 3)],
  dlSrc: mac,
  dlDst: mac,
  nwSrc: network,
  nwDst: network,
  tosBits: (written, field) => [IS_IP, is(field, parseWhole(written, 255), 8)],
  protocol: (written, field) => [IS_IP, is(field, named(written, PROTOCOLS, 255), 8)],
  tpSrc: (written, field) => [IS_IP, HAS_PORTS, is(field, parseWhole(written, 0xffff), 16)],
  tpDst: (written, field) => [IS_IP, HAS_PORTS, is(field, parseWhole(written, 0xffff), 16)],
  arpSpa: arpAddress,
  arpTpa: arpAddress,
  ndTarget: (written, field) => [
    is("etherType", ETHER_TYPES.ipv6, 16),
    is("protocol", PROTOCOLS.icmpv6, 8),
    HAS_PORTS,
    prefixOfFamily(written, field, 128),
  ],
};

const FIELDS = Object.keys(READERS) as Field[];

/** Only the match fields of something that has others too. */
export function matchOf(written: FlowMatch): FlowMatch {
  return Object.fromEntries(FIELDS.flatMap((field) => (written[field] === undefined ? [] : [[field, written[field]]])));
}

/** A match that is written as words of FIELD=VALUE. A field may also be spelt as a flag is, such as tp-dst. */
export function parseMatch(words: readonly string[]): FlowMatch {
  const match: { [F in Field]?: string } = {};
  for (const word of words) {
    const [, name, value] = /^([^=]+)=(.+)$/s.exec(word) ?? [];
    if (!name || !value) throw invalid(`${JSON.stringify(word)} is not a match; write FIELD=VALUE, such as tpDst=80`);
    const field = FIELDS.find((each) => each.toLowerCase() === name.replace(/[-_]/g, "").toLowerCase());
    if (!field) throw invalid(`${name} is not a field of a FlowRule; ${suggest(name, FIELDS)}`);
    if (field in match) throw invalid(`${field} is given twice; keep one`);
    match[field] = value;
  }
  return match;
}

/** The tests that a match stands for, by field name. It refuses a match that no packet could pass. */
export function testsOf(match: FlowMatch): Test[] {
  const tests = new Map<string, Test & { from: Field }>();
  for (const from of FIELDS) {
    const written = match[from];
    if (written === undefined) continue;
    for (const test of within([from], () => READERS[from](written, from))) {
      const earlier = tests.get(test.field);
      if (earlier && earlier.value !== test.value) throw contradiction(match, earlier.from, from);
      if (!earlier && test.mask !== 0n) tests.set(test.field, { ...test, from });
    }
  }
  const [etherType, isIp, protocol, hasPorts] = ["etherType", "isIp", "protocol", "hasPorts"].map((f) => tests.get(f));
  if (etherType && isIp && !IP_TYPES.includes(etherType.value)) throw contradiction(match, etherType.from, isIp.from);
  if (protocol && hasPorts && !WITH_PORTS.includes(protocol.value))
    throw contradiction(match, "protocol", hasPorts.from);
  const icmpType = Number(tests.get("tpSrc")?.value);
  if (match.ndTarget !== undefined && icmpType !== NEIGHBOUR_SOLICITATION && icmpType !== NEIGHBOUR_ADVERTISEMENT)
    throw invalid("add tpSrc: 135 for neighbour solicitations, or 136 for advertisements", ["ndTarget"]);
  if (etherType) tests.delete("isIp");
  return [...tests.values()].map(({ from: _, ...test }) => test).sort((a, b) => (a.field < b.field ? -1 : 1));
}

/** Tests as an agent is sent them, with their numbers in bytes. */
export const packTests = (tests: readonly Test[]): { field: string; value: Uint8Array; mask: Uint8Array }[] =>
  tests.map(({ field, value, mask }) => ({ field, value: toBytes(value), mask: toBytes(mask) }));

/** Equal for two matches exactly when they pass the same packets. */
export function signatureOf(match: FlowMatch): string {
  return testsOf(match)
    .map(({ field, value, mask }) => `${field}=${value}&${mask}`)
    .join();
}

function contradiction(match: FlowMatch, first: Field, second: Field): Error {
  const both = [first, second].map((field) => `${field} ${match[field]}`).join(" and ");
  return invalid(`no packet has both ${both}; change or remove one`, [second]);
}

function named(written: Amount, names: Record<string, number>, most: number): number {
  if (!/^\s*[a-z]/i.test(String(written))) return parseWhole(written, most);
  const name = String(written).trim().toLowerCase();
  const number = Object.hasOwn(names, name) ? names[name] : undefined;
  if (number === undefined) throw invalid(`${written} is not known here; ${suggest(name, Object.keys(names))}`);
  return number;
}

function mac(written: Amount, field: Field): Test[] {
  const address = parseMac(String(written).trim());
  if (address === undefined) throw invalid(`${written} is not a MAC address; write one like 08:00:00:00:01:11`);
  return [is(field, address, 48)];
}

function network(written: Amount, field: Field): Test[] {
  const { bitwidth, ...prefix } = parsePrefix(written);
  return [is("etherType", bitwidth === 32 ? ETHER_TYPES.ipv4 : ETHER_TYPES.ipv6, 16), { field, ...prefix }];
}

function arpAddress(written: Amount, field: Field): Test[] {
  return [is("etherType", ETHER_TYPES.arp, 16), prefixOfFamily(written, field, 32)];
}

function prefixOfFamily(written: Amount, field: Field, wanted: 32 | 128): Test {
  const { bitwidth, ...prefix } = parsePrefix(written);
  if (bitwidth === wanted) return { field, ...prefix };
  throw invalid(
    wanted === 32 ? `${written} is not IPv4; for IPv6 use ndTarget` : `${written} is not IPv6; for IPv4 use arpTpa`,
  );
}

/** Host bits beyond the prefix are ignored, as routers and OpenFlow switches ignore them. */
export function parsePrefix(written: Amount): { value: bigint; mask: bigint; bitwidth: number } {
  const [text = "", prefix, ...extra] = String(written).trim().split("/");
  const address = extra.length === 0 ? parseAddress(text) : undefined;
  if (!address) throw invalid(`${written} is not an IP address; write one like 10.0.0.1, 10.0.0.0/24 or fd00::/64`);
  const { value, bitwidth } = address;
  const mask = prefixMask(prefix === undefined ? bitwidth : parseWhole(prefix, bitwidth), bitwidth);
  return { value: value & mask, mask, bitwidth };
}
