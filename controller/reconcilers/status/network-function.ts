import { same } from "../../../base/same.ts";
import {
  conditionOf,
  fails,
  MET,
  PROGRESSING,
  type Verdict,
  withCondition,
  withStatus,
} from "../../../resources/conditions.ts";
import {
  instanceIdOf,
  isRunning,
  type NetworkFunction,
  NO_BUCKETS,
  type Placement,
  specInForce,
  TRANSFERRING,
} from "../../../resources/network-function.ts";
import type { NetworkFunctionConfig } from "../../../resources/network-function-config.ts";
import { byName, qualified } from "../../../resources/resource.ts";
import { placedProgramOf } from "../../scheduler/nf-info.ts";
import { warnOfLostState } from "../../scheduler/nf-state.ts";
import { needsPlacing } from "../../scheduler/place-function.ts";
import { isOwner } from "../../state/buckets.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { configUsers, rulesTo } from "../../state/indexes.ts";
import { liveMode } from "../../state/topology.ts";
import type { Reconciler, Switches } from "../reconciler.ts";
import { entriesOf } from "../steering/assignment.ts";

const configVersion = ({ metadata }: NetworkFunctionConfig): string => `${metadata.uid}/${metadata.generation}`;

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
  const unloaded = (reason: string, message: string): NetworkFunction => {
    warnOfLostState(fleet, nf, message);
    return report(stopped, fails(reason, message));
  };
  if (!liveMode(fleet, target)) return unloaded("TargetLost", `the switch of ${target} is lost`);
  const entries = entriesOf(fleet, nf);
  if (typeof entries === "string") {
    // A config that was edited together with the program fits again once the scheduler has bound that program.
    const isBeingEdited = nf.status.placedSpec && isRunning(nf) && needsPlacing(nf);
    return isBeingEdited ? report(nf, waiting, MET) : unloaded("NoEntries", entries);
  }

  const { configRef } = specInForce(nf);
  const config = configRef && fleet.get("NetworkFunctionConfig", configRef.name, nf.metadata.namespace);
  const loaded = { ...placement, config: config && configVersion(config) };
  const resident = switches.resident(target, instanceIdOf(nf));
  if (resident?.error) {
    const { loaded, error } = resident;
    const refused = loaded ? report(stopped, fails("Refused", error), MET) : unloaded("Refused", error);
    if (!same(refused.status, nf.status)) recordEvent(fleet, nf, "Warning", "Refused", error);
    return refused;
  }
  const hasRegisters = placedProgramOf(fleet, nf).registerBits > 0;
  const portable = resident?.loaded && hasRegisters ? resident.portable : nf.status.portable;
  if (isConfirmed(nf, loaded)) return report(withStatus(nf, { portable }), readinessOf(nf), MET);

  const revision = Math.max(nf.metadata.resourceVersion, config?.metadata.resourceVersion ?? 0);
  if (placement.generation === nf.metadata.generation && resident?.loaded && switches.hasApplied(target, revision)) {
    if (!isRunning(nf)) recordEvent(fleet, nf, "Normal", "Started", `running on ${target}`);
    return report(withStatus(nf, { phase: "Running", loaded, portable }), readinessOf(nf), MET);
  }
  return isRunning(nf) ? report(nf, waiting, MET) : report(stopped, waiting);
}

/** An NF that runs is not Ready until it has the state that it is to take over. */
function readinessOf(nf: NetworkFunction): Verdict {
  const { transfer, predecessor, buckets } = nf.status;
  if (!transfer && !(predecessor && buckets === NO_BUCKETS)) return MET;
  return fails(PROGRESSING, conditionOf(nf, TRANSFERRING)?.message ?? `it is to take over the state of ${predecessor}`);
}

const isConfirmed = (nf: NetworkFunction, loaded: Placement): boolean =>
  same(nf.status.loaded, loaded) && loaded.generation === nf.metadata.generation;

/** A config is Ready when every placed NF that uses it has its entries. */
export const observeConfig: Reconciler<"NetworkFunctionConfig"> = {
  kind: "NetworkFunctionConfig",
  reconcile(config, fleet) {
    const [late] = fleet
      .lookup(configUsers, qualified(config.metadata))
      .filter(({ status }) => status.placement && status.loaded?.config !== configVersion(config))
      .sort(byName);
    const { reason = PROGRESSING, message = "waiting" } = (late && conditionOf(late, "Ready")) ?? {};
    const verdict = late ? fails(reason, `${late.metadata.name}: ${message}`) : MET;
    fleet.put(withCondition(config, "Ready", verdict, fleet.now));
  },
};
