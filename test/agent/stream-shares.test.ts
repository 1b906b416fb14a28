import { describe, expect, test } from "vitest";
import { MAX_NF_RATE, shareEntities } from "../../agent/fabric/shares.ts";
import { createShare, PacketOutShares } from "../../agent/nf-switch/packet-out-share.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { decodeMarker, encodeMarker } from "../../bmv2/link/channel/protocol.ts";
import { BYTES_PER_MESSAGE, shareCell, shareMeterId } from "../../bmv2/link/channel/shares.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { entity } from "../support/client-entities.ts";
import { stampable, stampOf } from "../support/stamps.ts";
import { resident, testProgram, WIRE } from "./assignments.ts";
import {
  asking,
  CONTROLLED,
  controlled,
  digestConfig,
  packetOut,
  RAW,
  sideBySide,
  startControlled,
} from "./controlled.ts";

const ALLOWED = 5;
const SENT = 20;

test("a sender waits while the switch has not taken its messages, and its neighbour does not", async () => {
  const marks: number[] = [];
  const shares = new PacketOutShares({ backlog: () => 0, mark: (number) => marks.push(number) });
  const [busy, calm] = [createShare(), createShare()];
  for (let sent = 0; sent < 32; sent++) {
    await busy.wait;
    expect(shares.offer(busy, 60, () => {})).toBe(true);
  }
  const { wait } = busy;
  expect(shares.offer(calm, 60, () => {})).toBe(true);
  expect([wait, calm.wait]).toEqual([expect.any(Promise), undefined]);
  shares.echoed(marks.at(-1));
  await wait;
  expect(busy.inFlight).toEqual([]);
});

test("a program with a wide digest gets fewer of them, and its neighbour as many as ever", () => {
  const wide = structuredClone(CONTROLLED.p4info);
  const { members } = wide.typeInfo.structs.sighting_t;
  members.push(...Array.from({ length: 80 - members.length }, () => members[0]));
  const entries = shareEntities(
    new Map([
      [1, wide],
      [2, CONTROLLED.p4info],
    ]),
  ).map(({ entity }) => entity.value);
  const rateOf = (slot) => entries.find(({ index }) => Number(index.index) === shareCell("digests", slot)).config.pir;
  expect([1, 2].map(rateOf).map(Number)).toEqual([MAX_NF_RATE / 10, MAX_NF_RATE]);
});

