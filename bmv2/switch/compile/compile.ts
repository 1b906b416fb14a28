import type { Program } from "../../json/program.ts";
import type { Fields } from "../datapath/fields.ts";
import type { Packet } from "../datapath/packet.ts";
import type { State } from "../datapath/state.ts";
import type { Surroundings } from "../datapath/surroundings.ts";
import { controlCode } from "./control.ts";
import { bigintCode, testCode } from "./expression.ts";
import { emitterCode } from "./header-format.ts";
import { parserCode } from "./parser.ts";
import { assignCode } from "./statement.ts";
import { createUnit, faultCode, type Unit } from "./unit.ts";

/** The programmable stages of v1model. Each works on the Fields that it was compiled for, and may throw a Fault. */
export interface Stages {
  parse(packet: Packet): void;
  ingress(packet: Packet): void;
  /** Reports the digest that the packet asks for. */
  digest(packet: Packet): void;
  egress(packet: Packet): void;
  deparse(packet: Packet): Uint8Array;
}

/** Turns a program into JavaScript functions. */
export function compileProgram(program: Program, fields: Fields, state: State, surroundings: Surroundings): Stages {
  const unit = createUnit(program, fields, state, surroundings);
  return unit.evaluate(`{
    parse: ${parserCode(unit)},
    ingress: ${controlCode(unit, program.ingress)},
    digest: ${digestCode(unit)},
    egress: ${controlCode(unit, program.egress)},
    deparse: ${deparserCode(unit)},
  }`) as Stages;
}

function digestCode(unit: Unit): string {
  const cases = unit.program.learnLists.map((list) => {
    const values = list.fields.map(({ value }) => bigintCode(unit, value));
    return `case ${list.id}: return ${unit.bind(unit.surroundings)}.digest(${unit.bind(list)}, [${values.join(", ")}]);`;
  });
  return `(packet) => {
    switch (packet.digest) {
      ${cases.join("\n")}
      default: ${faultCode(unit, "it asks for a digest that the program does not have")};
    }
  }`;
}

/** A function that updates a packet's checksums, and returns a new frame of its valid headers and its payload. */
function deparserCode(unit: Unit): string {
  const { checksums, deparser } = unit.program;
  const updates = checksums
    .filter(({ update }) => update)
    .map(({ test, target, value }) => `if (${testCode(unit, test)}) ${assignCode(unit, target, value)}`);
  const headers = deparser.map(({ id, shape, metadata }) => {
    const ifValid = metadata ? "" : `if (valid[${id}] === 1)`;
    return {
      measure: `${ifValid} size += ${shape.maxBytes === undefined ? shape.fixedBytes : `fields.byteLength(${id})`};`,
      emit: `${ifValid} at = ${emitterCode(unit, shape)}(frame, at, ${unit.fields.starts[id]});`,
    };
  });
  return `(packet) => {
    ${updates.join("\n")}
    let size = 0, at = 0;
    ${headers.map(({ measure }) => measure).join("\n")}
    const frame = ${unit.bind(frameAround)}(packet.bytes, packet.payloadAt, size);
    ${headers.map(({ emit }) => emit).join("\n")}
    return frame;
  }`;
}

/** A copy of the payload, with room in front of it that the caller must fill. */
function frameAround(bytes: Uint8Array, payloadAt: number, room: number): Uint8Array {
  const frame = Buffer.allocUnsafe(room + bytes.length - payloadAt);
  // Copying the old headers too, where they fit, saves making a view of the payload.
  if (room >= payloadAt) frame.set(bytes, room - payloadAt);
  else frame.set(new Uint8Array(bytes.buffer, bytes.byteOffset + payloadAt, bytes.length - payloadAt), room);
  return frame;
}
