import { setImmediate } from "node:timers/promises";

/** A computation that pauses now and then, so that its caller can let other work run. */
export type Pausable<T> = Generator<void, T, void>;

export function runToEnd<T>(work: Pausable<T>): T {
  for (;;) {
    const slice = work.next();
    if (slice.done) return slice.value;
  }
}

/** Lets the event loop turn at each pause. Rejects with the signal's reason once that is aborted. */
export async function runWithPauses<T>(work: Pausable<T>, signal: AbortSignal | undefined): Promise<T> {
  for (;;) {
    signal?.throwIfAborted();
    const slice = work.next();
    if (slice.done) return slice.value;
    await setImmediate();
  }
}

const STEPS_PER_SLICE = 200_000;

/** The solver's only clock. A step is about one pass through an inner loop. */
export class StepClock {
  steps = 0;
  #nextPause = STEPS_PER_SLICE;

  /** True once per slice of steps: the caller should yield. */
  pauseIsDue(): boolean {
    if (this.steps < this.#nextPause) return false;
    this.#nextPause = this.steps + STEPS_PER_SLICE;
    return true;
  }
}
