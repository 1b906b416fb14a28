import { MAX_CARRIED_BITS } from "../../p4/registers/limits.ts";
import { isTrue } from "../../resources/conditions.ts";
import { type NetworkFunction, NO_BUCKETS } from "../../resources/network-function.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { lineageOf } from "../state/owners.ts";
import { type ProgramFacts, V1MODEL } from "../state/programs.ts";
import type { NfInfo, TargetInfo } from "./framework.ts";
import { placedProgramOf } from "./nf-info.ts";

export const STATE_RESET = "StateReset";

export const isLoaded = (nf: NetworkFunction): boolean => nf.status.phase === "Running" || isTrue(nf, "Initialized");

/** Whether an NF has registers that may hold something. */
export function hasState({ program, resource }: Pick<NfInfo, "program" | "resource">): boolean {
  return program.registerBits > 0 && isLoaded(resource);
}

/** Whether an NF's registers would go with it through a relink or a move. */
export function isCarried({ spec, status }: NetworkFunction): boolean {
  return status.portable === true && spec.carryState !== false;
}

/** Whether an NF's user minds if a neighbour's arrival clears its registers. */
export function wantsStateKept({ spec }: NetworkFunction): boolean {
  return !spec.allowStateReset && spec.carryState !== false;
}

/** Whether a program's registers should be portable once it is on a target. Its agent has the last word. */
export function canCarry({ carriesState }: Pick<TargetInfo, "carriesState">, program: ProgramFacts): boolean {
  return carriesState && program.arch === V1MODEL && program.registerBits <= MAX_CARRIED_BITS;
}

/** Whether anything is lost with an NF's registers. One that owns no buckets has handed them over, or has seen no flow. */
export function hasStateToLose(fleet: Fleet, nf: NetworkFunction): boolean {
  const { placement, buckets, transfer } = nf.status;
  if (!placement || (buckets === NO_BUCKETS && transfer?.stage !== "Flipped")) return false;
  return hasState({ program: placedProgramOf(fleet, nf), resource: nf });
}

/** Raises StateReset if an NF that is leaving its switch has state. The agent reports what a relink loses. */
export function warnOfLostState(fleet: Fleet, nf: NetworkFunction, cause: string): void {
  if (hasStateToLose(fleet, nf)) recordStateReset(fleet, nf, `its registers are cleared, because ${cause}`);
}

/** What a predecessor loses is told of the NF that its user knows. */
export function recordStateReset(fleet: Fleet, nf: NetworkFunction, message: string): void {
  const subject = lineageOf(fleet, nf).findLast(({ kind }) => kind === "NetworkFunction") ?? nf;
  recordEvent(fleet, subject, "Warning", STATE_RESET, message);
}
