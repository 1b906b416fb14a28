// Frames with every checksum computed from scratch, to compare with what an NF updates incrementally.
import ipaddr from "ipaddr.js";

export const [TCP, UDP] = [6, 17];
export const [FIN, SYN, RST, ACK] = [0x01, 0x02, 0x04, 0x10];

/** The lab's hosts, and the address for which the examples' NFs answer. */
export const H1 = { mac: "02:00:00:00:00:01", addr: "10.0.0.1" };
export const H2 = { mac: "02:00:00:00:00:02", addr: "10.0.0.2" };
export const H1_V6 = { ...H1, addr: "fd00::1" };
export const H2_V6 = { ...H2, addr: "fd00::2" };
export const VIRTUAL = { mac: "02:00:00:00:01:00", addr: "10.0.0.100" };

export const at = (host, port) => ({ ...host, port });

const IP_AT = 14;
const NOTHING = Buffer.alloc(0);
const DATA = Buffer.from("seventeen letters");
const words = (...values) => Buffer.from(values.flatMap((value) => [value >> 8, value & 0xff]));
const macOf = ({ mac }) => Buffer.from(mac.replaceAll(":", ""), "hex");
const addressOf = ({ addr }) => Buffer.from(ipaddr.parse(addr).toByteArray());
const isV6 = ({ addr }) => addr.includes(":");

function checksumOf(...parts) {
  let sum = Buffer.concat(parts).reduce((total, byte, index) => total + (index % 2 ? byte : byte << 8), 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return sum ^ 0xffff;
}

function ethernet(from, to, type, payload, vlan) {
  return Buffer.concat([macOf(to), macOf(from), vlan ? words(0x8100, vlan, type) : words(type), payload]);
}

/** A `fragment` has an `id`, an `offset` in units of 8 bytes, and `more`. */
export function ip(from, to, protocol, payload, { options = NOTHING, fragment, ttl = 64, vlan } = {}) {
  const { id = 0, offset = 0, more = false } = fragment ?? {};
  const addresses = [addressOf(from), addressOf(to)];
  if (isV6(from)) {
    const extension = fragment ? words(protocol << 8, (offset << 3) | more, 0, id) : NOTHING;
    const fixed = words(0x6000, 0, extension.length + payload.length, ((fragment ? 44 : protocol) << 8) | ttl);
    return ethernet(from, to, 0x86dd, Buffer.concat([fixed, ...addresses, extension, payload]), vlan);
  }
  const bytes = 20 + options.length;
  const fixed = words(0x4000 | (bytes << 6), bytes + payload.length, id, (more << 13) | offset, (ttl << 8) | protocol);
  const checksum = words(checksumOf(fixed, ...addresses, options));
  return ethernet(from, to, 0x0800, Buffer.concat([fixed, checksum, ...addresses, options, payload]), vlan);
}

function transport(from, to, protocol, before, after, more = {}) {
  const pseudoHeader = [addressOf(from), addressOf(to), words(protocol, before.length + 2 + after.length)];
  const sum = checksumOf(...(protocol === 1 ? [] : pseudoHeader), before, after);
  const checksum = more.checksum ?? (protocol === UDP && sum === 0 ? 0xffff : sum);
  return ip(from, to, protocol, Buffer.concat([before, words(checksum), after]), more);
}

export function tcp(from, to, flags = ACK, { data = DATA, ...more } = {}) {
  const header = words(from.port, to.port, 1, 2, 3, 4, 0x5000 | flags, 1000);
  return transport(from, to, TCP, header, Buffer.concat([words(0), data]), more);
}

export const udp = (from, to, { data = DATA, ...more } = {}) =>
  transport(from, to, UDP, words(from.port, to.port, 8 + data.length), data, more);

export const icmp = (from, to, type, body, more) =>
  transport(from, to, isV6(from) ? 58 : 1, words(type << 8), body, more);

export const ping = (from, to, id, more) =>
  icmp(from, to, isV6(from) ? 128 : 8, Buffer.concat([words(id, 1), DATA]), more);
export const pong = (from, to, id) => icmp(from, to, isV6(from) ? 129 : 0, Buffer.concat([words(id, 1), DATA]));

/** Says that an untagged frame could not be delivered, and quotes the first `bytes` of its packet. */
export const unreachable = (from, to, about, bytes = about.length) =>
  icmp(from, to, isV6(from) ? 1 : 3, Buffer.concat([words(0, 0), about.subarray(IP_AT, IP_AT + bytes)]));

export const solicitation = (from, to, ttl = 255, target = to) =>
  icmp(from, to, 135, Buffer.concat([words(0, 0), addressOf(target)]), { ttl });
export const advertisement = (from, to) =>
  icmp(from, to, 136, Buffer.concat([words(0x6000, 0), addressOf(from)]), { ttl: 255 });

const arp = (operation, from, to) =>
  Buffer.concat([words(1, 0x0800, 0x0604, operation), macOf(from), addressOf(from), macOf(to), addressOf(to)]);
export const whoHas = (from, to) =>
  ethernet(from, { mac: "ff:ff:ff:ff:ff:ff" }, 0x0806, arp(1, from, { ...to, mac: "00:00:00:00:00:00" }));
export const isAt = (from, to) => ethernet(from, to, 0x0806, arp(2, from, to));

/** Reads a TCP or UDP frame's ports, or an echo's id, over IPv4 with no tag. */
export function portsIn(frame) {
  const header = frame.subarray(IP_AT + 4 * (frame[IP_AT] & 0xf));
  return { src: header.readUInt16BE(0), dst: header.readUInt16BE(2), id: header.readUInt16BE(4) };
}

/** The polynomial of CRC-32, lowest bit first. Adding a multiple of it to a key leaves the key's hash as it is. */
const POLYNOMIAL = 0x1db710641n;

/** The `nth` socket (1 to 255) that hashes as this one does, wherever a key holds an IPv4 address and then its port. */
export function collidingWith(socket, nth) {
  const bytes = Buffer.concat([addressOf(socket), words(socket.port)]);
  let multiple = 0n;
  for (let bit = 0; bit < 8; bit++) if (nth & (1 << bit)) multiple ^= POLYNOMIAL << BigInt(bit);
  bytes.writeUIntLE(Number(BigInt(bytes.readUIntLE(0, 6)) ^ multiple), 0, 6);
  return { ...socket, addr: bytes.subarray(0, 4).join("."), port: bytes.readUInt16BE(4) };
}

/** The same for two ports that follow each other and the last byte of the address before them. */
export function collidingPair(inside, outside) {
  const address = addressOf(outside);
  const bytes = Buffer.concat([address.subarray(3), words(inside.port, outside.port)]);
  bytes.writeUIntLE(Number(BigInt(bytes.readUIntLE(0, 5)) ^ POLYNOMIAL), 0, 5);
  const addr = [...address.subarray(0, 3), bytes[0]].join(".");
  return [at(inside, bytes.readUInt16BE(1)), { ...outside, addr, port: bytes.readUInt16BE(3) }];
}
