import { appendBits, readBits } from "../datapath/bits.ts";
import type { Unit } from "./unit.ts";

/* Code that reads and writes fields at fixed bit offsets from `bytes[at]`. */

/** Up to this width, straight-line code beats a call. */
const MAX_INLINE_BITS = 256;

/** A number of up to 52 bits. Bytes past the end read as 0. */
export function readNarrow(at: string, offset: number, width: number): string {
  if (width > 30) {
    return `(${readNarrow(at, offset, width - 24)} * ${2 ** 24} + ${readNarrow(at, offset + width - 24, 24)})`;
  }
  const parts = pieces(offset, width).map(
    ({ byte, inByte, inValue, mask }) => `(bytes[${at} + ${byte}] >> ${inByte} & ${mask}) << ${inValue}`,
  );
  return `(${parts.join(" | ") || 0})`;
}

export function readWide(unit: Unit, at: string, offset: number, width: number): string {
  if (width > MAX_INLINE_BITS) return `${unit.bind(readBits)}(bytes, 8 * ${at} + ${offset}, ${width})`;
  if (width <= 48) return `BigInt(${readNarrow(at, offset, width)})`;
  return `(${readWide(unit, at, offset, width - 48)} << 48n | ${readWide(unit, at, offset + width - 48, 48)})`;
}

/** Fields must be written in order, because the first to touch a byte clears the rest of it. */
export function writeNarrow(at: string, offset: number, width: number, value: string): string {
  if (width > 32) {
    const high = writeNarrow(at, offset, width - 32, `Math.floor(${value} / ${2 ** 32})`);
    return high + writeNarrow(at, offset + width - 32, 32, value);
  }
  const stores = pieces(offset, width).map(
    ({ byte, inByte, inValue, mask, opens }) =>
      `bytes[${at} + ${byte}] ${opens ? "=" : "|="} (word >>> ${inValue} & ${mask}) << ${inByte};`,
  );
  return `{ const word = ${value}; ${stores.join(" ")} }\n`;
}

export function writeWide(unit: Unit, at: string, offset: number, width: number, value: string): string {
  if (width > MAX_INLINE_BITS) return `${unit.bind(appendBits)}(bytes, 8 * ${at} + ${offset}, ${width}, ${value});\n`;
  let code = "";
  for (let done = 0; done < width; done += 32) {
    const taken = Math.min(32, width - done);
    code += writeNarrow(at, offset + done, taken, `Number(BigInt.asUintN(32, ${value} >> ${width - done - taken}n))`);
  }
  return code;
}

/** The part of a field in each byte that it touches, with how far left that part lies in the byte and in the value. */
function pieces(offset: number, width: number) {
  const found = [];
  for (let start = offset, end = offset + width; start < end; start = (start | 7) + 1) {
    const stop = Math.min(end, (start | 7) + 1);
    const mask = (1 << (stop - start)) - 1;
    found.push({ byte: start >> 3, inByte: -stop & 7, inValue: end - stop, mask, opens: start % 8 === 0 });
  }
  return found;
}
