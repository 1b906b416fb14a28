import { testCode } from "./expression.ts";
import { emitterCode } from "./header-format.ts";
import { assignCode } from "./statement.ts";
import type { Unit } from "./unit.ts";

/** A function that updates a packet's checksums, and returns a new frame of its valid headers and its payload. */
export function deparserCode(unit: Unit): string {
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
