import { fromBinary } from "@bufbuild/protobuf";
import { type TofinoBuild, TofinoBuildSchema } from "../proto/gen/p4fleet/v1/tofino_pb.ts";

/** The architecture of the targets that have each chip. */
export const ARCH_OF_CHIP: ReadonlyMap<string, string> = new Map([
  ["tofino", "tna"],
  ["tofino2", "t2na"],
]);

export const isTofinoArch = (arch = ""): boolean => [...ARCH_OF_CHIP.values()].includes(arch.toLowerCase());

/** What a device config is: bf-p4c's output, which a driver has yet to pack, or one that a user has packed for a server. */
export type Packing =
  | { readonly kind: "build"; readonly build: TofinoBuild }
  | { readonly kind: "bf-switchd"; readonly fields: readonly Uint8Array[] }
  | { readonly kind: "stratum" | "json" | "unknown" };

/** Worded to follow "a program that". */
export const PACKING_WORDS: Record<Packing["kind"], string> = {
  build: "is compiled for Tofino",
  stratum: "is packed for Stratum",
  "bf-switchd": "is packed for bf_switchd",
  json: "is JSON, as for BMv2",
  unknown: "is in no packing that p4fleet knows",
};

export const NAME_THE_BUILD = "give p4File the folder that bf-p4c wrote, or the .conf in it";

export function packingOf(deviceConfig: Uint8Array): Packing {
  const build = asBuild(deviceConfig);
  if (build?.chipFamily) return { kind: "build", build };
  if (build?.bfrt.length) return { kind: "stratum" };
  const fields = lengthPrefixedFields(deviceConfig);
  const [name, binary, context] = fields;
  if (name?.length && binary?.length && context && isJsonObject(context)) return { kind: "bf-switchd", fields };
  return { kind: isJsonObject(deviceConfig) ? "json" : "unknown" };
}

function asBuild(bytes: Uint8Array): TofinoBuild | undefined {
  // Skipping the text as an unknown field would take as long as it is large.
  if (bytes[0] === 0x7b) return undefined;
  try {
    const build = fromBinary(TofinoBuildSchema, bytes, { readUnknownFields: false });
    const isWhole = build.pipelines.every(({ context, binary }) => context.length > 0 && binary.length > 0);
    return build.name && build.pipelines.length > 0 && isWhole ? build : undefined;
  } catch {
    return undefined;
  }
}

/** bf_switchd reads at most this many. */
const MAX_FIELDS = 5;

/** Fields that each follow a 32-bit little-endian length. Empty if the bytes are not that. */
function lengthPrefixedFields(bytes: Uint8Array): Uint8Array[] {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const fields: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; ) {
    if (at + 4 > bytes.length || fields.length === MAX_FIELDS) return [];
    const end = at + 4 + view.getUint32(at, true);
    if (end > bytes.length) return [];
    fields.push(bytes.subarray(at + 4, end));
    at = end;
  }
  return fields;
}

const isJsonObject = (bytes: Uint8Array): boolean => /^\s*\{/.test(new TextDecoder().decode(bytes.subarray(0, 512)));
