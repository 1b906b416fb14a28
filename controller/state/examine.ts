import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import { validatePipeline } from "../../bmv2/json/validate.ts";
import { linkObstacles } from "../../bmv2/link/obstacles.ts";
import type { Program } from "../../p4/program.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";

export const V1MODEL = "v1model";

/** What placing a program depends on. */
export interface ProgramFacts {
  readonly p4info: P4Info;
  readonly arch: string;
  readonly tableEntries: number;
  readonly registerBits: number;
  /** Why it cannot share a switch. Empty when it can. */
  readonly obstacles: readonly string[];
}

/** Reads a program's needs, and refuses one that would crash BMv2. Other targets' programs are opaque. */
export function examine({ p4info, deviceConfig }: Program): ProgramFacts {
  const arch = p4info.pkgInfo?.arch || V1MODEL;
  const tableEntries = p4info.tables.reduce(
    (sum, { size, isConstTable }) => sum + (isConstTable ? 0 : Number(size)),
    0,
  );
  if (arch !== V1MODEL || !mayBeJson(deviceConfig)) {
    const registerBits = p4info.registers.reduce((sum, { size, typeSpec }) => {
      const bits = typeSpec?.typeSpec.case === "bitstring" ? typeSpec.typeSpec.value.typeSpec.value : undefined;
      return sum + size * (bits && "bitwidth" in bits ? bits.bitwidth : 64);
    }, 0);
    return { p4info, arch, tableEntries, registerBits, obstacles: ["it is not v1model compiled for BMv2"] };
  }
  const json = parseBmv2Json(deviceConfig);
  validatePipeline(json, p4info);
  const registerBits = json.register_arrays.reduce((sum, { size, bitwidth }) => sum + size * bitwidth, 0);
  return { p4info, arch, tableEntries, registerBits, obstacles: linkObstacles(json) };
}

/** Text of any sort is taken for an attempt at JSON, so that a wrong or cut file is refused and not pushed. */
function mayBeJson(bytes: Uint8Array): boolean {
  return bytes.subarray(0, 512).every((byte) => byte >= 0x20 || byte === 0x09 || byte === 0x0a || byte === 0x0d);
}
