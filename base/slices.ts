import { setImmediate, setTimeout as sleep } from "node:timers/promises";

/** How long one piece of work may keep the event loop to itself. */
export const SLICE_MS = 15;
/** Long enough for a small write to reach the disk and be answered. */
const MAX_REST_MS = 50;

/** Long work that yields wherever it may be paused. */
export type Steps<T> = Generator<void, T, void>;

/** Paused work queues here, so that a turn of the event loop has one slice however many are waiting. */
let lastTurn: Promise<void> = Promise.resolve();

/**
 * Runs work to its end in slices, the first of them at once. Each later one runs inside `resume`, which may time it,
 * or throw to give the work up.
 */
export async function inSlices<T>(steps: Steps<T>, resume: (slice: () => void) => void): Promise<Awaited<T>> {
  let step: IteratorResult<void, T> | undefined;
  let overrunMs = 0;
  function slice(): void {
    const pauseAt = performance.now() + SLICE_MS;
    do step = steps.next();
    while (!step.done && performance.now() < pauseAt);
    overrunMs = performance.now() - pauseAt;
  }
  slice();
  while (!step?.done) {
    // A call takes several turns. One that has waited out a long step is given time to end before the next.
    if (overrunMs > SLICE_MS) await sleep(Math.min(overrunMs, MAX_REST_MS));
    lastTurn = lastTurn.then(() => setImmediate());
    await lastTurn;
    resume(slice);
  }
  return await step.value;
}
