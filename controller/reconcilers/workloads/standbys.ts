// A ReplicaSet's standbys. Each version has its own, so in a rollout the old replicas stay protected until they have gone.
import { sortedBy } from "../../../base/sorted-by.ts";
import { conditionOf, fails, MET, PROGRESSING, type Verdict } from "../../../resources/conditions.ts";
import { isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import { wantedReplicas } from "../../../resources/replica-set.ts";
import { STANDBY } from "../../../resources/standby.ts";
import type { Fleet } from "../../state/fleet.ts";
import { hasToMove } from "../../state/moves.ts";
import { hasBeenSilent } from "../../state/silence.ts";
import { isCatchingUp, isPromoting, shortfallOf, standbyReasonOf } from "../../state/standbys.ts";
import type { Census } from "./census.ts";

/** A set with no replicas has nothing to stand in for. */
function wantedStandbys({ set, kept, retiring }: Census): number {
  return wantedReplicas(set) + kept.length + retiring.length > 0 ? (set.spec.standby ?? 0) : 0;
}

const isInSync = (nf: NetworkFunction): boolean => standbyReasonOf(nf) === "InSync";

/**
 * Deletes the standbys that are of no more use, and returns how many new ones to make. No traffic leads to a standby, so
 * it needs no retiring. One that has to move, or whose agent is silent, stays until its replacement has caught up.
 */
export function pruneStandbys(fleet: Fleet, census: Census): number {
  const { kept, standbys } = census;
  const wanted = wantedStandbys(census);
  if (wanted + standbys.length === 0) return 0;

  const occupied = new Set(kept.flatMap(({ status }) => status.placement?.target ?? []));
  const useful = sortedBy(
    standbys.filter(({ status }) => status.phase !== "Failed" && !occupied.has(status.placement?.target ?? "")),
    (nf) => [shortfallOf(nf), nf.metadata.creationVersion],
  );
  const isLeaving = (nf: NetworkFunction): boolean =>
    hasToMove(fleet, nf) || hasBeenSilent(fleet, nf.status.placement?.target ?? "");
  const staying = useful.filter((nf) => !isLeaving(nf)).slice(0, wanted);
  // A drain or a lease does not wait for a standby that has nowhere else to go.
  const mayBeRelieved = staying.length < wanted || staying.some(isCatchingUp);
  const lingering = useful
    .filter((nf) => isLeaving(nf) && (mayBeRelieved || !hasToMove(fleet, nf)))
    .slice(0, wanted - staying.filter(isInSync).length);
  for (const nf of standbys) if (!staying.includes(nf) && !lingering.includes(nf)) fleet.delete(nf);

  // Standbys come after the replicas, so they take no room from those, and a version that does not run gets none.
  const missing = wanted - staying.length;
  return missing > 0 && kept.some(isRunning) && !isPromoting(fleet) ? missing : 0;
}

/** Whether a set has all of its standbys in sync. The reason is PROGRESSING while that will come by itself. */
export function judgeStandbys(census: Census): Verdict {
  const { standbys } = census;
  const wanted = wantedStandbys(census);
  const summary = `${readyStandbys(census)} of ${wanted} standbys are ready`;
  const behind = sortedBy(standbys, (nf) => [Number(!isCatchingUp(nf))]).find((nf) => !isInSync(nf));
  if (!behind) return standbys.length === wanted ? MET : fails(PROGRESSING, summary);
  const { message = "it is starting" } = conditionOf(behind, STANDBY) ?? {};
  const reason = isCatchingUp(behind) ? PROGRESSING : standbyReasonOf(behind);
  return fails(reason, `${summary}; ${behind.metadata.name}: ${message}`);
}

export const readyStandbys = ({ standbys }: Census): number => standbys.filter(isInSync).length;
