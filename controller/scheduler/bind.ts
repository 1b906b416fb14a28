import { ALL_BUCKETS } from "../../p4/fabric/buckets.ts";
import { conditionOf, fails, MET, SCHEDULED, withCondition, withStatus } from "../../resources/conditions.ts";
import {
  formatBuckets,
  instanceIdOf,
  isRunning,
  type NetworkFunction,
  type NetworkFunctionStatus,
  NO_BUCKETS,
  type Placement,
  specInForce,
} from "../../resources/network-function.ts";
import { formatTime, ownedBy } from "../../resources/resource.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { isOn, type NfInfo, type TargetInfo } from "./framework.ts";
import { isCarried, warnOfLostState } from "./nf-state.ts";

export const UNSCHEDULABLE = "Unschedulable";

/** Puts an NF on a target: in the slot that it has there, or else in the lowest free one. */
export function bind(fleet: Fleet, nfInfo: NfInfo, target: TargetInfo): void {
  const { resource: nf, program } = nfInfo;
  const earlier = nf.status.placement;
  const stays = isOn(nfInfo, target);
  const taken = new Set(target.residents.map(({ resource }) => resource.status.placement?.slot));
  let slot = earlier && stays ? earlier.slot : 1;
  while (taken.has(slot)) slot++;

  const placement = { target: target.name, slot, program: program.digest, generation: nf.metadata.generation };
  const keepsState = isCarried(nf) && program.registerBits > 0 && (stays || isRunning(nf));
  const isSameProgram = earlier?.program === program.digest;
  let status: NetworkFunctionStatus;
  if (stays) {
    // A new program is loaded anew, which may make portable what was not.
    const portable = isSameProgram || keepsState ? nf.status.portable : undefined;
    const kept = { ...placement, instance: earlier?.instance };
    status = { ...nf.status, placement: kept, portable, placedSpec: undefined };
  } else if (earlier && keepsState) {
    status = leavePredecessor(fleet, nf, earlier, placement);
  } else {
    status = { ...nf.status, placement, portable: undefined, placedSpec: undefined };
  }

  const bound = { ...nf, spec: { ...nf.spec, targetName: target.name }, status };
  fleet.put(withCondition(bound, SCHEDULED, MET, fleet.now));
  if (!stays) recordEvent(fleet, nf, "Normal", SCHEDULED, `placed on ${target.name}, in slot ${slot}`);
  if (keepsState || (stays && isSameProgram)) return;
  warnOfLostState(fleet, nf, stays ? "its program changed" : `it moved to ${target.name}`);
}

/**
 * Leaves an NF's old place to a predecessor, which serves there until the NF has taken over its state. The predecessor
 * keeps the instance id, so neither its switch nor any route changes. Returns the NF's status in its new place.
 */
function leavePredecessor(fleet: Fleet, nf: NetworkFunction, from: Placement, to: Placement): NetworkFunctionStatus {
  const { namespace, labels, annotations, uid } = nf.metadata;
  const name = predecessorName(fleet, nf);
  const instance = instanceIdOf(nf);
  const { loaded, pinned } = nf.status;
  const predecessor = fleet.identify<NetworkFunction>({
    kind: "NetworkFunction",
    metadata: { name, namespace, labels, annotations, ownerReferences: ownedBy(nf) },
    spec: specInForce(nf),
    status: {
      ...nf.status,
      placement: { ...from, instance },
      loaded: loaded && { ...loaded, instance },
      pinned: undefined,
      placedSpec: undefined,
      buckets: formatBuckets(ALL_BUCKETS),
    },
  });
  const metadata = { ...predecessor.metadata, generation: from.generation, deletionTimestamp: formatTime(fleet.now) };
  fleet.put({ ...predecessor, metadata });
  const placement = { ...to, instance: `${uid}-${fleet.revision}` };
  return { phase: "Pending", placement, pinned, predecessor: name, buckets: NO_BUCKETS, conditions: [] };
}

function predecessorName(fleet: Fleet, { metadata: { name, namespace, generation } }: NetworkFunction): string {
  for (let number = generation - 1; ; number++) {
    const free = `${name.slice(0, 230)}-old-${number}`;
    const kinds = ["NetworkFunction", "NetworkFunctionDeployment"] as const;
    if (!kinds.some((kind) => fleet.get(kind, free, namespace))) return free;
  }
}

/** Says why an NF has no target, and takes it off the one that it had. */
export function leavePending(fleet: Fleet, nf: NetworkFunction, reason: string): void {
  const targetName = nf.status.pinned ? nf.spec.targetName : undefined;
  const unplaced = { placement: undefined, portable: undefined, placedSpec: undefined };
  const unbound = withStatus({ ...nf, spec: { ...nf.spec, targetName } }, unplaced);
  fleet.put(withCondition(unbound, SCHEDULED, fails(UNSCHEDULABLE, reason), fleet.now));
  warnOfLostState(fleet, nf, "it no longer fits its target");
  if (conditionOf(nf, SCHEDULED)?.reason !== UNSCHEDULABLE) {
    recordEvent(fleet, nf, "Warning", "FailedScheduling", reason);
  }
}
