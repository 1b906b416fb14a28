import type { DataFolder } from "../data-folder.ts";
import type { Settings } from "../options.ts";
import type { PipelineReconciler } from "../pipeline/reconciler.ts";
import type { Prober } from "../probes/prober.ts";
import type { Status } from "../status.ts";

/** The parts of an agent that monitoring reads. It changes none of them. */
export interface Watched {
  readonly settings: Pick<Settings, "log" | "name">;
  readonly folder: Pick<DataFolder, "state" | "blobs">;
  readonly status: Pick<Status, "current">;
  readonly prober: Pick<Prober, "ports">;
  readonly reconciler: Pick<PipelineReconciler, "answer">;
}
