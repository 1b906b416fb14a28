import { MAX_CARRIED_BITS } from "../../p4/registers/limits.ts";
import { isTrue } from "../../resources/conditions.ts";
import { isRunning, type NetworkFunction, NO_BUCKETS } from "../../resources/network-function.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { DISRUPTION_TARGET } from "../state/moves.ts";
import { lineageOf } from "../state/owners.ts";
import { type ProgramFacts, V1MODEL } from "../state/programs.ts";
import { isStandby } from "../state/standbys.ts";
import type { NfInfo, TargetInfo } from "./framework.ts";
import { placedProgramOf } from "./nf-info.ts";

export const STATE_RESET = "StateReset";

export const isLoaded = (nf: NetworkFunction): boolean => nf.status.phase === "Running" || isTrue(nf, "Initialized");

/** Whether an NF has registers that may hold something of its own, which a standby's do not. */
export function hasState({ program, resource }: Pick<NfInfo, "program" | "resource">): boolean {
  return program.registerBits > 0 && isLoaded(resource) && !isStandby(resource);
}

/** Whether an NF's state would go with it through a relink or a move. */
export function isCarried({ spec, status }: NetworkFunction): boolean {
  return status.portable === true && spec.carryState !== false;
}

/** Whether an NF could get out of a lease's way with its state. One that its user has pinned has nowhere to go. */
export const canMakeWay = (nf: NetworkFunction): boolean => isCarried(nf) && isRunning(nf) && !nf.status.pinned;

/** Whether the scheduler is to move a stand-alone NF out of a lease's way. A replica is replaced instead. */
export function isMakingWay(nf: NetworkFunction): boolean {
  return !nf.metadata.ownerReferences && canMakeWay(nf) && isTrue(nf, DISRUPTION_TARGET);
}

/** Whether an NF's user minds if a neighbour's arrival clears its registers. */
export function wantsStateKept({ spec }: NetworkFunction): boolean {
  return !spec.allowStateReset && spec.carryState !== false;
}

/** Whether a program's registers should be portable once it is on a target. Its agent has the last word. */
export function canCarry({ carriesRegisters }: Pick<TargetInfo, "carriesRegisters">, program: ProgramFacts): boolean {
  return carriesRegisters && isCarriable(program);
}

const isCarriable = ({ arch, registerBits }: ProgramFacts): boolean =>
  arch === V1MODEL && registerBits <= MAX_CARRIED_BITS;

/** Whether an NF is better off on a target that carries registers. */
export function wantsCarrying({ program, resource, hasClients }: NfInfo): boolean {
  return (program.registerBits > 0 || hasClients) && isCarriable(program) && resource.spec.carryState !== false;
}

/**
 * Whether anything is lost with an NF's state. One that owns no buckets has handed it over, or has seen no flow.
 * One that has stopped may still have it on its switch, for as long as its status has `portable`.
 */
export function hasStateToLose(fleet: Fleet, nf: NetworkFunction): boolean {
  const { placement, buckets, transfer, portable, written } = nf.status;
  if (!placement || isStandby(nf) || (buckets === NO_BUCKETS && transfer?.stage !== "Flipped")) return false;
  return written || (placedProgramOf(fleet, nf).registerBits > 0 && (isLoaded(nf) || portable !== undefined));
}

/** What an NF's state consists of, as a plural that follows the word `whose`. */
export function stateInWords(fleet: Fleet, nf: NetworkFunction, whose = "its"): string {
  if (!nf.status.written) return `${whose} registers`;
  const hasRegisters = placedProgramOf(fleet, nf).registerBits > 0;
  return `${whose} ${hasRegisters ? "registers and " : ""}client-written entries`;
}

/**
 * The instance id under which an NF starts with no state. An NF that leaves a Shared switch stays in its pipeline until
 * the next push, so under an id that it has had before it could find its old registers. Undefined stands for the uid,
 * which is given to an NF that has never had state. What clients wrote is kept under this id too.
 */
export function freshInstance(
  fleet: Fleet,
  { metadata, status }: NetworkFunction,
  program: ProgramFacts,
): string | undefined {
  const mayHaveHadState = program.registerBits > 0 || status.written || status.placement?.instance !== undefined;
  return mayHaveHadState ? `${metadata.uid}-${fleet.revision}` : undefined;
}

/** Raises StateReset if an NF that is leaving its switch has state. The agent reports what a relink loses. */
export function warnOfLostState(fleet: Fleet, nf: NetworkFunction, cause: string): void {
  if (!hasStateToLose(fleet, nf)) return;
  recordStateReset(fleet, nf, `${stateInWords(fleet, nf)} are cleared, because ${cause}`);
}

/** What a predecessor loses is told of the NF that its user knows. */
export function recordStateReset(fleet: Fleet, nf: NetworkFunction, message: string): void {
  const subject = lineageOf(fleet, nf).findLast(({ kind }) => kind === "NetworkFunction") ?? nf;
  recordEvent(fleet, subject, "Warning", STATE_RESET, message);
}
