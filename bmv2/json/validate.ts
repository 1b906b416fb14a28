import { FleetError, invalid } from "../../base/fleet-error.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { checkP4Info } from "./check-p4info.ts";
import type { Program } from "./program.ts";
import { resolveProgram } from "./resolve.ts";
import type { Bmv2Json } from "./schema.ts";

/**
 * Refuses a pipeline that would crash BMv2, which checks almost nothing itself. It lets through what
 * depends on the packet: `assert`, `assume`, loops, packet growth, what `crashRisks` lists, and the
 * varbit copies that `guardVarbitCopies` makes safe.
 */
export function validatePipeline(json: Bmv2Json, p4info: P4Info): void {
  requireMatchingP4Info(loadProgram(json), p4info);
}

/**
 * The places where a valid program aborts BMv2 for some packet or entry: a stack index, a divisor,
 * a length, an error or a field list id that cannot be proved in range. Each is a phrase for a user.
 */
export function crashRisks(json: Bmv2Json): string[] {
  return loadProgram(json).crashRisks;
}

/** Validates the JSON alone, and returns it resolved. */
export function loadProgram(json: Bmv2Json): Program {
  return explained("BMv2 cannot run this program", "fix it and compile it again with p4c-bm2-ss", () =>
    resolveProgram(json),
  );
}

export function requireMatchingP4Info(program: Program, p4info: P4Info): void {
  explained("the P4Info does not match the program", "take both files from one run of p4c", () =>
    checkP4Info(program, p4info),
  );
}

function explained<T>(verdict: string, remedy: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof FleetError ? invalid(`${verdict}: ${error.message}; ${remedy}`) : error;
  }
}
