import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../../bmv2/lab/local-switch.ts";
import { toBytes } from "../../../p4/bytes.ts";
import { deliver, hex, rule, udp } from "../../agent/assignments.ts";
import { startRig } from "../../agent/rig.ts";

/* No pass zeroes the fields of the key, so on BMv2 each of them starts with an earlier frame's value. */

const ABSENT = {
  tagged: 0n,
  vlanId: 0n,
  vlanPriority: 0n,
  isIp: 0n,
  nwSrc: 0n,
  nwDst: 0n,
  tosBits: 0n,
  protocol: 0n,
  hasPorts: 0n,
  tpSrc: 0n,
  tpDst: 0n,
};
const IPV4 = { etherType: 0x0800n, isIp: 1n, nwSrc: 0x0a000001n, nwDst: 0x0a000002n };
const IPV6 = { etherType: 0x86ddn, isIp: 1n, nwSrc: (0x20n << 120n) + 1n, nwDst: (0x20n << 120n) + 2n };
const PORTS = { protocol: 17n, hasPorts: 1n, tpSrc: 5n, tpDst: 6n };

const frame = (rest: string): Buffer => hex(`020000000002 020000000001 ${rest}`);
const ipv4 = (offset: string, protocol: string): string =>
  `0800 4504001c 0001${offset} 40${protocol}0000 0a000001 0a000002`;
const ipv6 = (next: string): string => `86dd 60800000 0008${next}40 20${"00".repeat(14)}01 20${"00".repeat(14)}02`;

const CASES: [frame: Buffer, key: Record<string, bigint>][] = [
  [
    frame(`88a8 a007 8100 0009 ${ipv4("0000", "11")} 00050006`),
    { ...IPV4, ...PORTS, tosBits: 4n, tagged: 1n, vlanId: 7n, vlanPriority: 5n },
  ],
  [frame("0806 00010800"), { etherType: 0x0806n }],
  [frame(`${ipv6("2c")} 11000001 00000001 00050006`), { ...IPV6, ...PORTS, tosBits: 8n }],
  [frame(`${ipv4("0010", "11")} 00050006`), { ...IPV4, tosBits: 4n, protocol: 17n }],
  [frame(`${ipv6("3a")} 8001`), { ...IPV6, tosBits: 8n, protocol: 58n, hasPorts: 1n, tpSrc: 128n, tpDst: 1n }],
  [udp(6).subarray(0, 20), { etherType: 0x0800n }],
];

describe.each(availableSwitchKinds())("the key of the fabric's rules on %s", (kind) => {
  test("has each frame's own fields, and zero for those that it lacks", async () => {
    const { controller, pass } = await startRig(kind);
    const mask = Buffer.alloc(16, 0xff);
    const rules = CASES.map(([, key], at) => ({
      ...rule(`case-${at}`, [0, 1], deliver(2)),
      match: Object.entries({ ...ABSENT, ...key }).map(([field, value]) => ({ field, value: toBytes(value), mask })),
    }));
    await controller.assign({ endpointPorts: [1, 2], rules });
    for (const [sent] of [...CASES, ...CASES.toReversed()]) {
      expect(await pass([sent], 1)).toEqual([{ port: 2, frame: sent }]);
    }
  });
});
