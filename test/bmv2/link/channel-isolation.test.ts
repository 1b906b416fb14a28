import { describe, expect, test, vi } from "vitest";
import { availableSwitchKinds, type SwitchKind } from "../../../bmv2/lab/local-switch.ts";
import {
  DIRTY_ARRAY,
  decodePacket,
  encodeCommand,
  GATE_CELLS,
  GateState,
  Op,
} from "../../../bmv2/link/channel/protocol.ts";
import { SHIM_BYTES } from "../../../p4/fabric/constants.ts";
import { encodeCells } from "../../../p4/registers/image.ts";
import { chain, deliver, handOver, resident, rule, testProgram, udp } from "../../agent/assignments.ts";
import { startRig } from "../../agent/rig.ts";
import { takeChannel, withWidth } from "./channel-rig.ts";
import { underShim } from "./shim.ts";

const FORGER = testProgram("forger");
const CELLS = "TestIngress.cells";
const [VICTIM, NEIGHBOUR] = [1, 2];
const [ENDPOINT, LINK, CPU_PORT, PATH] = [1, 5, 510, 7];
const SECRET = 0x5ec2e75en;
/** What asks unruly.p4 to add its padding. */
const GROW = Buffer.from([5, 0, 0, 0]);
const MODES = ["shared", "dedicated"] as const;

/** The ids that make forger.p4 send a frame to port 2 or to the CPU port, with each choice of its five kinds of copy. */
const TRICKS = [2, CPU_PORT].flatMap((port) => Array.from({ length: 32 }, (_, copies) => (copies << 24) | port));
const COPYING = {
  multicastGroups: [{ id: 1, replicas: [2, CPU_PORT] }],
  cloneSessions: [{ id: 1, replicas: [2, CPU_PORT] }],
};

/** Each forger's port 2 leads to the switch's. The victim's frames come from an Endpoint, and both have a path over the link. */
const SHARED = {
  residents: [resident("victim", VICTIM, FORGER, COPYING), resident("neighbour", NEIGHBOUR, FORGER, COPYING)],
  endpointPorts: [ENDPOINT, 2],
  rules: [
    rule("in", [0, ENDPOINT], handOver(VICTIM, 1)),
    ...[VICTIM, NEIGHBOUR].map((slot) => rule(`out-${slot}`, [slot, 2], deliver(2))),
  ],
  arrivals: [VICTIM, NEIGHBOUR].map((slot) => ({
    shim: { link: LINK, path: PATH, slot, port: 1 },
    hop: handOver(slot, 1),
  })),
};

/** A victim with a secret in cell 1, and the commands that would read it, overwrite it, and shut or open its gate. */
async function startVictim(kind: SwitchKind, mode: (typeof MODES)[number]) {
  const rig = await startRig(kind, { mode });
  await rig.controller.assign(mode === "shared" ? SHARED : { residents: SHARED.residents.slice(0, 1) });
  const { session, tag, recordsBytes, fromSwitch, reach } = await takeChannel(rig, { [VICTIM]: FORGER });
  const { gate, read } = reach(VICTIM);
  const array = { tag, slot: VICTIM, array: 1 };
  const record = (value: bigint) => {
    const cell = encodeCells({ width: 32 }, [{ index: 1, value }]);
    return Buffer.concat([Buffer.alloc(recordsBytes - cell.length), cell]);
  };
  const write = (id: number, value: bigint) => encodeCommand({ ...array, id, op: Op.WRITE, count: 1 }, record(value));
  const setGate = (id: number, state: number) =>
    encodeCommand({ tag, slot: VICTIM, id, op: Op.GATE, mask: 1, guard: GATE_CELLS.length, state });
  const forgeries = (id: number, state: number) => [
    encodeCommand({ ...array, id, op: Op.READ, end: 2 }, Buffer.alloc(recordsBytes)),
    write(id, 666n),
    setGate(id, state),
  ];
  const dirty = Buffer.alloc(recordsBytes).fill(1, recordsBytes - 1);
  const seen = (): Buffer[] => [...fromSwitch, ...rig.device.left.map(({ frame }) => frame)];
  let markers = 0;

  /** Sends every forgery with every trick, by every way in. The forged gate command asks for `state`. */
  async function forge(state: number): Promise<void> {
    for (const id of TRICKS) {
      for (const command of forgeries(id, state)) {
        for (const port of [ENDPOINT, LINK]) rig.device.inject(port, command);
        // The fabric lets no frame that starts like a shim in, unless it is under a real one.
        for (const slot of mode === "shared" ? [VICTIM, NEIGHBOUR] : [])
          rig.device.inject(LINK, underShim({ path: PATH, slot, port: 1 }, command));
      }
      // The marker leaves, or is diverted, behind them. Waiting for it keeps the next trick out of the switch's queues.
      const marker = Buffer.concat([Buffer.alloc(27), Buffer.from([2]), Buffer.from(`marker ${markers++}.`)]);
      const isMarker = (frame: Buffer) => frame.length < 100 && frame.includes(marker);
      const mark = () => {
        rig.device.inject(ENDPOINT, marker);
        return vi.waitUntil(() => seen().some(isMarker), { interval: 1, timeout: 1000 });
      };
      // One trick makes up to 72 copies for a queue of 64, which may then drop the marker.
      await vi.waitFor(mark, { timeout: 20_000 });
    }
    await gate.drain();
  }

  /** The forgeries that were carried out. Only a reply has the time in it. */
  const obeyed = () =>
    seen().flatMap((bytes) => {
      const packet = decodePacket(bytes);
      return packet?.kind === "reply" && packet.reply.now > 0 && TRICKS.includes(packet.reply.id) ? packet.reply : [];
    });

  session.sendPacket(write(0, SECRET));
  // The page's dirty flag, which a write by the program would have raised.
  session.sendPacket(encodeCommand({ ...array, array: DIRTY_ARRAY, op: Op.WRITE, count: 1 }, dirty));
  return { rig, session, gate, read, seen, forgeries, forge, obeyed };
}

