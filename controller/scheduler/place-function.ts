import { FleetError } from "../../p4/fleet-error.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import { bind, leavePending } from "./bind.ts";
import { claimOf } from "./claim.ts";
import { type Claim, type Host, isOn, type Scene } from "./framework.ts";
import { best, criteriaFor } from "./rank.ts";
import { checkFor, passing, summarize } from "./screen.ts";
import type { Standings } from "./standings.ts";

/** Whether an NF has no place, or has been edited since it got one. */
export function needsPlacing({ metadata, status }: NetworkFunction): boolean {
  return (
    status.phase !== "Failed" && !metadata.deletionTimestamp && status.placement?.generation !== metadata.generation
  );
}

/** Binds an NF to the best target, or says why there is none. */
export function placeFunction(nf: NetworkFunction, scene: Scene, standings: Standings): void {
  const { fleet } = scene;
  const choice = choose(nf, scene, standings);
  // What the writes read must not wake the NF again.
  fleet.tracker.track(undefined, () => {
    if (typeof choice === "string") leavePending(fleet, nf, choice);
    else bind(fleet, choice.claim, choice.host);
  });
}

function choose(nf: NetworkFunction, scene: Scene, standings: Standings): { claim: Claim; host: Host } | string {
  let claim: Claim;
  try {
    claim = claimOf(scene.fleet, nf);
  } catch (error) {
    if (error instanceof FleetError) return error.message;
    throw error;
  }
  // Only an NF that stays Pending has to be woken by what its filters read.
  const leader = scene.fleet.tracker.track(undefined, () => standings.pick(claim, scene, checkFor(claim, scene)));
  if (leader) return { claim, host: leader };
  const check = checkFor(claim, scene);
  const candidates = passing(scene.hosts, check);
  const current = nf.status.placement && candidates.find((host) => isOn(claim, host));
  const host =
    current ?? (candidates.length > 1 ? best(candidates, criteriaFor(claim, candidates, scene)) : candidates[0]);
  return host ? { claim, host } : summarize(scene.hosts, check);
}
