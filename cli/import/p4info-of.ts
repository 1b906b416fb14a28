import { FleetError } from "../../base/fleet-error.ts";
import type { ProgramFiles } from "../../input/program-files.ts";
import { BUILTIN_PREFIX, builtinProgram } from "../../p4/builtins.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";

/** Importers' paths are absolute, or relative to the working folder. */
export const NO_BASE = ".";

export interface NamedProgram {
  readonly p4File: string;
  readonly p4Info?: string | undefined;
  /** The `FILE:LINE` or the flag that names it. */
  readonly where: string;
}

/** Compiles the program if it is source. */
export async function p4infoOf({ p4File, p4Info, where }: NamedProgram, files: ProgramFiles): Promise<P4Info> {
  try {
    if (p4File.startsWith(BUILTIN_PREFIX)) return builtinProgram(p4File).p4info;
    return (await files.load(NO_BASE, p4File, p4Info)).p4info;
  } catch (error) {
    throw error instanceof FleetError ? new FleetError(error.code, `${where}: ${error.message}`) : error;
  }
}
