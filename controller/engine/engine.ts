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
  /** Runs the reconcilers until they have nothing to do. */
  reconcile(): void;
  /** Whether the scheduler has something to look at. */
  needsScheduling(): boolean;
  /** One round of the scheduler. The fleet may be written meanwhile, but one round must end before the next. */
  schedule(signal?: AbortSignal): Promise<void>;
  /** Does both until neither has anything to do. */
  settle(): Promise<void>;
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
    reconcile: () => queue.drain(),
    needsScheduling: () => scheduler.isDue(),
    schedule: (signal) => scheduler.run(signal),
    async settle() {
      for (queue.drain(); scheduler.isDue(); queue.drain()) await scheduler.run();
    },
  };
}

function rethrow(error: unknown): never {
  throw error;
}