describe.each(availableSwitchKinds())("an NF's share of the CPU port on %s", (kind) => {
  test.each(["shared", "dedicated"] as const)(
    "bounds its packet-ins and digests on a %s target, and counts the rest",
    async (mode) => {
      const rig = await startControlled(kind, mode);
      const neighbours = mode === "shared" ? [controlled("neighbour", 2)] : [];
      await rig.controller.assign(sideBySide(controlled("nf", 1), ...neighbours));
      await rig.insert("nf", digestConfig());
      const inbox = rig.listen("nf");
      for (const [metered, order, loss, tailBytes] of [
        ["packetInBytes", "flood", "throttled", 3000],
        ["packetIns", "flood", "throttled", 12],
        ["digests", "digest", "digests", 12],
      ] as const) {
        const cell = { meterId: shareMeterId(metered), index: { index: BigInt(shareCell(metered, 1)) } };
        const [{ config }] = await rig.bare.read("meterEntry", cell);
        const isBytes = metered === "packetInBytes";
        expect(Number(config.pir) / (isBytes ? BYTES_PER_MESSAGE : 1)).toBeCloseTo(MAX_NF_RATE, -1);
        // With rates this low, the outcome does not depend on how fast the machine is.
        const burst = BigInt(ALLOWED * (isBytes ? tailBytes + 100 : 1));
        const low = { cir: 1n, cburst: burst, pir: 1n, pburst: burst };
        expect(await rig.bare.write(Update_Type.MODIFY, [entity("meterEntry", { ...cell, config: low })])).toBe("OK");
        let [sent, heard] = [0, 0];
        const before = await rig.lost("nf", loss);
        const lost = async () => (await rig.lost("nf", loss)) - before;
        const tail = Buffer.alloc(tailBytes);
        while (sent < SENT || (await lost()) === 0) await rig.pass([asking(order, { key: sent++, tail })]);
        await expect
          .poll(async () => {
            heard += (await inbox.take(0)).length;
            return heard + (await lost());
          })
          .toBe(sent);
        expect(heard).toBeGreaterThanOrEqual(ALLOWED);
      }

      for (const { uid } of neighbours) {
        const own = rig.listen(uid);
        for (let at = 0; at < SENT; at++) rig.device.inject(3, asking("punt"));
        expect(await own.take(SENT)).toHaveLength(SENT);
      }
    },
  );

  test("makes a controller that floods wait, drops what it sends regardless, and takes its neighbour's", async () => {
    const rig = await startControlled(kind, "shared");
    await rig.controller.assign(sideBySide(controlled("flooder", 1), controlled("neighbour", 2)));
    const inbox = rig.listen("neighbour");
    const toNowhere = packetOut(asking("forward"), [1, 511]);
    const waits = Array.from({ length: 5000 }, () => rig.streams().send("flooder", toNowhere));
    rig.streams().send("neighbour", packetOut(asking("punt")));
    expect(waits[0]).toBeUndefined();
    expect(waits.at(-1)).toBeInstanceOf(Promise);
    await inbox.next();
    const dropped = await rig.lost("flooder", "packetOuts");
    expect(dropped).toBeGreaterThan(4000);

    await waits.at(-1);
    for (let at = 0; at < 500; at++) await rig.streams().send("flooder", toNowhere);
    expect(await rig.lost("flooder", "packetOuts")).toBe(dropped);
    expect(await rig.lost("neighbour", "packetOuts")).toBe(0);
  });

  test.each([
    ["shared", CONTROLLED],
    ["dedicated", CONTROLLED],
    ["dedicated", RAW],
  ] as const)("learns from markers how far a %s switch has got with packet-outs (%#)", async (mode, program) => {
    const rig = await startControlled(kind, mode);
    await rig.controller.assign(sideBySide(controlled("nf", 1, program)));
    await rig.stopAgent();
    const stream = rig.bare.openStream({ low: 2n });
    await stream.next();
    stream.send("packet", { payload: encodeMarker(2 ** 40) });
    await expect.poll(async () => decodeMarker((await stream.next()).value.payload ?? Buffer.alloc(0))).toBe(2 ** 40);
  });

  test("leaves a neighbour's held packets room, though it floods a controller that never reads", async () => {
    const HELD = 12;
    let amid = async () => {};
    const rig = await startControlled(kind, "shared", { aroundCommit: (commit) => amid().then(commit) });
    // Each frame makes 60 packet-ins, by the number that the switch too has for the CPU port.
    const replicas = Array.from({ length: 60 }, (_, instance) => ({ port: 510, instance }));
    const config = { multicastGroups: [{ id: 1, replicas }] };
    // Its state is not carried, so it runs on during the relink.
    const flooder = { ...resident("flooder", 2, RAW, config), cpuPort: 510, discardsState: true };
    const residents = [resident("counter", 1, testProgram("stamp")), flooder];
    await rig.controller.assign(sideBySide(...residents));
    rig.streams().listen("flooder", () => false);
    // The copies fill the CPU port's queue many times over. They must all fit BMv2's queue of 1,024 recirculations.
    amid = async () => {
      for (let at = 0; at < HELD; at++) {
        rig.device.inject(3, asking("flood"));
        rig.device.inject(1, stampable(7, at));
      }
    };
    await rig.controller.assign(sideBySide(...residents, resident("wire", 3, WIRE)));
    const counts = (await rig.take(HELD)).map(({ frame }) => stampOf(frame).inCount);
    expect(counts).toEqual(Array.from({ length: HELD }, (_, at) => at + 1));
    await expect.poll(() => rig.lost("flooder", "toController")).toBeGreaterThan(0);
    expect(await rig.lost("counter", "held")).toBe(0);
  });
});
