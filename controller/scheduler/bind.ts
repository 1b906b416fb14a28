import { ALL_BUCKETS } from "../../p4/fabric/buckets.ts";
import {
  conditionOf,
  fails,
  MET,
  SCHEDULED,
  type Verdict,
  withCondition,
  withStatus,
} from "../../resources/conditions.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { countOf, MAKING_ROOM } from "../../resources/move-plan.ts";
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
import { nominationOf } from "../state/move-plans.ts";
import { lineageOf } from "../state/owners.ts";
import { isStandby } from "../state/standbys.ts";
import { isOn, type NfInfo, type TargetInfo } from "./framework.ts";
import { freshInstance, isCarried, warnOfLostState } from "./nf-state.ts";

export const UNSCHEDULABLE = "Unschedulable";

const NO_STATE = { portable: undefined, written: undefined, placedSpec: undefined };

/** Puts an NF on a target: in the slot that it has there, or else in the lowest free one. */
export function bind(fleet: Fleet, nfInfo: NfInfo, target: TargetInfo): void {
  const { resource: nf, program } = nfInfo;
  const earlier = nf.status.placement;
  const stays = isOn(nfInfo, target);
  const taken = new Set(target.residents.map(({ resource }) => resource.status.placement?.slot));
  let slot = earlier && stays ? earlier.slot : 1;
  while (taken.has(slot)) slot++;

  const placement = { target: target.name, slot, program: program.digest, generation: nf.metadata.generation };
  const keepsState = isCarried(nf) && (program.registerBits > 0 || nf.status.written) && (stays || isRunning(nf));
  const isSameProgram = earlier?.program === program.digest;
  let status: NetworkFunctionStatus;
  if (stays) {
    // A new program is loaded anew, which may make portable what was not.
    const portable = isSameProgram || keepsState ? nf.status.portable : undefined;
    // If the switch never took the program before this one, it may still hold the one that is now back.
    const mayBeBack = !isSameProgram && !keepsState && nf.status.loaded?.program !== earlier?.program;
    const fresh = mayBeBack ? freshInstance(fleet, nf, program) : undefined;
    const kept = { ...placement, instance: fresh ?? earlier?.instance };
    status = {
      ...nf.status,
      placement: kept,
      portable,
      written: fresh ? undefined : nf.status.written,
      placedSpec: undefined,
    };
  } else if (earlier && keepsState) {
    status = leavePredecessor(fleet, nf, earlier, placement);
  } else {
    // An NF that loses its place in any other way gets a new one only after an edit.
    const mayBeBack = earlier !== undefined || nf.metadata.generation > 1;
    const instance = mayBeBack ? freshInstance(fleet, nf, program) : undefined;
    status = { ...nf.status, placement: { ...placement, instance }, ...NO_STATE };
  }

  const spec = { ...nf.spec, targetName: target.name };
  const bound = withStatus({ ...nf, spec, status }, { isPreemptionDenied: undefined });
  fleet.put(withCondition(bound, SCHEDULED, MET, fleet.now));
  if (!stays) recordEvent(fleet, nf, "Normal", SCHEDULED, `placed on ${target.name}, in slot ${slot}`);
  if (keepsState || (stays && isSameProgram)) return;
  // An agent that still has what clients wrote keeps what fits, unless the NF does not carry state.
  const losing = status.written && nf.spec.carryState !== false ? withStatus(nf, { written: undefined }) : nf;
  warnOfLostState(fleet, losing, stays ? "its program changed" : `it moved to ${target.name}`);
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

/**
 * Says why no target fits an NF. One whose state is carried goes on as it was before its edit, so that it can still move
 * with that state. Any other is taken off its target, and so is one whose place belongs with another reservation.
 */
export function leavePending(fleet: Fleet, nf: NetworkFunction, reason: string): void {
  const { placement, pinned } = nf.status;
  const kept = isCarried(nf) && specInForce(nf).reservation === nf.spec.reservation ? placement : undefined;
  const named = { ...nf, spec: { ...nf.spec, targetName: pinned ? nf.spec.targetName : kept?.target } };
  const next = kept ? named : withStatus(named, { placement: undefined, ...NO_STATE });
  const message = kept ? `${reason}; it stays on ${kept.target} as it was before the edit` : reason;
  fleet.put(withCondition(next, SCHEDULED, refusalOf(fleet, [nf], message), fleet.now));
  if (!kept) warnOfLostState(fleet, nf, "it no longer fits its target");
  if (conditionOf(nf, SCHEDULED)?.status !== "False") {
    recordEvent(fleet, nf, "Warning", "FailedScheduling", message);
  }
}

/** The Scheduled condition of NFs that fit nowhere, or of their graph. It says so if room is being made for them. */
export function refusalOf(fleet: Fleet, waiting: readonly NetworkFunction[], reason: string): Verdict {
  const [nomination] = waiting.flatMap((nf) => nominationOf(fleet, nf) ?? []);
  const left = nomination?.plan.steps.flat() ?? [];
  if (left.length === 0) return fails(UNSCHEDULABLE, reason + denialOf(fleet, waiting[0]));
  return fails(MAKING_ROOM, `room is being made for it, with ${countOf(left)} to go; until then, ${reason}`);
}

function denialOf(fleet: Fleet, nf: NetworkFunction | undefined): string {
  const isDenied = (each: AnyResource): boolean =>
    (each.kind === "NetworkFunction" || each.kind === "ServiceGraph") && each.status.isPreemptionDenied === true;
  if (!nf || isStandby(nf) || !lineageOf(fleet, nf).some(isDenied)) return "";
  return (
    `; it would fit by evicting NFs of other namespaces, which namespace ${nf.metadata.namespace} may not do at this ` +
    "priority: an admin grants that with the priority of a ResourceQuota"
  );
}
