import ipaddr from "ipaddr.js";

let serial = 0;

const words = (...values) => Buffer.from(values.flatMap((value) => [value >> 8, value & 0xff]));
const mac = (text) => Buffer.from(text.replaceAll(":", ""), "hex");

/** A frame that is unlike any other, with the given headers. Its checksums are zero. */
export function frame({
  dlSrc = "02:00:00:00:00:01",
  dlDst = "02:00:00:00:00:02",
  vlan,
  etherType,
  src = "10.0.0.1",
  dst = "10.0.0.2",
  tos = 0,
  protocol = 6,
  srcPort = 40_000,
  dstPort = 80,
  bytes = 100,
} = {}) {
  const [from, to] = [src, dst].map((address) => Buffer.from(ipaddr.parse(address).toByteArray()));
  const isV6 = from.length === 16;
  const tag = vlan ? words(0x8100, ((vlan.priority ?? 0) << 13) | vlan.id) : words();
  const ethernet = Buffer.concat([mac(dlDst), mac(dlSrc), tag, words(etherType ?? (isV6 ? 0x86dd : 0x0800))]);
  const length = bytes - ethernet.length;
  const ip = isV6
    ? words(0x6000 | (tos << 4), 0, length - 40, (protocol << 8) | 64)
    : words(0x4500 | tos, length, 0, 0, 0x4000 | protocol, 0);
  const whole = Buffer.concat([ethernet, ip, from, to, words(srcPort, dstPort, 0, 0, 0, 0, 0x5002)], bytes);
  whole.writeUInt32BE(++serial, bytes - 4);
  return whole;
}
