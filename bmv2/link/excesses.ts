import type { FieldPlace, Program, Statement, Value } from "../json/program.ts";
import type { Bmv2Json } from "../json/schema.ts";
import { loadProgram } from "../json/validate.ts";
import { partsOf } from "./resolved-parts.ts";

/** BMv2 allocates every table and array in full, and holds two pipelines during a relink. */
const MAX_MIB = 512;
/** What BMv2 1.15 spends on one unused entry or cell, as measured and rounded up. */
const BYTES = { entry: 272, counter: 16, meter: 224, register: 128 };
/** Every packet in the switch has room for the fields of every resident. */
const MAX_FIELDS = 4096;
/** One multiplication of far wider values holds up the only ingress thread for milliseconds. */
const MAX_VALUE_BITS = 1 << 14;
/** The ids of all residents' field lists share 16 bits, and so do those of their digests. */
const MAX_FIELD_LISTS = 256;

/** The ways in which a valid program is so large that its neighbours would suffer. */
export function excesses(json: Bmv2Json): string[] {
  const program = loadProgram(json);
  const parts = [...partsOf(program)] as (Value | Statement)[];
  const mib = Math.ceil(allocatedBytes(program) / 2 ** 20);
  const fields = program.headers.reduce((sum, { shape }) => sum + shape.fields.length, 0);
  const limit = 1n << BigInt(MAX_VALUE_BITS);
  const room = ({ header: { shape } }: FieldPlace): number => (shape.maxBytes ?? 0) - shape.fixedBytes;
  return [
    mib > MAX_MIB &&
      `its tables, registers, counters and meters would take about ${mib} MiB, and the most is ${MAX_MIB} (declare smaller sizes)`,
    fields > MAX_FIELDS && `its headers and metadata have ${fields} fields, and the most is ${MAX_FIELDS}`,
    program.fieldLists.size > MAX_FIELD_LISTS && `it has more than ${MAX_FIELD_LISTS} field lists`,
    program.learnLists.length > MAX_FIELD_LISTS && `it has more than ${MAX_FIELD_LISTS} digests`,
    parts.some((part) => "max" in part && (part.max >= limit || part.min <= -limit)) &&
      `it computes with values of over ${MAX_VALUE_BITS} bits`,
    parts.some((part) => part.kind === "copyVarbit" && room(part.source) > room(part.target)) &&
      "it copies a varbit into a shorter one, so its growth cannot be bounded",
  ].filter((reason) => reason !== false);
}

function allocatedBytes({ tables, counters, meters, registers }: Program): number {
  return [
    ...tables.map(({ size }) => size * BYTES.entry),
    ...counters.map(({ size }) => size * BYTES.counter),
    ...meters.map(({ size }) => size * BYTES.meter),
    ...registers.map(({ size, width }) => size * (BYTES.register + width / 8)),
  ].reduce((sum, bytes) => sum + bytes, 0);
}
