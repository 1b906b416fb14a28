import { allOnes } from "../../p4/bytes.ts";
import { must } from "./names.ts";
import type { Arithmetic, Comparison, FieldPlace, FieldType, Header, Range, Test, Value } from "./program.ts";

/*
 * Builds values together with their bounds. The validator uses the bounds to prove an operation
 * safe, and the embedded switch to do without bigint.
 */

export const MAX_WIDTH = 1 << 17;
const HUGE = 1n << BigInt(4 * MAX_WIDTH);

export function constant(value: bigint | number): Value {
  return { kind: "constant", min: BigInt(value), max: BigInt(value) };
}

export function parseHex(text: string): bigint {
  must(text.length <= MAX_WIDTH / 4 + 3, `a constant is wider than ${MAX_WIDTH} bits`);
  return text.startsWith("-") ? -BigInt(text.slice(1)) : BigInt(text);
}

/** Reads a constant that BMv2 takes as bytes, where its length matters. */
export function parseBytes(text: string, bytes: number): bigint {
  must(/^0x[0-9a-f]+$/i.test(text) && text[1] === "x", `${text} is not an unsigned hex number`);
  must(Math.ceil((text.length - 2) / 2) === bytes, `${text} should be ${bytes} bytes long`);
  return parseHex(text);
}

export function unsigned(width: number): Range {
  return { min: 0n, max: allOnes(width) };
}

export function signed(width: number): Range {
  return { min: -(1n << BigInt(width - 1)), max: allOnes(width - 1) };
}

/** BMv2 leaves a signed field's value alone as long as its bits fit, so 200 stays 200 in an int<8>. */
export function rangeOf(type: FieldType): Range {
  if (!type.signed) return unsigned(type.width);
  return type.saturating ? signed(type.width) : { min: signed(type.width).min, max: allOnes(type.width) };
}

export function fits(value: Range, range: Range): boolean {
  return value.min >= range.min && value.max <= range.max;
}

export function read(field: FieldPlace): Value {
  return { kind: "field", field, ...rangeOf(field.type) };
}

export function validBit(header: Header): Value {
  return { kind: "validBit", header, min: 0n, max: 1n };
}

export function compare(op: Comparison, left: Value, right: Value): Test {
  return { kind: "compare", op, left, right };
}

export function choice(test: Test, ifTrue: Value, ifFalse: Value): Value {
  return { kind: "choice", test, ifTrue, ifFalse, ...spanning(ifTrue.min, ifTrue.max, ifFalse.min, ifFalse.max) };
}

export function clamp(value: Value, { min, max }: Range): Value {
  return fits(value, { min, max }) ? value : { kind: "clamp", value, min, max };
}

export function lowBits(value: Value, width: number): Value {
  return fits(value, unsigned(width)) ? value : arithmetic("&", value, constant(allOnes(width)));
}

/** The two's complement reading of the low `width` bits. */
export function signExtend(value: Value, width: number): Value {
  if (fits(value, signed(width))) return value;
  const half = constant(1n << BigInt(width - 1));
  return arithmetic("-", lowBits(arithmetic("+", value, half), width), half);
}

export function arithmetic(op: Arithmetic, left: Value, right: Value): Value {
  if (op === "&" && isMaskOver(right, left)) return left;
  if (op === "&" && right.kind === "constant" && left.kind === "constant") return constant(left.min & right.min);
  const range = bounds(op, left, right);
  must(fits(range, { min: -HUGE, max: HUGE }), "an expression's value can grow too large to compute");
  return { kind: "arithmetic", op, left, right, ...range };
}

function isMaskOver(mask: Value, value: Value): boolean {
  return mask.kind === "constant" && (mask.min & (mask.min + 1n)) === 0n && fits(value, { min: 0n, max: mask.min });
}

function bounds(op: Arithmetic, a: Range, b: Range): Range {
  const corners = (f: (x: bigint, y: bigint) => bigint): Range =>
    spanning(f(a.min, b.min), f(a.min, b.max), f(a.max, b.min), f(a.max, b.max));
  switch (op) {
    case "+":
      return corners((x, y) => x + y);
    case "-":
      return corners((x, y) => x - y);
    case "*":
      return corners((x, y) => x * y);
    case "/":
      return spanning(0n, a.max);
    case "%":
      return spanning(0n, b.max - 1n);
    case "<<":
      must(fits(b, { min: 0n, max: BigInt(MAX_WIDTH) }), `a left shift must be by 0 to ${MAX_WIDTH} bits`);
      return corners((x, y) => x << y);
    case ">>":
      must(fits(b, unsigned(32)), "a right shift must be by an unsigned amount of at most 32 bits");
      return corners((x, y) => x >> y);
    default:
      return bitwiseBounds(op, a, b);
  }
}

function bitwiseBounds(op: Arithmetic, a: Range, b: Range): Range {
  if (op === "&" && a.min >= 0n) return { min: 0n, max: b.min >= 0n && b.max < a.max ? b.max : a.max };
  if (op === "&" && b.min >= 0n) return { min: 0n, max: b.max };
  const width = Math.max(...[a.min, a.max, b.min, b.max].map((x) => (x < 0n ? ~x : x).toString(2).length));
  return a.min >= 0n && b.min >= 0n ? unsigned(width) : signed(width + 1);
}

export function spanning(first: bigint, ...rest: bigint[]): Range {
  const range = { min: first, max: first };
  for (const x of rest) {
    if (x < range.min) range.min = x;
    if (x > range.max) range.max = x;
  }
  return range;
}
