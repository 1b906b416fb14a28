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
  return bytes.length === 0 ? 0n : BigInt(`0x${toHex(bytes)}`);
}

export function allOnes(bitwidth: number): bigint {
  return (1n << BigInt(bitwidth)) - 1n;
}
