import { FleetError } from "../../base/fleet-error.ts";
import { SCHEDULED, withCondition } from "../../resources/conditions.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { OUTSIDE_LIMITS } from "../../resources/standby.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { isStandby } from "../state/standbys.ts";
import { bind, leavePending } from "./bind.ts";
import { isOn, type NfInfo, type Snapshot, type TargetInfo } from "./framework.ts";
import { targetWithinLimits } from "./graphs/standby-limits.ts";
import { nfInfoOf } from "./nf-info.ts";
import { isMakingWay } from "./nf-state.ts";
import { best, criteriaFor } from "./rank.ts";
import type { ScoreCache } from "./score-cache.ts";
import { checkFor, passing, summarize } from "./screen.ts";
import { takeStandbysRoom, withoutOwnStandbys } from "./standby-room.ts";

const isPlacedAsWritten = ({ metadata, status }: NetworkFunction): boolean =>
  status.placement?.generation === metadata.generation;

/** Whether an NF has no place, has been edited since it got one, or must leave it. One that is moving finishes that first. */
export function needsPlacing(nf: NetworkFunction): boolean {
  const { metadata, status } = nf;
  if (status.phase === "Failed" || metadata.deletionTimestamp || status.predecessor !== undefined) return false;
  return !isPlacedAsWritten(nf) || isMakingWay(nf);
}

/** Binds an NF to the best target, or says why there is none. */
export function placeFunction(nf: NetworkFunction, snapshot: Snapshot, scoreCache: ScoreCache): void {
  const { fleet } = snapshot;
  const choice = choose(nf, snapshot, scoreCache);
  // What the writes read must not wake the NF again.
  fleet.tracker.track(undefined, () => {
    if (typeof choice !== "string") {
      const { nfInfo, target, takesStandbysRoom, brokenLimit } = choice;
      bind(fleet, nfInfo, (takesStandbysRoom && takeStandbysRoom(snapshot, nfInfo, target.name)) || target);
      if (brokenLimit) warnOfBrokenLimit(fleet, nf, brokenLimit);
    } else if (!isPlacedAsWritten(nf)) {
      // One that finds no way out of a lease's room serves there until it is evicted.
      leavePending(fleet, nf, choice);
    }
  });
}

function warnOfBrokenLimit(fleet: Fleet, { metadata }: NetworkFunction, limit: string): void {
  const standby = fleet.get("NetworkFunction", metadata.name, metadata.namespace);
  if (!standby) return;
  const [reason, message] = [OUTSIDE_LIMITS, `it found no target from which its graph would keep its limits: ${limit}`];
  fleet.put(withCondition(standby, SCHEDULED, { status: "True", reason, message }, fleet.now));
  recordEvent(fleet, standby, "Warning", reason, message);
}

interface Choice {
  readonly nfInfo: NfInfo;
  readonly target: TargetInfo;
  readonly takesStandbysRoom?: boolean;
  /** For a standby: the limit of its graph that a promotion there would break. */
  readonly brokenLimit?: string | undefined;
}

function choose(nf: NetworkFunction, snapshot: Snapshot, scoreCache: ScoreCache): Choice | string {
  let nfInfo: NfInfo;
  try {
    nfInfo = nfInfoOf(snapshot.fleet, nf);
  } catch (error) {
    if (error instanceof FleetError) return error.message;
    throw error;
  }
  // Only an NF that stays Pending has to be woken by what its filters read.
  const leader = snapshot.fleet.tracker.track(undefined, () =>
    scoreCache.pick(nfInfo, snapshot, checkFor(nfInfo, snapshot)),
  );
  if (leader) return { nfInfo, target: leader };
  const target = bestTarget(nfInfo, snapshot);
  if (target && isStandby(nf) && !nf.status.placement) {
    const within = targetWithinLimits(nfInfo, passing(snapshot.targets, checkFor(nfInfo, snapshot)), snapshot);
    return { nfInfo, target: within?.target ?? target, brokenLimit: within?.brokenLimit };
  }
  if (target) return { nfInfo, target };
  const roomier = withoutOwnStandbys(snapshot, nf);
  const freed = roomier === snapshot ? undefined : bestTarget(nfInfo, roomier);
  if (freed) return { nfInfo, target: freed, takesStandbysRoom: true };
  return summarize(snapshot.targets, checkFor(nfInfo, snapshot));
}

/** An NF stays where it is if it still fits there. */
function bestTarget(nfInfo: NfInfo, snapshot: Snapshot): TargetInfo | undefined {
  const candidates = passing(snapshot.targets, checkFor(nfInfo, snapshot));
  const current = nfInfo.resource.status.placement && candidates.find((target) => isOn(nfInfo, target));
  return (
    current ?? (candidates.length > 1 ? best(candidates, criteriaFor(nfInfo, candidates, snapshot)) : candidates[0])
  );
}
