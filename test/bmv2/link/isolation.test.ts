import { describe, expect, test } from "vitest";
import { decodeProbe, encodeProbe } from "../../../agent/probes/frame.ts";
import { availableSwitchKinds } from "../../../bmv2/lab/local-switch.ts";
import type { EntriesConfig } from "../../../p4/entries/config.ts";
import {
  chain,
  deliver,
  denying,
  FIREWALL,
  handOver,
  hex,
  resident,
  rule,
  send,
  testProgram,
  udp,
  WIRE,
} from "../../agent/assignments.ts";
import { type Rig, startRig } from "../../agent/rig.ts";
import { underShim } from "./shim.ts";

const [UNRULY, PRYING, RISKY] = ["unruly", "prying", "risky"].map(testProgram);
const TRICKS = ["send", "multicast", "clone", "digest", "grow", "resubmit", "recirculate", "fan out", "breed", "swell"];
const MARKER = udp(9);
const LINK = 5;

/** A frame for unruly.p4. */
function asking(trick: string, number = 0, rest: Uint8Array = udp(1)): Buffer {
  return Buffer.concat([Buffer.from([TRICKS.indexOf(trick) + 1, 0, number >> 8, number & 0xff]), rest]);
}

/** A chain from port 1 to port 2, and in slot 9 a neighbour, which is a wire from port 3 to port 4. */
function besideNeighbour(residents: ReturnType<typeof resident>[], config?: EntriesConfig) {
  const plan = chain(residents);
  return {
    ...plan,
    residents: [...residents, resident("neighbour", 9, WIRE, config)],
    rules: [...plan.rules, rule("there", [0, 3], handOver(9, 1)), rule("on", [9, 2], deliver(4))],
  };
}

/** The neighbour forwards, and nothing else has left. */
async function expectOnlyNeighbour(rig: Rig): Promise<void> {
  rig.device.inject(3, MARKER);
  expect(await rig.take(1)).toEqual([{ port: 4, frame: MARKER }]);
}

const lost = (rig: Rig, uid: string, loss: string) => expect.poll(async () => Number((await rig.losses(uid))?.[loss]));

