import { fault, type Scalar } from "./packet.ts";

/* What compiled code calls where JavaScript has no operator. */

const WORD = 2 ** 32;
const high = (value: number): number => Math.floor(value / WORD);

/** The bitwise operators, for numbers of more than 32 bits. */
export const BITWISE = {
  "&": (a: number, b: number): number => (high(a) & high(b)) * WORD + ((a & b) >>> 0),
  "|": (a: number, b: number): number => (high(a) | high(b)) * WORD + ((a | b) >>> 0),
  "^": (a: number, b: number): number => (high(a) ^ high(b)) * WORD + ((a ^ b) >>> 0),
};

export function clampTo<T extends Scalar>(value: T, min: T, max: T): T {
  if (value < min) return min;
  return value > max ? max : value;
}

export function dividend<T extends Scalar>(value: T): T {
  return value >= 0 ? value : fault("it divides a negative number");
}

export function divisor<T extends Scalar>(value: T): T {
  return value > 0 ? value : fault("it divides by zero or by a negative number");
}

/** What a signed field keeps of a value. BMv2 wraps it only when its bits do not fit. */
export function wrapSigned(value: bigint, width: number): bigint {
  return BigInt.asUintN(width, value) === value ? value : BigInt.asIntN(width, value);
}

/** A value from `low` to `high`, both included. `random` is as `Math.random`. */
export function randomBetween(random: () => number, low: bigint, high: bigint): bigint {
  const word = (): bigint => BigInt(Math.floor(random() * WORD));
  return low + (((word() << 64n) | (word() << 32n) | word()) % (high - low + 1n));
}
