import { setImmediate } from "node:timers/promises";
import { SLICE_MS } from "../../base/slices.ts";
import type { Switches } from "../reconcilers/reconciler.ts";
import { RECONCILERS } from "../reconcilers/registry.ts";
import { createScheduler, type SchedulerOptions } from "../scheduler/scheduler.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { WorkQueue, type WorkQueueHooks } from "./work-queue.ts";

export interface EngineOptions extends Partial<WorkQueueHooks>, Omit<SchedulerOptions, "onWork"> {
  onChange?(change: Change): void;
}

/** Makes every decision about a fleet. The controller, `plan`, dry runs and tests all use this one. */
export interface Engine {
  /** Runs the reconcilers until they have nothing to do, or `shouldPause`. Returns the namespaces that still have work. */
  reconcile(shouldPause?: () => boolean): ReadonlySet<string>;
  /** Whether the scheduler has something to look at. */
  needsScheduling(): boolean;
  /** One round of the scheduler. The fleet may be written meanwhile, but one round must end before the next. */
  schedule(signal?: AbortSignal): Promise<void>;
  /** Does both until neither has anything to do, in slices. */
  settle(signal?: AbortSignal): Promise<void>;
}

export function createEngine(fleet: Fleet, switches: Switches, options: EngineOptions = {}): Engine {
  const { onWork = () => {}, onError = rethrow, onChange } = options;
  const queue = new WorkQueue(fleet, switches, RECONCILERS, { onWork, onError });
  const scheduler = createScheduler(fleet, { ...options, onWork });
  fleet.onStale = onWork;
  fleet.onChange = (change) => {
    queue.notice(change);
    scheduler.notice(change);
    onChange?.(change);
    onWork();
  };

  return {
    reconcile: (shouldPause) => queue.drain(shouldPause),
    needsScheduling: () => scheduler.isDue(),
    schedule: (signal) => scheduler.run(signal),
    async settle(signal) {
      for (;;) {
        signal?.throwIfAborted();
        const pauseAt = performance.now() + SLICE_MS;
        if (queue.drain(() => performance.now() >= pauseAt).size > 0) await setImmediate();
        else if (scheduler.isDue()) await scheduler.run(signal);
        else return;
      }
    },
  };
}

function rethrow(error: unknown): never {
  throw error;
}
