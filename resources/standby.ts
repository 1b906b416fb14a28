// A standby is a replica that gets no traffic, and holds recent checkpoints of the state of the active replicas. When
// one of those is lost, the standby is promoted in its place. controller/reconcilers/standbys/ has the state machine.
import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import { type Amount, parseDuration, seconds } from "./quantity.ts";

/** Every standby copies the state of every active replica, so each one more is paid for at every checkpoint. */
const MAX_STANDBYS = 100;

const DEFAULT_INTERVAL_MS = 1000;
const [MIN_INTERVAL_MS, MAX_INTERVAL_MS] = [10, 3_600_000];

const intervalMsOf = (written: Amount): number => parseDuration(written, "s");

/** The fields that a ReplicaSet, a Deployment and a graph's function have for standbys. Their defaults are never stored. */
export const standbyFields = {
  standby: checked(z.union([z.number(), z.string(), z.boolean()]), (written) => {
    if (Number.isInteger(written) && Number(written) >= 0 && Number(written) <= MAX_STANDBYS) return;
    throw invalid(
      `${JSON.stringify(written)} is not a number of standbys; write a whole number from 0 to ${MAX_STANDBYS}, such as 1`,
    );
  })
    .pipe(z.int())
    .optional(),
  checkpointInterval: checked(seconds, (written) => {
    if (intervalMsOf(written) >= MIN_INTERVAL_MS && intervalMsOf(written) <= MAX_INTERVAL_MS) return;
    throw invalid(`checkpoints cannot be ${JSON.stringify(written)} apart; write from 10ms to 1h, such as 500ms`);
  }).optional(),
};

export interface StandbySettings {
  readonly standby?: number | undefined;
  readonly checkpointInterval?: Amount | undefined;
}

export const checkpointIntervalMs = ({ checkpointInterval }: StandbySettings): number =>
  checkpointInterval === undefined ? DEFAULT_INTERVAL_MS : Math.round(intervalMsOf(checkpointInterval));

/** A replica that a standby stands in for. */
export interface Active {
  readonly name: string;
  readonly target: string;
  /** Its instance id. */
  readonly uid: string;
  /** How far the standby is with its state. Unset if it has none, or none that can be copied. */
  readonly checkpoint?: "Copying" | "Current" | "Overdue" | undefined;
  /** The age of the checkpoint. It is never stored: a List adds it, from the agent's last report. */
  readonly ageMs?: number | undefined;
}

/** In the status of an NF that is a standby. */
export interface Standby {
  readonly actives: readonly Active[];
  /** Set from when it first runs with its paths laid. Until then it is not promoted. */
  readonly promotable?: true | undefined;
}

/** The age of a standby's oldest checkpoint. Undefined if it has none, or its agent is away. */
export function oldestCheckpointMs(standby: Standby | undefined): number | undefined {
  const ages = standby?.actives.flatMap(({ ageMs }) => ageMs ?? []) ?? [];
  return ages.length > 0 ? Math.max(...ages) : undefined;
}

export const formatCheckpointAge = (ms: number): string => (ms < 1000 ? `${ms}ms` : `${(ms / 1000).toFixed(1)}s`);

/** In the status of an NF that was a standby, until it serves in the place of the replica that was lost. */
export interface Promotion {
  readonly lost: Active;
  /** The targets that classified packets for the lost replica, and must take this revision of the store. */
  readonly sources: readonly string[];
  readonly revision: number;
  readonly startedAt: string;
  /** Set once nothing can send to the lost replica any more. Until then, packets are held. */
  readonly flipped?: true | undefined;
}

/** The condition of an NF that is a standby. It is always true, and its reason is a StandbyReason. */
export const STANDBY = "Standby";

/** From the best to the worst. */
export const STANDBY_REASONS = [
  "InSync",
  "CheckpointOverdue",
  "Copying",
  "StateNotCopied",
  "NoPath",
  "AwaitingAgent",
  "Starting",
  "NotRunning",
  "Unschedulable",
] as const;
export type StandbyReason = (typeof STANDBY_REASONS)[number];

/** The reason of a standby's Scheduled condition, if its graph could not keep its links' limits after its promotion. */
export const OUTSIDE_LIMITS = "OutsideLimits";

/** The condition of an NF that has a Promotion. */
export const PROMOTING = "Promoting";

/** The condition of a Deployment that asks for standbys: whether it has them all, and each is in sync. */
export const STANDBYS_READY = "StandbysReady";
