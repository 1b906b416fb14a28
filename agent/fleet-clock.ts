import { uptime } from "node:os";
import type { DataFolder } from "./data-folder.ts";
import { bootId } from "./identity.ts";

/** A smaller correction is not worth a write to disk, or another look at what has expired. */
const STEP_MS = 100;

/**
 * The controller's time, in which an Assignment gives the ends of leases and rules. Once that has been heard it runs on
 * with the host's monotonic clock, so neither a wrong wall clock nor a step of one moves an expiry.
 */
export interface FleetClock {
  /** In ms since 1970. It is the host's own time until a controller has told the agent another. */
  now(): number;
  /** By how much the host's wall clock is ahead of the controller's. */
  skewMs(): number;
  /**
   * Takes the time in an answer that has just come, to a call made at `askedMs` on `performance.now()`. A controller of
   * the first release tells none, which reads as 0.
   */
  observe(controllerMs: bigint, askedMs: number): void;
  /** Stores the time for the agent's next start, if what is stored would now mislead it. */
  remember(): void;
}

/** `onStep` is called when the time has been corrected by enough to matter. */
export function createFleetClock(
  folder: Pick<DataFolder, "state" | "save">,
  wallMs: () => number,
  onStep: () => void,
): FleetClock {
  const boot = bootId();
  let stored = folder.state.clock;
  /** The controller's time less `performance.now()`. */
  let offsetMs = stored && recall(stored) - performance.now();

  const now = (): number => (offsetMs === undefined ? wallMs() : Math.round(performance.now() + offsetMs));
  const skewMs = (): number => (offsetMs === undefined ? 0 : wallMs() - now());

  /** Uptime knows nothing of the wall clock's steps. After a reboot only the wall clock is left, and it may have been reset. */
  function recall(last: NonNullable<typeof stored>): number {
    const isSameBoot = boot !== undefined && last.boot === boot;
    return isSameBoot ? last.atMs + 1000 * uptime() - last.uptimeMs : Math.max(last.atMs, wallMs() - last.skewMs);
  }

  function remember(): void {
    if (offsetMs === undefined) return;
    const errorMs = stored ? Math.max(Math.abs(recall(stored) - now()), Math.abs(stored.skewMs - skewMs())) : Infinity;
    if (errorMs < STEP_MS) return;
    stored = { atMs: now(), skewMs: skewMs(), boot, uptimeMs: Math.round(1000 * uptime()) };
    // On a full disk, the next call tries again.
    folder.save({ clock: stored }).catch(() => (stored = undefined));
  }

  return {
    now,
    skewMs,
    remember,
    observe(controllerMs, askedMs) {
      if (controllerMs === 0n) return;
      // The controller read its clock at some moment of the call. Only an estimate that this rules out is moved, so a
      // slow answer does no harm.
      const [beforeMs, earliestMs, steadyMs] = [now(), Number(controllerMs), performance.now()];
      const afterMs = Math.min(Math.max(beforeMs, earliestMs), earliestMs + steadyMs - askedMs);
      if (offsetMs === undefined || afterMs !== beforeMs) offsetMs = afterMs - steadyMs;
      remember();
      if (Math.abs(afterMs - beforeMs) >= STEP_MS) onStep();
    },
  };
}
