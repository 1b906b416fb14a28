import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { onTestFinished } from "vitest";
import { openSession } from "../../../agent/p4runtime/session.ts";
import { Channel } from "../../../agent/state/channel.ts";
import { Gate } from "../../../agent/state/gate.ts";
import { ShadowRegisters } from "../../../agent/state/shadow-registers.ts";
import { parseBmv2Json } from "../../../bmv2/json/parse.ts";
import { stateShapeOf } from "../../../bmv2/link/channel/gate.ts";
import { recordsBytes } from "../../../bmv2/link/channel/protocol.ts";
import type { Program } from "../../../p4/program.ts";
import { cellsOf } from "../../../p4/registers/image.ts";
import { P4InfoSchema } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Rig } from "../../agent/rig.ts";

/** The program with `width` bits in each register that had `from`, and as many whole bytes in each such field. */
export function withWidth({ p4info, deviceConfig }: Program, from: number, width: number): Program {
  const json = parseBmv2Json(deviceConfig);
  for (const field of json.header_types.flatMap(({ fields }) => fields)) {
    if (field[1] === from) field[1] = 8 * Math.ceil(width / 8);
  }
  for (const array of json.register_arrays) if (array.bitwidth === from) array.bitwidth = width;
  const text = toJsonString(P4InfoSchema, p4info).replaceAll(`"bitwidth":${from}}`, `"bitwidth":${width}}`);
  return { p4info: fromJsonString(P4InfoSchema, text), deviceConfig: Buffer.from(JSON.stringify(json)) };
}

/**
 * Stops a rig's agent, and takes its place at the CPU port, so that a test sees every packet there and can leave a
 * gate shut. `programs` are the residents with registers, by slot.
 */
export async function takeChannel(rig: Rig, programs: Record<number, Program>) {
  await rig.stopAgent();
  const fromSwitch: Buffer[] = [];
  const session = await openSession({
    address: rig.device.address,
    deviceId: 0n,
    electionId: 1n << 64n,
    silenceMs: 60_000,
    onMessage({ case: kind, value }) {
      if (kind !== "packet") return;
      fromSwitch.push(Buffer.from(value.payload));
      channel.receive(value.payload);
    },
  });
  onTestFinished(session.close);
  const channel = new Channel(session, () => {});
  const tag = await channel.forwardingTag();
  const shapeOf = (program: Program) => stateShapeOf(parseBmv2Json(program.deviceConfig));
  const room = recordsBytes(Object.values(programs).flatMap((program) => shapeOf(program).registers));

  function reach(slot: number) {
    const { registers: shapes, loops } = shapeOf(programs[slot]);
    const registers = new ShadowRegisters({ channel, tag, slot, recordsBytes: room }, shapes);
    return {
      shapes,
      registers,
      gate: new Gate(channel, tag, slot, loops),
      /** The cells that are not zero, by index. After the first call, only pages with a dirty flag are read. */
      async read(name: string): Promise<Record<number, bigint>> {
        await registers.refresh();
        return Object.fromEntries(cellsOf(registers.log.image.get(name)).map(({ index, value }) => [index, value]));
      },
    };
  }

  return { session, tag, recordsBytes: room, fromSwitch, reach };
}
