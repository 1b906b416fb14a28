import type { Captures } from "./capture/captures.ts";
import type { FleetClock } from "./fleet-clock.ts";
import type { NfEntities } from "./nf-switch/entities.ts";
import type { SwitchStreams } from "./nf-switch/streams.ts";
import type { Tunnels } from "./nf-switch/tunnel/tunnels.ts";
import type { SyncContext } from "./pipeline/pipeline.ts";
import type { PipelineReconciler } from "./pipeline/reconciler.ts";
import type { CarrierWatch } from "./probes/carrier.ts";
import type { Prober } from "./probes/prober.ts";
import type { Resets } from "./state/resets.ts";
import type { NfStates } from "./state/states.ts";
import type { Pull } from "./state/transfer.ts";
import type { Status } from "./status.ts";
import type { Alarm } from "./waits.ts";

/** The parts of an agent that its two loops and its monitoring share. */
export interface Parts extends Pick<SyncContext, "settings" | "mode" | "folder" | "written"> {
  readonly status: Status;
  readonly clock: FleetClock;
  readonly prober: Prober;
  readonly carrier: CarrierWatch;
  readonly reconciler: PipelineReconciler;
  readonly states: NfStates;
  readonly resets: Resets;
  readonly entities: NfEntities;
  readonly streams: SwitchStreams;
  readonly tunnels: Tunnels;
  readonly captures: Captures;
  readonly uplink: {
    /** The way to other NFs' state, while the agent follows a controller. */
    pull?: Pull | undefined;
    /** Set from when the controller says that another agent has the target, until it says otherwise. */
    isDuplicate?: boolean;
  };
  /** Rung when an Assignment has been stored, or something else calls for a sync. */
  readonly assigned: Alarm;
}
