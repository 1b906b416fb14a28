/** A JavaScript number holds so many bytes exactly. */
const MAX_SAFE_BYTES = 6;

/** P4Runtime's canonical form of a number: big-endian, with no leading zero byte, and zero as one byte. */
export function toBytes(value: bigint): Uint8Array {
  const digits = value.toString(16);
  return Buffer.from(digits.length % 2 === 0 ? digits : `0${digits}`, "hex");
}

/** A number in exactly the bytes that a field of `bitwidth` takes. */
export function toPaddedBytes(value: bigint, bitwidth: number): Uint8Array {
  return Buffer.from(value.toString(16).padStart(2 * Math.ceil(bitwidth / 8), "0"), "hex");
}

export function toHex(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("hex");
}

/** Reads a big-endian number, padded or not. */
export function fromBytes(bytes: Uint8Array): bigint {
  if (bytes.length > MAX_SAFE_BYTES) return BigInt(`0x${toHex(bytes)}`);
  let value = 0;
  for (let at = 0; at < bytes.length; at++) value = value * 256 + (bytes[at] ?? 0);
  return BigInt(value);
}

/** A number's canonical bytes, in a copy that does not keep the original's buffer in memory. */
export function shortest(bytes: Uint8Array): Uint8Array {
  let start = 0;
  while (start < bytes.length - 1 && bytes[start] === 0) start++;
  const copy = Buffer.allocUnsafe(Math.max(1, bytes.length - start));
  for (let at = 0; at < copy.length; at++) copy[at] = bytes[start + at] ?? 0;
  return copy;
}

export function allOnes(bitwidth: number): bigint {
  return (1n << BigInt(bitwidth)) - 1n;
}
