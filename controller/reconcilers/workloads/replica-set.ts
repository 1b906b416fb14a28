import { sortedBy } from "../../../base/sorted-by.ts";
import { conditionOf, withStatus } from "../../../resources/conditions.ts";
import {
  instanceIdOf,
  isRunning,
  type NetworkFunction,
  type NetworkFunctionSpec,
  NO_BUCKETS,
  networkFunction,
  withStateSettings,
} from "../../../resources/network-function.ts";
import { type ReplicaSet, type ReplicaSetStatus, wantedReplicas } from "../../../resources/replica-set.ts";
import { formatTime, ownedBy } from "../../../resources/resource.ts";
import type { Standby } from "../../../resources/standby.ts";
import { warnOfLostState } from "../../scheduler/nf-state.ts";
import { heirOf, isOwner, namesReplica, steeredTo } from "../../state/buckets.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { rulesTo } from "../../state/indexes.ts";
import { hasToMove, REPLACES } from "../../state/moves.ts";
import { hasBeenSilent, isSilent } from "../../state/silence.ts";
import { isPromoting } from "../../state/standbys.ts";
import type { Reconciler } from "../reconciler.ts";
import { isStarting } from "../steering/serving.ts";
import { type Census, censusOf } from "./census.ts";
import { crowdingAmong } from "./keep-spread.ts";
import { pruneStandbys } from "./standbys.ts";

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 300_000;

/** Keeps `replicas` NFs in being, and their standbys. One that has to move stays until another is available in its place. */
export const keepReplicas: Reconciler<"NetworkFunctionReplicaSet"> = {
  kind: "NetworkFunctionReplicaSet",
  reconcile(set, fleet) {
    const census = censusOf(fleet, set);
    if (passOnStateSettings(fleet, census)) return;
    const wanted = wantedReplicas(set);
    const { backoff, cleared } = clearFailures(fleet, census);
    const abandoned = new Set(census.kept.filter((nf) => cannotStart(fleet, nf)));
    for (const nf of abandoned) {
      const message = `${nf.metadata.name} is replaced, because the agent of ${nf.status.placement?.target} is silent`;
      recordEvent(fleet, set, "Warning", "ReplicaAbandoned", message);
      retire(fleet, nf);
    }
    const mustMove = new Set(census.kept.filter((nf) => hasToMove(fleet, nf)));
    // The order matters only when some replica may have to go.
    const ordered = mustMove.size > 0 || census.kept.length > wanted ? bestFirst(fleet, census) : census.kept;
    const kept = ordered.filter((nf) => !cleared.has(nf) && !abandoned.has(nf));
    const moving = kept.filter((nf) => mustMove.has(nf));
    const staying = kept.filter((nf) => !mustMove.has(nf));

    const uncovered = Math.max(0, wanted - staying.filter((nf) => census.available.has(nf)).length);
    for (const nf of [...staying.slice(wanted), ...moving.slice(uncovered)]) retire(fleet, nf);

    let { nextOrdinal } = set.status;
    const nextName = (): string => {
      while (isTaken(fleet, set, nextOrdinal)) nextOrdinal++;
      return `${set.metadata.name}-${nextOrdinal++}`;
    };
    for (let made = 0; staying.length + made < wanted; made++)
      createReplica(fleet, set, nextName(), { replaced: moving[made] });
    for (let missing = pruneStandbys(fleet, census); missing > 0; missing--)
      createReplica(fleet, set, nextName(), { standby: { actives: [] } });

    fleet.put(
      withStatus(set, {
        replicas: census.kept.length,
        readyReplicas: census.ready.length,
        availableReplicas: census.available.size,
        observedGeneration: set.metadata.generation,
        nextOrdinal,
        backoff,
      }),
    );
  },
};

/**
 * Gives running replicas the template's settings for state, and says whether it wrote any. Their generation stays as it
 * is, because the scheduler need not look at them again.
 */
function passOnStateSettings(fleet: Fleet, { set, kept, retiring, standbys }: Census): boolean {
  const specOf = (nf: NetworkFunction): NetworkFunctionSpec => withStateSettings(nf.spec, set.spec.template.spec);
  const stale = [...kept, ...retiring, ...standbys].filter((nf) => specOf(nf) !== nf.spec);
  for (const nf of stale) fleet.put({ ...nf, spec: specOf(nf) });
  return stale.length > 0;
}

/**
 * Deletes Failed replicas, so that they are replaced. The first failure is cleared at once. If no replacement
 * becomes available, each further one waits twice as long, and meanwhile the Failed replica shows the cause.
 */