describe.each(availableSwitchKinds())("isolation on %s", (kind) => {
  test("packets that loop or multiply for ever are dropped and counted, while the neighbour forwards and a relink ends", async () => {
    const rig = await startRig(kind);
    const replicas = [1, 2, 3, 4];
    const config = { multicastGroups: [{ id: 1, replicas }], cloneSessions: [{ id: 1, replicas: [1] }] };
    const unruly = resident("unruly", 1, UNRULY, config);
    await rig.controller.assign(besideNeighbour([unruly]));
    for (const [before, trick] of ["resubmit", "recirculate"].entries()) {
      rig.device.inject(1, asking(trick));
      await lost(rig, "unruly", "looped").toBe(before + 1);
      await expectOnlyNeighbour(rig);
    }
    for (const trick of ["fan out", "breed"]) {
      rig.device.inject(1, asking(trick, 1));
      await expectOnlyNeighbour(rig);
    }
    await lost(rig, "unruly", "looped").toBeGreaterThan(10);
    // BMv2 commits only once no packet is left in it.
    await rig.controller.assign(besideNeighbour([unruly, resident("newcomer", 2, WIRE)]));
    await expectOnlyNeighbour(rig);
  });

  test("a packet that rules lead round in a circle is dropped and counted", async () => {
    const rig = await startRig(kind);
    const plan = besideNeighbour([resident("wire", 1, WIRE)]);
    plan.rules[1] = rule("again", [1, 2], handOver(1, 1));
    await rig.controller.assign(plan);
    rig.device.inject(1, udp(1));
    await lost(rig, "wire", "looped").toBe(1);
    await expectOnlyNeighbour(rig);
  });

  test("a packet may grow up to the switch's headroom, and is dropped and counted past it", async () => {
    const rig = await startRig(kind);
    const growers = [1, 2, 3].map((slot) => resident(`grower-${slot}`, slot, UNRULY));
    await rig.controller.assign(besideNeighbour(growers.slice(0, 2)));
    const [{ frame }] = await rig.pass([asking("grow")]);
    expect(frame.length).toBe(asking("grow").length + 400);
    rig.device.inject(1, asking("swell"));
    await lost(rig, "grower-1", "tooLong").toBe(1);

    await rig.controller.assign(besideNeighbour(growers));
    rig.device.inject(1, asking("grow"));
    await lost(rig, "grower-3", "tooLong").toBe(1);
    await expectOnlyNeighbour(rig);
  });

  test("a frame that leaves longer than its port's MTU is counted, to the byte, and its port is reported", async () => {
    const rig = await startRig(kind, { auditMs: 100 });
    const plan = chain([resident("nf", 1, UNRULY)]);
    const [toLink, fromLink] = [send({ link: LINK, path: 1 }), { link: LINK, path: 2, slot: 0, port: 0 }];
    const direct = [rule("there", [0, 3], toLink), rule("here", [0, 4], deliver(2))];
    const arrivals = [{ shim: fromLink, hop: deliver(2) }];
    await rig.controller.assign({ ...plan, rules: [...plan.rules, ...direct], arrivals, portMtus: { [LINK]: 1400 } });
    const sized = (bytes: number): Buffer => Buffer.concat([udp(1)], bytes);
    // Each is the longest that fits. An Endpoint's 1500 has room for a header of 14 bytes, and a VLAN tag.
    const cases = [
      [1, (more) => asking("grow", 0, sized(1518 - 204 + more))],
      [1, (more) => asking("send", 2, sized(1518 + more))],
      [4, (more) => sized(1518 + more)],
      [LINK, (more) => underShim(fromLink, sized(1518 + more))],
      [3, (more) => sized(1414 - 22 + more)],
    ] as const;
    const overMtu = async () =>
      Object.fromEntries((await rig.controller.ask()).ports.map((each) => [each.port, Number(each.overMtuPackets)]));
    let arrived = 0;
    const leaving = () => rig.device.left.filter(({ frame }) => frame.length > 1000).length;
    for (const more of [0, 1]) {
      for (const [port, frameOf] of cases) rig.device.inject(port, frameOf(more));
      arrived += cases.length;
      await expect.poll(leaving).toBe(arrived);
      expect(await overMtu()).toMatchObject({ 2: 4 * more, [LINK]: more });
      expect((await rig.losses("nf")).overMtu).toBe(BigInt(2 * more));
    }
    const { mtuFaults } = await rig.controller.until((report) => report.mtuFaults.length === 2);
    expect(mtuFaults).toMatchObject([
      { port: 2, mtu: 1500 },
      { port: LINK, mtu: 1400 },
    ]);

    await rig.controller.assign({ ...plan, portMtus: { 2: 1700, [LINK]: 1700 } });
    await rig.controller.until((report) => report.mtuFaults.length === 0);
    rig.device.inject(1, asking("grow", 0, sized(1510)));
    await expect.poll(leaving).toBe(arrived + 1);
    expect(await overMtu()).toMatchObject({ 2: 4 });
  });

  test("an NF reaches no port but its own, by unicast, multicast or clone, and no group or session of another", async () => {
    const rig = await startRig(kind);
    const sent: Uint8Array[] = [];
    rig.device.cables.set(LINK, (frame) => frame.length !== 60 && sent.push(frame));
    // The neighbour's Endpoints, the link, and the port through which packets recirculate to the neighbour.
    const foreign = [3, 4, LINK, 384 + 9];
    const copying = (id: number, replicas: number[]) => ({
      multicastGroups: [{ id, replicas }],
      cloneSessions: [{ id, replicas }],
    });
    await rig.controller.assign(
      besideNeighbour([resident("unruly", 1, UNRULY, copying(50, foreign))], copying(1, [2])),
    );
    const payload = Buffer.alloc(70, 1);
    // The switch's own ids for the four groups and sessions are 1 to 4.
    for (const id of [1, 2, 3, 4, 50]) {
      rig.device.inject(1, asking("multicast", id, payload));
      expect(await rig.pass([asking("clone", id, payload)])).toEqual([
        { port: 2, frame: asking("clone", id, payload) },
      ]);
    }
    for (const port of foreign) rig.device.inject(1, asking("send", port, payload));
    await lost(rig, "unruly", "noRule").toBe(3 * foreign.length);
    await expectOnlyNeighbour(rig);
    expect(sent).toEqual([]);
  });

  test("what an NF with no cpuPort sends to a controller is counted and goes nowhere", async () => {
    const rig = await startRig(kind);
    const config = { cloneSessions: [{ id: 1, replicas: [510] }] };
    await rig.controller.assign(besideNeighbour([resident("unruly", 1, UNRULY, config)]));
    for (const port of [255, 510]) rig.device.inject(1, asking("send", port));
    expect(await rig.pass([asking("clone", 1), asking("digest")])).toMatchObject([{ port: 2 }, { port: 2 }]);
    await lost(rig, "unruly", "toController").toBe(3);
    await expectOnlyNeighbour(rig);
  });

  test("a shim or a probe that an NF makes is only a frame to the next NF", async () => {
    const rig = await startRig(kind);
    await rig.controller.assign(besideNeighbour([resident("unruly", 1, UNRULY), resident("wire", 2, WIRE)]));
    const delivered: Buffer[] = [];
    // A hello that the agent sent before port 2 was an Endpoint's may still be on its way.
    rig.device.cables.set(2, (frame) => decodeProbe(frame)?.kind !== "hello" && delivered.push(Buffer.from(frame)));
    const probe = Buffer.from(encodeProbe({ kind: "ping", port: LINK, token: "ab".repeat(16), number: 1 }));
    const forged = [underShim({ path: 0, slot: 9, port: 1 }, udp(1)), probe];
    for (const frame of forged) rig.device.inject(1, asking("send", 2, frame));
    await expect.poll(() => delivered).toEqual(forged);
    expect((await rig.ruleCounter("from-wire"))?.packets).toBe(2n);
    await expectOnlyNeighbour(rig);
  });

  test("nothing that is sent at an Endpoint skips a function or passes for a probe", async () => {
    const rig = await startRig(kind);
    const shim = { link: LINK, path: 7, slot: 2, port: 1 };
    const plan = besideNeighbour([resident("firewall", 1, FIREWALL, denying(22)), resident("wire", 2, WIRE)]);
    await rig.controller.assign({ ...plan, arrivals: [{ shim, hop: handOver(2, 1) }] });
    const answers: Uint8Array[] = [];
    rig.device.cables.set(1, (frame) => answers.push(frame));
    const token = "ab".repeat(16);
    const forged = [
      ...[0, 1, 2, 9, 127].map((slot) => underShim({ ...shim, slot }, udp(22))),
      ...(["hello", "ping", "pong"] as const).map((each) => encodeProbe({ kind: each, port: LINK, token, number: 1 })),
    ];
    for (const frame of forged) rig.device.inject(1, frame);
    await lost(rig, "", "untrusted").toBe(forged.length);
    // Cut short, a shim is neither a shim nor a frame that rules could judge.
    for (const length of [3, 14, 21]) rig.device.inject(1, forged[2].subarray(0, length));
    await lost(rig, "", "noRule").toBe(3);
    await expectOnlyNeighbour(rig);
    expect(answers.filter((frame) => Buffer.from(frame).includes(Buffer.from(token, "hex")))).toEqual([]);
    expect(rig.controller.reports.flatMap(({ ports }) => ports)).toEqual([]);

    // The same shim is believed on its link.
    rig.device.inject(LINK, forged[2]);
    expect(await rig.take(1)).toEqual([{ port: 2, frame: udp(22) }]);
  });

  test("an NF sees nothing of its neighbours' headers, metadata or registers, and sees time pass", async () => {
    const rig = await startRig(kind);
    const plan = chain([resident("prying", 1, PRYING)]);
    await rig.controller.assign({
      ...plan,
      residents: [...plan.residents, resident("firewall", 2, FIREWALL), resident("twin", 3, PRYING)],
      rules: [
        ...plan.rules,
        rule("there", [0, 3], handOver(2, 1)),
        rule("between", [2, 2], handOver(3, 100)),
        rule("on", [3, 2], deliver(4)),
      ],
    });
    const own = hex("020000000002 020000000001 0000");
    for (let round = 0; round < 10; round++) {
      for (let sent = 0; sent < 5; sent++) rig.device.inject(3, udp(80));
      expect((await rig.take(5)).at(-1)?.frame.subarray(0, 12)).toEqual(hex("0a000001 0000 00000000 0800"));
      const [{ frame }] = await rig.pass([own]);
      expect(frame.subarray(0, 14)).toEqual(hex("00000000 0000 00000000 0000 000e"));
      const [arrived, leaving] = [frame.readUIntBE(14, 6), frame.readUIntBE(20, 6)];
      expect(arrived).toBeGreaterThan(0);
      expect(leaving).toBeGreaterThanOrEqual(arrived);
    }
  });

  test("an index past a stack, a computed error, a shared profile's member and a stale varbit abort nothing", async () => {
    const rig = await startRig(kind);
    const entries = [{ match: { key: 2 }, action: { name: "mark", parameters: { amount: 3 } } }];
    await rig.controller.assign(
      besideNeighbour([resident("risky", 1, RISKY, { tables: { first: { entries }, second: { entries } } })]),
    );
    const result = async (index: string, key: string) => {
      const [{ frame }] = await rig.pass([hex(`${index} 00 ${key} 0a0b0c ${"01".repeat(10)}`)]);
      return frame.toString("hex", 0, 3);
    };
    expect(await result("01", "02")).toBe("0b0006");
    expect(await result("c8", "81")).toBe("0c0100");
    expect(await result("03", "80")).toBe("0a0200");
    // Key 4 brings a varbit, and the frames after it find its value in a header that they lack.
    for (const key of ["04", "04", "04", "04", "06", "06", "06", "06"]) expect(await result("00", key)).toBe("0a0000");
    await expectOnlyNeighbour(rig);
  });

  test("each of twenty residents gets its own packets", async () => {
    const rig = await startRig(kind, { slots: 20 });
    const slots = Array.from({ length: 20 }, (_, at) => 126 - 6 * at);
    await rig.controller.assign(chain(slots.map((slot) => resident(`nf-${slot}`, slot, slot % 4 ? UNRULY : PRYING))));
    const [{ frame }] = await rig.pass([udp(1)]);
    expect(frame.length).toBe(udp(1).length + 12 * slots.filter((slot) => slot % 4 === 0).length);
  });
});
