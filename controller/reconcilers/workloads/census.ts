import { conditionOf } from "../../../resources/conditions.ts";
import { isRunning, type NetworkFunction } from "../../../resources/network-function.ts";
import type { ReplicaSet } from "../../../resources/replica-set.ts";
import type { Fleet } from "../../state/fleet.ts";
import { childrenOf } from "../../state/owners.ts";
import { isStandby } from "../../state/standbys.ts";
import { isServing } from "../steering/serving.ts";

/** A ReplicaSet's replicas, by how far they have got. */
export interface Census {
  readonly set: ReplicaSet;
  /** All but those that are being retired, oldest first. */
  readonly kept: readonly NetworkFunction[];
  readonly retiring: readonly NetworkFunction[];
  readonly ready: readonly NetworkFunction[];
  /** The replicas that have been serving for `minReadySeconds`. */
  readonly available: ReadonlySet<NetworkFunction>;
  /** They are in none of the above. */
  readonly standbys: readonly NetworkFunction[];
}

export function censusOf(fleet: Fleet, set: ReplicaSet): Census {
  const children = childrenOf(fleet, set, "NetworkFunction").sort(
    (a, b) => a.metadata.creationVersion - b.metadata.creationVersion,
  );
  const all = children.filter((nf) => !isStandby(nf));
  const kept = all.filter(({ metadata }) => !metadata.deletionTimestamp);
  const ready = kept.filter(isRunning);
  const waitMs = (set.spec.minReadySeconds ?? 0) * 1000;
  const hasLasted = (nf: NetworkFunction): boolean =>
    waitMs === 0 || fleet.hasReached(Date.parse(conditionOf(nf, "Serving")?.lastTransitionTime ?? "") + waitMs);
  return {
    set,
    kept,
    retiring: all.filter(({ metadata }) => metadata.deletionTimestamp),
    ready,
    available: new Set(ready.filter((nf) => isServing(nf) && hasLasted(nf))),
    standbys: children.filter(isStandby),
  };
}
