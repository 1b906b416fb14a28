import { conditionOf, fails, MET, SCHEDULED, withCondition, withStatus } from "../../resources/conditions.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { isOn, type NfInfo, type TargetInfo } from "./framework.ts";
import { hasState, placedInfoOf } from "./nf-info.ts";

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
  const bound = withStatus({ ...nf, spec: { ...nf.spec, targetName: target.name } }, { placement });
  fleet.put(withCondition(bound, SCHEDULED, MET, fleet.now));
  if (!stays) recordEvent(fleet, nf, "Normal", SCHEDULED, `placed on ${target.name}, in slot ${slot}`);
  if (stays && earlier?.program === program.digest) return;
  warnOfLostState(fleet, nf, stays ? "its program changed" : `it moved to ${target.name}`);
}

/** Says why an NF has no target, and takes it off the one that it had. */
export function leavePending(fleet: Fleet, nf: NetworkFunction, reason: string): void {
  const targetName = nf.status.pinned ? nf.spec.targetName : undefined;
  const unbound = withStatus({ ...nf, spec: { ...nf.spec, targetName } }, { placement: undefined });
  fleet.put(withCondition(unbound, SCHEDULED, fails(UNSCHEDULABLE, reason), fleet.now));
  warnOfLostState(fleet, nf, "it no longer fits its target");
  if (conditionOf(nf, SCHEDULED)?.reason !== UNSCHEDULABLE) {
    recordEvent(fleet, nf, "Warning", "FailedScheduling", reason);
  }
}

/** Warns of this NF's own registers. The agent reports its neighbours' resets, when they happen. */
function warnOfLostState(fleet: Fleet, nf: NetworkFunction, cause: string): void {
  if (!nf.status.placement || !hasState(placedInfoOf(fleet, nf))) return;
  recordEvent(fleet, nf, "Warning", "StateReset", `its registers are cleared, because ${cause}`);
}
