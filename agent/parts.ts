import type { Alarm } from "./alarm.ts";
import type { DataFolder } from "./data-folder.ts";
import type { Settings } from "./options.ts";
import type { Mode } from "./pipeline/contracts.ts";
import type { PipelineReconciler } from "./pipeline/reconciler.ts";
import type { Prober } from "./probes/prober.ts";
import type { Status } from "./status.ts";

/** The parts of an agent that its two loops and its monitoring share. */
export interface Parts {
  readonly settings: Settings;
  readonly mode: Mode;
  readonly folder: DataFolder;
  readonly status: Status;
  readonly prober: Prober;
  readonly reconciler: PipelineReconciler;
  /** Rung when an Assignment has been stored. */
  readonly assigned: Alarm;
}