describe.each(availableSwitchKinds())("the channel on %s", (kind) => {
  describe.each(MODES)("of a %s target", (mode) => {
    test("obeys a command from the CPU port, and not the same bytes from any port or in any copy that an NF makes", async () => {
      const { rig, session, gate, read, seen, forgeries, forge, obeyed } = await startVictim(kind, mode);
      await forge(GateState.SEALED);
      const hasSecret = (frame: Buffer) => frame.includes(Buffer.from(SECRET.toString(16), "hex"));
      const isForgery = (frame: Buffer) => decodePacket(frame)?.kind === "reply";
      expect(rig.device.left.filter(({ frame }) => isForgery(frame)).length).toBeGreaterThan(3 * TRICKS.length);
      expect(obeyed()).toEqual([]);
      // The one packet with the secret is the reply to the test's own write.
      expect(seen().filter(hasSecret)).toHaveLength(1);
      expect(await gate.set()).toMatchObject({ state: GateState.OPEN, diverted: 0 });
      expect(await read(CELLS)).toEqual({ 0: 1n, 1: SECRET });

      for (const command of forgeries(TRICKS[0], GateState.SEALED)) session.sendPacket(command);
      expect(await gate.drain()).toMatchObject({ state: GateState.SEALED });
      expect(obeyed().map(({ op }) => op)).toEqual([Op.READ, Op.WRITE, Op.GATE]);
    });

    test("keeps a gate shut against forged commands, and obeys none of them when they are replayed", async () => {
      const { rig, gate, read, forge, obeyed } = await startVictim(kind, mode);
      await gate.set({ state: GateState.SEALED });
      await forge(GateState.OPEN);
      const { state, diverted } = await gate.set();
      expect(state).toBe(GateState.SEALED);
      expect(diverted).toBeGreaterThanOrEqual(4 * TRICKS.length);
      expect(await read(CELLS)).toEqual({ 1: SECRET });

      const before = rig.device.left.length;
      await gate.open();
      await gate.drain();
      await expect.poll(() => rig.device.left.length).toBeGreaterThan(before + TRICKS.length);
      expect(obeyed()).toEqual([]);
      expect(await read(CELLS)).toEqual({ 0: 1n, 1: SECRET });
    });
  });

  test("holds and replays a packet that has grown to the limit", async () => {
    const rig = await startRig(kind);
    const growth = 512 - SHIM_BYTES;
    const grower = withWidth(testProgram("unruly"), 1600, 8 * growth);
    const swap = testProgram("swap");
    await rig.controller.assign(chain([resident("grower", 1, grower), resident("held", 2, swap)]));
    const frame = Buffer.concat([GROW, udp(1)]);
    const [grown] = await rig.pass([frame]);
    expect(grown.frame.length).toBe(frame.length + growth);

    const { gate } = (await takeChannel(rig, { 2: swap })).reach(2);
    await gate.set({ state: GateState.SEALED });
    rig.device.inject(1, frame);
    await expect.poll(async () => (await gate.drain()).delivered).toBe(1);
    expect(rig.device.left).toEqual([]);
    await gate.open();
    expect(await rig.take(1)).toEqual([grown]);
  });
});
