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
import { isRunning, type NetworkFunction, type Placement } from "../../../resources/network-function.ts";
import type { NetworkFunctionConfig } from "../../../resources/network-function-config.ts";
import { byName, qualified } from "../../../resources/resource.ts";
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
    if (nf.metadata.deletionTimestamp && fleet.lookup(rulesTo, nf.metadata.uid).length === 0) fleet.delete(nf);
    else if (nf.status.phase !== "Failed" && !isUnseen(nf)) fleet.put(observed(nf, fleet, switches));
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
  if (!liveMode(fleet, target)) return report(stopped, fails("TargetLost", `the switch of ${target} is lost`));
  const entries = entriesOf(fleet, nf);
  if (typeof entries === "string") return report(stopped, fails("NoEntries", entries));

  const { configRef } = nf.spec;
  const config = configRef && fleet.get("NetworkFunctionConfig", configRef.name, nf.metadata.namespace);
  const loaded = { ...placement, config: config && configVersion(config) };
  const resident = switches.resident(target, nf.metadata.uid);
  if (resident?.error) {
    const refused = report(stopped, fails("Refused", resident.error), resident.loaded ? MET : undefined);
    if (!same(refused.status, nf.status)) recordEvent(fleet, nf, "Warning", "Refused", resident.error);
    return refused;
  }
  if (isConfirmed(nf, loaded)) return report(nf, MET);

  const revision = Math.max(nf.metadata.resourceVersion, config?.metadata.resourceVersion ?? 0);
  if (placement.generation === nf.metadata.generation && resident?.loaded && switches.hasApplied(target, revision)) {
    if (!isRunning(nf)) recordEvent(fleet, nf, "Normal", "Started", `running on ${target}`);
    return report(withStatus(nf, { phase: "Running", loaded }), MET);
  }
  const waiting = fails(PROGRESSING, `waiting for the agent of ${target}`);
  return isRunning(nf) ? report(nf, waiting, MET) : report(stopped, waiting);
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
