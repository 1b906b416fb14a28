import { invalid, within } from "../../base/fleet-error.ts";
import type { P4Info, Register } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { allOnes } from "../bytes.ts";
import { aliasOf, findObject } from "../p4info/lookup.ts";
import { cellTypeOf } from "../p4info/registers.ts";
import { parseInteger, parseValue, type Written } from "./value.ts";

/* Writes to registers, as a config, a command file and `p4fleet registers` give them, checked against a P4Info. */

/** No switch has wider cells. A P4Info that claims them must not make the controller compute with such numbers. */
const MAX_WIDTH = 1 << 17;

export interface WrittenCells {
  readonly name: string;
  /** With none, every cell gets the value. */
  readonly index?: Written | undefined;
  readonly value: Written;
}

export interface RegisterWrite {
  readonly register: Register;
  readonly index: number | undefined;
  /** The cell's bits, so a negative value is in two's complement. */
  readonly value: bigint;
}

/** A refusal gives the valid names or range, and points to the field at fault. */
export function parseRegisterWrite(p4info: P4Info, { name, index, value }: WrittenCells): RegisterWrite {
  const register = within(["name"], () => findObject(p4info.registers, name, "register"));
  return {
    register,
    index: index === undefined ? undefined : within(["index"], () => parseIndex(register, index)),
    value: within(["value"], () => parseCell(p4info, register, value)),
  };
}

export function parseIndex(register: Register, written: Written): number {
  const index = /^(\d+|0x[0-9a-f]+)$/i.test(String(written)) ? Number(written) : Number.NaN;
  if (index < register.size) return index;
  throw invalid(
    `register ${aliasOf(register)} has no index ${shortened(written)}; use one from 0 to ${register.size - 1}`,
  );
}

function parseCell(p4info: P4Info, register: Register, written: Written): bigint {
  const [what, type] = [`register ${aliasOf(register)}`, cellTypeOf(p4info, register)];
  if (!type || type.width > MAX_WIDTH) throw invalid(`the cells of ${what} are not numbers, so it cannot be written`);
  const { width, isSigned } = type;
  const [min, max] = isSigned ? [-1n << BigInt(width - 1), allOnes(width - 1)] : [0n, allOnes(width)];
  // Binary is the longest form of a number, and text that is longer still would only be slow to parse.
  const value = String(written).length > width + 64 ? undefined : parseInteger(written, what);
  // Any form but decimal gives a cell's bits, so 0xff is -1 in an int<8>.
  const isDecimal = /^\s*-?\d+\s*$/.test(String(written));
  if (value === undefined || value < min || value > (isDecimal ? max : allOnes(width))) {
    const problem = value !== undefined && value < 0n && !isSigned ? "is negative, and" : "is too wide:";
    const range =
      width > 64 ? `${isSigned ? `-2^${width - 1} to 2^${width - 1}` : `0 to 2^${width}`} - 1` : `${min} to ${max}`;
    throw invalid(
      `${shortened(written)} ${problem} ${what} has ${width} ${isSigned ? "signed " : ""}bit${width > 1 ? "s" : ""}; ` +
        `use a value from ${range}`,
    );
  }
  return parseValue(written, width, what);
}

function shortened(written: Written): string {
  const text = String(written);
  return text.length > 200 ? `${text.slice(0, 200)}...` : text;
}

/** Leaves out each write that a later one undoes in full. The rest keep their order, and no two name the same cells. */
export function withoutOverwritten<T extends Pick<RegisterWrite, "register" | "index">>(writes: readonly T[]): T[] {
  const later = new Map<Register, Set<number | undefined>>();
  const lastFirst = writes.toReversed().filter(({ register, index }) => {
    const indexes = later.get(register) ?? new Set();
    if (indexes.has(undefined) || indexes.has(index)) return false;
    later.set(register, indexes.add(index));
    return true;
  });
  return lastFirst.reverse();
}
