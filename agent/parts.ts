import type { SyncContext } from "./pipeline/pipeline.ts";
import type { PipelineReconciler } from "./pipeline/reconciler.ts";
import type { Prober } from "./probes/prober.ts";
import type { Status } from "./status.ts";
import type { Alarm } from "./waits.ts";

/** The parts of an agent that its two loops and its monitoring share. */
export interface Parts extends Pick<SyncContext, "settings" | "mode" | "folder"> {
  readonly status: Status;
  readonly prober: Prober;
  readonly reconciler: PipelineReconciler;
  /** Rung when an Assignment has been stored. */
  readonly assigned: Alarm;
}
