import type { CheckpointState, ResidentState, TransferState } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { RuleCounters } from "../../resources/flow-rule.ts";
import type { KindName, ResourceOf } from "../../resources/kinds.ts";
import type { Rate } from "../../resources/rate.ts";
import type { Fleet } from "../state/fleet.ts";

/** What the switches are known to have. Reads of it are tracked like reads of the fleet. */
export interface Switches {
  /** How long packets may still be on a path after the last one was sent along it. */
  readonly drainMs: number;
  /** When this controller began to hear from agents, in ms since 1970. No silence before that is theirs. */
  readonly listeningSinceMs: number;
  /** Whether a target has carried out all that was stored up to `revision`. */
  hasApplied(target: string, revision: number): boolean;
  /** Why a target's switch refused an entry of the rule with this uid, or of the path with this id. */
  refusal?(target: string, uidOrPath: string | number): string | undefined;
  /** What the target last said of the NF with this instance id. Undefined if nothing. */
  resident(target: string, uid: string): ResidentReport | undefined;
  /** The latest rates of the metered rule with this uid, from its sources on one target. */
  rates?(target: string, uid: string): RuleRates | undefined;
  /** What one target had counted for the Expired rule with this uid. Undefined until it has been read. */
  finalCounters?(target: string, uid: string): FinalCounters | undefined;
}

/** They are lost if the switch has kept no counter for the rule, as under an agent of release 551445d. */
export type FinalCounters = RuleCounters | "lost";

export interface RuleRates {
  /** When they were asked for, in ms since 1970. All targets are asked at once, so equal times mean the same window. */
  readonly atMs: number;
  readonly total: Rate;
  /** By the name of the replica that the rule sent it to. */
  readonly legs: ReadonlyMap<string, Rate>;
  /** Whether a relink has left some packets uncounted. */
  readonly isLowerBound: boolean;
}

export interface ResidentReport extends Pick<ResidentState, "loaded" | "error" | "portable"> {
  readonly written?: boolean | undefined;
  readonly transfer?: TransferReport | undefined;
}

interface TransferReport extends Pick<TransferState, "id" | "stage" | "error"> {
  readonly checkpoints?: readonly Pick<CheckpointState, "donor" | "ageMs" | "error">[];
}

/**
 * Moves one resource a step towards what it should be, by writing to the fleet. It does no I/O and keeps
 * no state. It runs again whenever anything that it read changes, its own writes included.
 */
export interface Reconciler<K extends KindName = KindName> {
  readonly kind: K;
  reconcile(resource: ResourceOf<K>, fleet: Fleet, switches: Switches): void;
}
