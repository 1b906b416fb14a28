import { fromBytes, toPaddedBytes } from "../../../p4/bytes.ts";

/** The `width` bits that start `offset` bits into `bytes`. Those past the end read as 0. */
export function readBits(bytes: Uint8Array, offset: number, width: number): bigint {
  const [first, end] = [offset >> 3, (offset + width + 7) >> 3];
  const present = bytes.subarray(first, end);
  const padded = fromBytes(present) << BigInt(8 * (end - first - present.length));
  return BigInt.asUintN(width, padded >> BigInt(8 * end - offset - width));
}

/** Appends the low `width` bits of `value` to the first `offset` bits of `bytes`, and zeroes the rest of the last byte. */
export function appendBits(bytes: Uint8Array, offset: number, width: number, value: bigint): void {
  if (width === 0) return;
  const [first, used] = [offset >> 3, offset & 7];
  const kept = used === 0 ? 0 : (bytes[first] ?? 0) & (0xff00 >> used);
  bytes.set(toPaddedBytes(BigInt.asUintN(width, value) << BigInt(-(used + width) & 7), used + width), first);
  bytes[first] = (bytes[first] ?? 0) | kept;
}
