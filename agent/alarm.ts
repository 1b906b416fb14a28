/** Wakes a loop that has one sleeper. A ring while the loop is busy cuts its next sleep short. */
export interface Alarm {
  ring(): void;
  /** Resolves at a ring, after `timeoutMs`, or when `signal` aborts. */
  sleep(timeoutMs: number, signal: AbortSignal): Promise<void>;
}

export function createAlarm(): Alarm {
  let hasRung = false;
  let wake: (() => void) | undefined;
  return {
    ring() {
      hasRung = true;
      wake?.();
    },
    async sleep(timeoutMs, signal) {
      if (!hasRung && !signal.aborted) {
        await new Promise<void>((resolve) => {
          const finish = (): void => {
            clearTimeout(timer);
            signal.removeEventListener("abort", finish);
            resolve();
          };
          const timer = setTimeout(finish, timeoutMs);
          signal.addEventListener("abort", finish);
          wake = finish;
        });
      }
      hasRung = false;
      wake = undefined;
    },
  };
}
