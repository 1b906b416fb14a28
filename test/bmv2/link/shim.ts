import { SHIM_BYTES } from "../../../p4/fabric/constants.ts";

export const PROBE_MAGIC = 0x02503450;

/** A frame as a neighbouring switch would send it over a link. */
export function underShim(
  { path, slot, port }: { path: number; slot: number; port: number },
  frame: Uint8Array,
): Buffer {
  const shim = Buffer.from("02503446 0000 0250345300 00 894f0fc20203 000000 3f".replaceAll(" ", ""), "hex");
  shim.writeUInt16BE((slot << 9) | port, 4);
  shim.writeUIntBE(path, 18, 3);
  return Buffer.concat([shim, frame]);
}

/** The port that a shim names, and the frame under it. */
export function unwrap(frame: Buffer): { port: number; frame: Buffer } {
  return { port: frame.readUInt16BE(4) & 0x1ff, frame: frame.subarray(SHIM_BYTES) };
}
