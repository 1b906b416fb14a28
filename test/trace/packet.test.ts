import { expect, test } from "vitest";
import { describePacket } from "../../cli/trace/packet.ts";

const sum = (bytes) => bytes.reduce((total, byte, at) => total + (at % 2 === 0 ? byte << 8 : byte), 0) % 0xffff;

test.each([
  [{}, "ICMP 10.0.0.1 > 10.0.0.2 type 8 code 0, 02:00:0a:00:00:01 > 02:00:0a:00:00:02, 60 bytes"],
  [{ tpDst: "22", nwDst: "10.0.0.1" }, "TCP 10.0.0.2:40000 > 10.0.0.1:22 [SYN]"],
  [{ tcpFlags: "syn,ack", vlanId: "5" }, /\[SYN,ACK\].*VLAN 5/],
  [{ protocol: "UDP", nwSrc: "fd00::7" }, /^UDP \[fd00::7\]:40000 > \[fd00::2\]:80,.* 62 bytes/],
  [{ etherType: "ipv6" }, "ICMPv6 fd00::1 > fd00::2 type 128"],
  [{ protocol: "arp", nwDst: "10.0.0.9" }, /^ARP who-has 10.0.0.9 tell 10.0.0.1, .* > ff:ff:ff:ff:ff:ff/],
  [{ etherType: "0x88cc", length: "14" }, /^EtherType 0x88cc, .* 14 bytes/],
  [{ hex: "0x01:02 03\n04" }, "4 bytes, as given"],
])("what %j leaves out is filled in sensibly", (flags, summary) => {
  expect(describePacket(flags).summary).toMatch(summary);
});

test.each([
  ["tcp", "10.0.0.2"],
  ["udp", "fd00::2"],
  ["icmp", "10.0.0.2"],
  ["icmpv6", "fd00::2"],
])("a packet of %s to %s has the right lengths and checksums", (protocol, nwDst) => {
  const ip = describePacket({ protocol, nwDst, length: "101", vlanId: "1" }).frame.subarray(18);
  const isV4 = ip[0] === 0x45;
  const [addresses, body] = isV4 ? [ip.subarray(12, 20), ip.subarray(20)] : [ip.subarray(8, 40), ip.subarray(40)];
  expect(ip.readUInt16BE(isV4 ? 2 : 4)).toBe(isV4 ? ip.length : body.length);
  if (isV4) expect(sum(ip.subarray(0, 20))).toBe(0);
  const pseudoHeader = protocol === "icmp" ? 0 : sum(addresses) + ip[isV4 ? 9 : 6] + body.length;
  expect((pseudoHeader + sum(body)) % 0xffff).toBe(0);
});

test.each([
  [{ nwDst: "10.0.0.0/24" }, "--nw-dst: 10.0.0.0/24 is not one IP address"],
  [{ nwSrc: "10.0.0.1", nwDst: "fd00::1" }, "--nw-dst: no packet has both"],
  [{ protocol: "tpc" }, "--protocol: tpc is not known here"],
  [{ protocol: "arp", tpDst: "80" }, "--tp-dst: no packet has both"],
  [{ protocol: "arp", nwDst: "fd00::1" }, "--nw-dst: ARP is for IPv4"],
  [{ protocol: "icmp", tpDst: "443" }, "--tp-dst: ICMP has its type and code"],
  [{ protocol: "udp", tcpFlags: "syn" }, "--tcp-flags: only TCP has them"],
  [{ tcpFlags: "sin" }, "--tcp-flags: sin is not a TCP flag"],
  [{ ttl: "256" }, "--ttl: "],
  [{ length: "20" }, "--length: its headers take 42 bytes"],
  [{ hex: "abc" }, "--hex: write the whole frame"],
])("%j is refused, naming the flag", (flags, message) => {
  expect(() => describePacket(flags)).toThrow(message);
});
