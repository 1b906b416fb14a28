import { expect, test } from "vitest";
import { dissect } from "../../cli/capture/dissect.ts";
import { frame } from "../support/frames.ts";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const ETHERNET = "020000000002 020000000001";
const v6 = (next, body) =>
  hex(`${ETHERNET} 86dd 60000000 0010 ${next}40 fd${"00".repeat(14)}01 fd${"00".repeat(14)}02 ${body}`);

const FRAMES = {
  "10.0.0.1:40000 10.0.0.2:80 TCP [SYN]": frame(),
  "[fd00::1]:40000 [fd00::2]:53 VLAN 7 UDP": frame({
    vlan: { id: 7 },
    src: "fd00::1",
    dst: "fd00::2",
    protocol: 17,
    dstPort: 53,
  }),
  "10.0.0.1 10.0.0.2 ICMP echo request": frame({ protocol: 1, srcPort: 0x0800 }),
  "10.0.0.1 10.0.0.2 IP protocol 47": frame({ protocol: 47 }),
  "10.0.0.1 10.0.0.2 TCP fragment": frame().fill(1, 21, 22),
  "10.0.0.2 10.0.0.1 ARP reply, at 02:00:00:00:00:02": hex(
    `${ETHERNET} 0806 0001080006040002 020000000002 0a000002 020000000001 0a000001`,
  ),
  "fd00::1 fd00::2 ICMPv6 neighbour solicitation": v6("00", "3a00000000000000 87000000"),
  "fd00::1 fd00::2 UDP fragment": v6("2c", "1100000800000000 00350035"),
  "02:00:00:00:00:01 02:00:00:00:00:02 type 0x1234": frame({ etherType: 0x1234 }),
};

test.each(Object.entries(FRAMES))(
  "a frame is described as %s, and cut anywhere still has a description",
  (words, bytes) => {
    expect(Object.values(dissect(bytes)).join(" ")).toBe(words);
    for (let length = 0; length < bytes.length; length++)
      expect(dissect(bytes.subarray(0, length)).protocol).not.toBe("");
  },
);
