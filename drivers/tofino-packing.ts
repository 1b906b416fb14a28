import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";

/* The two ways in which a Tofino program is packed into a device config. */

/** bf_switchd's: fields that each follow a 32-bit little-endian length. Undefined if the bytes are not that. */
export function lengthPrefixedFields(bytes: Uint8Array): Uint8Array[] | undefined {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const fields: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; ) {
    if (at + 4 > bytes.length || fields.length > 8) return undefined;
    const end = at + 4 + view.getUint32(at, true);
    if (end > bytes.length) return undefined;
    fields.push(bytes.subarray(at + 4, end));
    at = end;
  }
  return fields.length >= 3 ? fields : undefined;
}

/** Stratum's: a BfPipelineConfig with a name (1), BfRt info (2) and profiles (3), each with a context (2) and a binary (3). */
export function isBfPipelineConfig(bytes: Uint8Array): boolean {
  const has = (fields: [number, Uint8Array][], ...numbers: number[]): boolean =>
    numbers.every((number) => fields.some(([each, value]) => each === number && value.length > 0));
  const config = protobufFields(bytes);
  return has(config, 1, 2, 3) && config.every(([number, value]) => number !== 3 || has(protobufFields(value), 2, 3));
}

/** A message's length-delimited fields. Empty if the bytes are no message. */
function protobufFields(bytes: Uint8Array): [number, Uint8Array][] {
  const reader = new BinaryReader(bytes);
  const fields: [number, Uint8Array][] = [];
  try {
    while (reader.pos < reader.len) {
      const [number, type] = reader.tag();
      if (type === WireType.LengthDelimited) fields.push([number, reader.bytes()]);
      else reader.skip(type, number);
    }
    return fields;
  } catch {
    return [];
  }
}

export function isJsonObject(bytes: Uint8Array): boolean {
  return /^\s*\{/.test(Buffer.from(bytes.subarray(0, 64)).toString());
}

/** What a device config looks like, for an error message. */
export function describePacking(bytes: Uint8Array): string {
  if (isBfPipelineConfig(bytes)) return "is packed for Stratum";
  if (lengthPrefixedFields(bytes)) return "is packed for bf_switchd";
  return isJsonObject(bytes) ? "is JSON, as for BMv2" : "is in no packing that p4fleet knows";
}
