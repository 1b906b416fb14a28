import { same } from "../../../base/same.ts";
import {
  conditionOf,
  fails,
  MET,
  PROGRESSING,
  SCHEDULED,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import {
  instanceIdOf,
  isEditUnschedulable,
  isEditUnseen,
  isRunning,
  type NetworkFunction,
  NO_BUCKETS,
  type Placement,
  TRANSFERRING,
} from "../../../resources/network-function.ts";
import { PROMOTING } from "../../../resources/standby.ts";
import { UNSCHEDULABLE } from "../../scheduler/bind.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import {
  freshInstance,
  hasStateToLose,
  isLoaded,
  recordStateReset,
  warnOfLostState,
} from "../../scheduler/nf-state.ts";
import { isOwner } from "../../state/buckets.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { rulesTo } from "../../state/indexes.ts";
import { configInForce } from "../../state/retained-configs.ts";
import { knowsState, liveMode } from "../../state/topology.ts";
import type { Reconciler, ResidentReport, Switches } from "../reconciler.ts";
import { entriesOf } from "../steering/assignment.ts";
import { configVersion } from "./config.ts";

/** Keeps an NF's phase and conditions true to what its switch reports. */
export const observeFunction: Reconciler<"NetworkFunction"> = {
  kind: "NetworkFunction",
  reconcile(nf, fleet, switches) {
    if (nf.metadata.deletionTimestamp && !isOwner(nf) && fleet.lookup(rulesTo, instanceIdOf(nf)).length === 0) {
      warnOfLostState(fleet, nf, "it was retired, and no replica took them over");
      fleet.delete(nf);
    } else if (nf.status.phase !== "Failed" && !isUnseen(nf)) {
      fleet.put(observed(nf, fleet, switches));
    }
  },
};

/** Whether the scheduler is about to write a new NF. Leaving it alone until then keeps Scheduled the first condition. */
const isUnseen = ({ metadata, status }: NetworkFunction): boolean =>
  status.conditions.length === 0 && !status.placement && !metadata.ownerReferences;

function observed(nf: NetworkFunction, fleet: Fleet, switches: Switches): NetworkFunction {
  const { placement } = nf.status;
  const report = (next: NetworkFunction, ready: Verdict, initialized = ready): NetworkFunction =>
    withCondition(withCondition(next, "Initialized", initialized, fleet.now), "Ready", ready, fleet.now);
  const stopped = withStatus(nf, { phase: "Pending", loaded: undefined });
  if (!placement) return report(stopped, fails(PROGRESSING, "it has no target yet"));

  const { target } = placement;
  const waiting = fails(PROGRESSING, `waiting for the agent of ${target}`);
  const program = placedProgramOf(fleet, nf);
  const hasRegisters = program.registerBits > 0;
  // The registers may outlast this. If they do not, the agent says so, or whatever takes the NF off its target.
  const interrupted = (reason: string, message: string): NetworkFunction => {
    const portable = nf.status.portable ?? (hasRegisters && isLoaded(nf) ? false : undefined);
    return report(withStatus(stopped, { portable }), fails(reason, message));
  };
  // No agent would tell whether the registers outlast this, so they are given up.
  const unloaded = (reason: string, message: string): NetworkFunction => {
    const instance = hasStateToLose(fleet, nf) && freshInstance(fleet, nf, program);
    warnOfLostState(fleet, nf, message);
    const cleared = {
      portable: undefined,
      written: undefined,
      placement: instance ? { ...placement, instance } : placement,
    };
    return report(withStatus(stopped, cleared), fails(reason, message));
  };
  if (!liveMode(fleet, target)) return interrupted("TargetLost", `the switch of ${target} is lost`);
  const entries = entriesOf(fleet, nf);
  if (typeof entries === "string") return unloaded("NoEntries", entries);

  const config = configInForce(fleet, nf);
  const loaded = { ...placement, config: config && configVersion(config) };
  const resident = switches.resident(target, instanceIdOf(nf));
  if (resident?.error) {
    const { loaded, error } = resident;
    const notLoaded = knowsState(fleet, target) ? interrupted : unloaded;
    const refused = loaded ? report(stopped, fails("Refused", error), MET) : notLoaded("Refused", error);
    if (!same(refused.status, nf.status)) recordEvent(fleet, nf, "Warning", "Refused", error);
    return refused;
  }
  const state = resident?.loaded ? stateReported(fleet, nf, resident, hasRegisters) : {};
  if (isConfirmed(nf, loaded)) return report(withStatus(nf, state), readinessOf(nf), MET);

  const revision = Math.max(nf.metadata.resourceVersion, config?.metadata.resourceVersion ?? 0);
  if (!isEditUnseen(nf) && resident?.loaded && switches.hasApplied(target, revision)) {
    if (!isRunning(nf)) recordEvent(fleet, nf, "Normal", "Started", `running on ${target}`);
    return report(withStatus(nf, { phase: "Running", loaded, ...state }), readinessOf(nf), MET);
  }
  return isRunning(nf) ? report(nf, waiting, MET) : report(stopped, waiting);
}

/** An NF with no registers has state, which can always be carried, from its first client on. */
function stateReported(
  fleet: Fleet,
  nf: NetworkFunction,
  resident: ResidentReport,
  hasRegisters: boolean,
): Pick<NetworkFunction["status"], "portable" | "written"> {
  // Until a promotion is done, the agent does not count the checkpoint as the NF's own.
  if (nf.status.promotion) return {};
  const written = resident.written || undefined;
  if (nf.status.written && !written && !nf.status.transfer && hasStateToLose(fleet, nf))
    recordStateReset(fleet, nf, "its client-written entries are cleared, because its agent no longer has them");
  return { written, portable: hasRegisters ? resident.portable : written };
}

/** An NF that runs is not Ready until its latest edit has a target, and it has the state that it is to take over. */
function readinessOf(nf: NetworkFunction): Verdict {
  if (isEditUnschedulable(nf)) return fails(UNSCHEDULABLE, conditionOf(nf, SCHEDULED)?.message ?? "");
  const { transfer, promotion, predecessor, buckets } = nf.status;
  if (promotion) return fails(PROGRESSING, conditionOf(nf, PROMOTING)?.message ?? "it is being promoted");
  if (!transfer && !(predecessor && buckets === NO_BUCKETS)) return MET;
  return fails(PROGRESSING, conditionOf(nf, TRANSFERRING)?.message ?? `it is to take over the state of ${predecessor}`);
}

const isConfirmed = (nf: NetworkFunction, loaded: Placement): boolean =>
  same(nf.status.loaded, loaded) && !isEditUnseen(nf);
