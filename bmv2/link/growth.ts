import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import type { Bmv2Json, Operand, ParserOp, Primitive } from "../json/schema.ts";
import { type FabricFields, STANDARD_METADATA } from "./fabric-fields.ts";
import { allPrimitives, assign, bare, constant, field, named, operation, parseStates, set } from "./syntax.ts";
import { copiesVarbits } from "./varbits.ts";

/*
 * BMv2 aborts when a packet outgrows its buffer, so the fabric drops one that is about to. It needs
 * the length that a resident will deparse: the bytes that were not parsed, plus the valid headers.
 * A varbit counts as empty when parsed and as full when emitted, which errs on the safe side.
 *
 * The fabric also compares a packet's length with its port's MTU. There a varbit is taken to keep its length.
 */

const ADDING = /^(add_header|copy_header|assign_(header|union)|push|pop)/;

/** Whether a program can emit more bytes than it parsed. Only such a one pays for the measuring. */
export function canGrow(program: Bmv2Json): boolean {
  const { order } = named(program.deparsers, "deparser");
  return (
    new Set(order).size < order.length ||
    allPrimitives(program).some(({ op }) => ADDING.test(op)) ||
    copiesVarbits(program)
  );
}

/** Whether a program can emit fewer bytes than it parsed. */
export function canShrink(program: Bmv2Json): boolean {
  const { order } = named(program.deparsers, "deparser");
  const skips = (op: ParserOp): boolean => {
    const [target] = op.op === "extract" || op.op === "extract_VL" ? op.parameters : [];
    return target ? target.type !== "regular" || !order.includes(target.value) : op.op === "advance";
  };
  return (
    allPrimitives(program).some(({ op }) => op === "remove_header") ||
    parseStates(program).some(({ parser_ops }) => parser_ops.some(skips))
  );
}

export function fixedBytes(program: Bmv2Json, headerType: string): number {
  const { fields } = named(program.header_types, headerType);
  return fields.reduce((bits, [, width]) => bits + (width === "*" ? 0 : width), 0) / 8;
}

/** The type of the header that an operation extracts, if it does. */
export function extractedType(program: Bmv2Json, op: ParserOp): string | undefined {
  const [target] = op.op === "extract" || op.op === "extract_VL" ? op.parameters : [];
  if (target?.type === "regular") return named(program.headers, target.value).header_type;
  if (target?.type === "stack") return named(program.header_stacks, target.value).header_type;
  if (target?.type !== "union_stack") return undefined;
  const [stack, member] = target.value;
  const union = named(program.header_union_types, named(program.header_union_stacks, stack).union_type);
  return union.headers.find(([name]) => name === member)?.[1];
}

/** The most by which the measure of a program's output can be too high. */
export function varbitBytes(program: Bmv2Json): number {
  return emitted(program).reduce((sum, { most, fixed }) => sum + most - fixed, 0);
}

/** The most that a program's deparser can put before the payload. */
export const maxEmittedBytes = (program: Bmv2Json): number => emitted(program).reduce((sum, { most }) => sum + most, 0);

/** Makes the parser take what it extracts or skips off `payload_bytes`. */
export function countParsedBytes(resident: Bmv2Json, { payload_bytes }: FabricFields): void {
  for (const state of parseStates(resident)) {
    state.parser_ops = state.parser_ops.flatMap((op) => {
      const type = extractedType(resident, op);
      const [bits] = op.op === "advance" ? op.parameters : [];
      const bytes = bits ? operation(bare(bits), ">>", constant(3)) : type && constant(fixedBytes(resident, type));
      return bytes ? [op, set(payload_bytes, operation(field(payload_bytes), "-", bytes))] : [op];
    });
  }
}

export const countEmittedBytes = (resident: Bmv2Json, { header_bytes }: FabricFields): Primitive =>
  assign(header_bytes, sum(validBytes(resident, "most")));

/** Gives `packet_length` the length that the packet will leave with, under its shim. Only the fabric reads it after this. */
export function updateLength(resident: Bmv2Json, { payload_bytes }: FabricFields): Primitive {
  const parts = [field(payload_bytes), constant(SHIM_BYTES), ...validBytes(resident, "fixed")];
  return assign([STANDARD_METADATA, "packet_length"], sum(parts));
}

const validBytes = (program: Bmv2Json, size: "fixed" | "most"): Operand[] =>
  emitted(program).map((header) => operation(field([header.name, "$valid$"]), "*", constant(header[size])));

function emitted(program: Bmv2Json): { name: string; fixed: number; most: number }[] {
  return named(program.deparsers, "deparser").order.map((name) => {
    const type = named(program.headers, name).header_type;
    const fixed = fixedBytes(program, type);
    return { name, fixed, most: named(program.header_types, type).max_length ?? fixed };
  });
}

/** Balanced, so that a long stack does not make a deep expression. */
function sum(terms: readonly Operand[]): Operand {
  if (terms.length <= 1) return terms[0] ?? constant(0);
  const half = terms.length >> 1;
  return operation(sum(terms.slice(0, half)), "+", sum(terms.slice(half)));
}