function clearFailures(
  fleet: Fleet,
  { set, kept, available }: Census,
): { backoff: ReplicaSetStatus["backoff"]; cleared: ReadonlySet<NetworkFunction> } {
  const earlier = set.status.backoff;
  const isNewer = (nf: NetworkFunction): boolean => nf.metadata.creationVersion > (earlier?.sinceVersion ?? 0);
  const backoff = [...available].some(isNewer) ? undefined : earlier;
  const failed = kept.filter(({ status }) => status.phase === "Failed");
  if (failed.length > 0 && isPromoting(fleet)) return { backoff, cleared: new Set() };
  const isRepeat = backoff !== undefined && failed.some(isNewer);
  const mustWait = isRepeat && !fleet.hasReached(Date.parse(backoff.retryAt));
  const cleared = new Set(failed.filter((nf) => !(mustWait && isNewer(nf))));
  for (const nf of cleared) {
    const cause = conditionOf(nf, "Ready")?.message;
    recordEvent(fleet, set, "Warning", "ReplicaFailed", `${nf.metadata.name} failed${cause ? `: ${cause}` : ""}`);
    fleet.delete(nf);
  }
  if (cleared.size === 0 || (backoff && (mustWait || !isRepeat))) return { backoff, cleared };

  const failures = (backoff?.failures ?? 0) + 1;
  const retryAt = formatTime(fleet.now + Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (failures - 1)));
  return { backoff: { failures, retryAt, sinceVersion: fleet.revision }, cleared };
}

/** Whether a replica that has yet to serve is on a target whose agent has gone silent, and could start on another. */
function cannotStart(fleet: Fleet, nf: NetworkFunction): boolean {
  const { placement, pinned } = nf.status;
  if (!placement || pinned || !isStarting(nf) || isOwner(nf)) return false;
  if (!hasBeenSilent(fleet, placement.target)) return false;
  return fleet.lookup(rulesTo, instanceIdOf(nf)).length === 0 || !isRunning(nf);
}

/**
 * The replicas that have got furthest come first, then those whose state is needed most, then those whose agent is
 * in touch, then those that are alone on their target, then the oldest. Under a spread, domains count in place of
 * targets, and a replica whose room the new version needs comes last of those that have got as far.
 */
function bestFirst(fleet: Fleet, { set, kept, available }: Census): NetworkFunction[] {
  const counts = new Map<string | undefined, number>();
  const ranked = kept.map((nf) => {
    const { placement, phase } = nf.status;
    const stages = [available.has(nf), isRunning(nf), placement, phase !== "Failed"];
    const neighbours = counts.get(placement?.target) ?? 0;
    counts.set(placement?.target, neighbours + 1);
    const silence = Number(placement !== undefined && isSilent(fleet, placement.target));
    return { nf, silence, progress: stages.filter(Boolean).length, need: needOf(fleet, nf), neighbours };
  });
  const plain = sortedBy(ranked, ({ progress, need, silence, neighbours }) => [-progress, -need, silence, neighbours]);
  const crowding = crowdingAmong(
    fleet,
    set,
    plain.map(({ nf }) => nf),
  );
  const ordered = crowding
    ? sortedBy(plain, ({ nf, progress, need, silence }) => {
        const { blocking = [], neighbours = [] } = crowding.get(nf) ?? {};
        return [-progress, ...blocking, -need, silence, ...neighbours];
      })
    : plain;
  return ordered.map(({ nf }) => nf);
}

/** 0 for a replica that gets no flows, 1 for one that is handing them all over, and 2 for one that keeps some. */
function needOf(fleet: Fleet, nf: NetworkFunction): number {
  if (steeredTo(fleet, nf) === 0n) return 0;
  const transfer = heirOf(fleet, nf)?.status.transfer;
  return transfer && !transfer.splits ? 1 : 2;
}

/** A replica that is on a switch goes only once steering has led its traffic elsewhere. */
function retire(fleet: Fleet, nf: NetworkFunction): void {
  // A replica that owns no buckets still has state if a rule sends flows to it by its own name.
  const isNamed = (): boolean => fleet.lookup(rulesTo, instanceIdOf(nf)).some((rule) => namesReplica(rule, nf));
  if (nf.status.buckets === NO_BUCKETS && isNamed()) {
    warnOfLostState(fleet, withStatus(nf, { buckets: undefined }), "it was retired, and no replica took them over");
  }
  if (nf.status.placement) fleet.put({ ...nf, metadata: { ...nf.metadata, deletionTimestamp: formatTime(fleet.now) } });
  else fleet.delete(nf);
}

function isTaken(fleet: Fleet, { metadata: { name, namespace } }: ReplicaSet, ordinal: number): boolean {
  const kinds = ["NetworkFunction", "NetworkFunctionDeployment"] as const;
  return kinds.some((kind) => fleet.get(kind, `${name}-${ordinal}`, namespace));
}

function createReplica(
  fleet: Fleet,
  set: ReplicaSet,
  name: string,
  { replaced, standby }: { replaced?: NetworkFunction | undefined; standby?: Standby },
): void {
  const { metadata: { labels, annotations } = {}, spec } = set.spec.template;
  fleet.create<NetworkFunction>({
    kind: "NetworkFunction",
    metadata: {
      name,
      namespace: set.metadata.namespace,
      labels,
      annotations: replaced ? { ...annotations, [REPLACES]: replaced.metadata.name } : annotations,
      ownerReferences: ownedBy(set),
    },
    spec,
    status: { ...networkFunction.status, pinned: spec.targetName === undefined ? undefined : true, standby },
  });
}
