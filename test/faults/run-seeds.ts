import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { inSandbox } from "./sandbox.ts";
import type { RoundOutcome } from "./state/rounds.ts";

/** Seeds of one store, to be played in turn on one cluster. */
export interface Batch {
  readonly seeds: readonly number[];
  readonly switchKind: SwitchKind;
  /** Whether the faults are aimed into transfers and relinks of NFs with state. */
  readonly isAimed?: boolean;
  /** Whether the log goes to standard error as it is written. */
  readonly isEchoed?: boolean;
}

export interface Outcome {
  readonly seed: number;
  readonly counts: Readonly<Record<string, number>>;
  readonly rounds?: readonly RoundOutcome[];
  readonly failure?: string;
  /** A loss of frames that an overloaded machine can explain. */
  readonly disturbance?: string | undefined;
  /** What the suite and every process logged before the failure, or before a round that was late. */
  readonly log?: readonly string[];
}

/** Yields an outcome for every seed. After a failure, the rest get a new cluster. */
export async function* runSeeds(batch: Batch): AsyncGenerator<Outcome> {
  const left = [...batch.seeds];
  while (left.length > 0) {
    let hasFailed = false;
    for await (const outcome of inSandbox<Outcome>("test/faults/play-seeds.ts", { ...batch, seeds: left })) {
      left.shift();
      hasFailed = outcome.failure !== undefined;
      yield outcome;
    }
    if (!hasFailed) for (const seed of left.splice(0, 1)) yield { seed, counts: {}, failure: "the suite itself died" };
  }
}
