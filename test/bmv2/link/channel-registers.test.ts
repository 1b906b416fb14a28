import { describe, expect, test } from "vitest";
import { availableSwitchKinds, type SwitchKind } from "../../../bmv2/lab/local-switch.ts";
import { decodePacketIn, GateState } from "../../../bmv2/link/channel/protocol.ts";
import { allOnes, fromBytes, toPaddedBytes } from "../../../p4/bytes.ts";
import type { EntriesConfig } from "../../../p4/entries/config.ts";
import { emptyImage, setCells } from "../../../p4/registers/image.ts";
import { chain, hex, resident, testProgram } from "../../agent/assignments.ts";
import { startRig } from "../../agent/rig.ts";
import { createRandom } from "../../differential/random.ts";
import { takeChannel, withWidth } from "./channel-rig.ts";

const MODES = ["shared", "dedicated"] as const;
const [CELLS, LAST_BYTE] = ["TestIngress.cells", "TestIngress.last_byte"];
/** Of `cells` in swap.p4. */
const [WIDTH, SIZE] = [1000, 77];

/** Runs swap.p4 with cells of `width` bits. */
async function startSwap(kind: SwitchKind, mode: (typeof MODES)[number], width: number, config?: EntriesConfig) {
  const rig = await startRig(kind, { mode });
  const program = withWidth(testProgram("swap"), WIDTH, width);
  const residents = [resident("swap", 1, program, config)];
  const report = await rig.controller.assign(mode === "shared" ? chain(residents) : { residents });
  expect(report.residents).toMatchObject([{ loaded: true, error: "" }]);
  return {
    ...(await takeChannel(rig, { 1: program })).reach(1),
    /** Has the program itself store a value, and returns what it found there. */
    async swap(index: number, value: bigint): Promise<bigint> {
      const front = Buffer.concat([Buffer.alloc(14), toPaddedBytes(BigInt(index), 32)]);
      const [{ frame }] = await rig.pass([Buffer.concat([front, toPaddedBytes(value, width)])]);
      return fromBytes(frame.subarray(front.length));
    },
  };
}

describe.each(availableSwitchKinds())("the channel on %s", (kind) => {
  describe.each(MODES)("of a %s target", (mode) => {
    test.each([1, 7, 33, 64, 65, 4000, 16_000])("writes and reads cells of %i bits exactly", async (width) => {
      const { shapes, registers, read, swap } = await startSwap(kind, mode, width);
      const random = createRandom(width);
      const edges = [allOnes(width), 1n, 1n << BigInt(width - 1), 0n];
      const draw = (turn: number) =>
        Array.from({ length: SIZE }, (_, at) => edges[(at + turn) % 5] ?? fromBytes(random.bytes(2000)) & edges[0]);
      const [written, stored] = [draw(0), draw(1)];
      const image = emptyImage(shapes);
      for (const [index, value] of written.entries()) setCells(image.get(CELLS), index, value);
      await registers.load(image);

      for (const [index, value] of stored.entries()) expect(await swap(index, value)).toBe(written[index]);
      expect(await read(CELLS)).toEqual(Object.fromEntries([...stored.entries()].filter(([, value]) => value > 0n)));
      expect(await read(LAST_BYTE)).toEqual({ 44: BigInt(SIZE - 1) });
    });

    test("notices a write whose index is an action's parameter, and is not misled by one out of range", async () => {
      const alias = (from: number, index: number) => ({
        match: { index: from },
        action: { name: "swap_at", parameters: { index } },
      });
      const entries = [alias(1, 40), alias(2, SIZE - 1), alias(3, SIZE), alias(4, 0xffffffff)];
      const { registers, read, swap } = await startSwap(kind, mode, 32, { tables: { aliases: { entries } } });
      expect(await read(CELLS)).toEqual({});
      await swap(1, 11n);
      // One page is that of `last_byte`, which every frame writes.
      expect(await registers.refresh()).toBe(2);
      await swap(2, 22n);
      expect(await read(CELLS)).toEqual({ 40: 11n, [SIZE - 1]: 22n });

      // These lie in the last page, in the next register's pages, and past all pages.
      for (const index of [3, 4, SIZE, 96, 128, 160, 2 ** 31, 2 ** 32 - 1]) {
        await swap(index, 33n);
        expect(await read(CELLS)).toEqual({ 40: 11n, [SIZE - 1]: 22n });
        expect(await read(LAST_BYTE)).toEqual(index % 256 ? { 44: BigInt(index % 256) } : {});
      }
      expect(await registers.refresh()).toBe(0);
    });
  });

  test("leaves a Dedicated program its own packet_in and packet_out headers", async () => {
    const rig = await startRig(kind, { mode: "dedicated" });
    const program = testProgram("stateful");
    await rig.controller.assign({ residents: [{ ...resident("io", 1, program), cpuPort: 510 }] });
    const { session, fromSwitch, reach } = await takeChannel(rig, { 1: program });
    const { gate, read } = reach(1);
    const request = (first: string) => hex(`${first} 00000000 00000000 05`);
    const [add, punt] = [request("02"), request("63")];

    // The headers are plain bytes of the payload: a port in 9 bits, and then 7 bits more.
    async function expectPacketIo(whileInFlight: () => Promise<unknown>): Promise<void> {
      fromSwitch.length = 0;
      rig.device.inject(2, punt);
      session.sendPacket(Buffer.concat([hex("0200"), add]));
      await whileInFlight();
      expect(await rig.take(1)).toEqual([{ port: 4, frame: add }]);
      const packetIns = () => fromSwitch.map((packet) => decodePacketIn(packet)?.frame);
      await expect.poll(packetIns).toContainEqual(Buffer.concat([hex("0103"), punt]));
    }
    await expectPacketIo(() => gate.drain());
    await gate.set({ state: GateState.SEALED });
    await expectPacketIo(async () => {
      await expect.poll(async () => (await gate.drain()).delivered).toBe(2);
      await gate.open();
    });
    await rig.pass([add]);
    expect(await read("TestIngress.narrow_sums")).toEqual({ 2: 5n });
  });
});
