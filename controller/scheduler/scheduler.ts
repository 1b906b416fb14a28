import { setImmediate } from "node:timers/promises";
import { same } from "../../base/same.ts";
import { conditionOf, isCurrentlyTrue, SCHEDULED } from "../../resources/conditions.ts";
import { planOf } from "../../resources/move-plan.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { referenceTo } from "../../resources/resource.ts";
import { priorityOf, type ServiceGraph } from "../../resources/service-graph.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { membershipOf } from "../state/graph-members.ts";
import { lineageOf } from "../state/owners.ts";
import { isStandby } from "../state/standbys.ts";
import { bookPaths } from "./graphs/book-paths.ts";
import { placeGraph } from "./graphs/place-graph.ts";
import { graphAbove, isSettled } from "./movable.ts";
import { Reviewer } from "./moves/reviewer.ts";
import { RoomMaker } from "./moves/room-maker.ts";
import { isMakingWay } from "./nf-state.ts";
import { needsPlacing, placeFunction } from "./place-function.ts";
import { type Job, SchedulingQueue } from "./scheduling-queue.ts";
import { TargetCache } from "./target-cache.ts";

export interface SchedulerOptions {
  /** Called when the scheduler becomes due for a reason other than a change that it was told of. */
  onWork(): void;
  /** For `plan`: all NFs are loaded together, however many rounds it takes to place them. */
  readonly isOneBatch?: boolean | undefined;
}

export interface Scheduler {
  /** Must be told of every write to the fleet. */
  notice(change: Change): void;
  isDue(): boolean;
  /** One round. If it rejects, the jobs that it did not reach are still due. */
  run(signal?: AbortSignal): Promise<void>;
}

/** How long a round may keep the event loop to itself. */
const SLICE_MS = 8;
/** The priority of work on what is placed already, which comes before anything new. */
const FIRST = Infinity;
/** The place of a standby among the jobs of its priority, so that replicas get their room first. */
const LAST = Number.MAX_SAFE_INTEGER;
/** The priority of work that changes nothing on a switch. */
const IDLE = -Number.MAX_VALUE;

/** Binds NFs and graphs to targets. One that fits nowhere is tried again when that may have changed, and not otherwise. */
export function createScheduler(fleet: Fleet, { onWork, isOneBatch }: SchedulerOptions): Scheduler {
  const targetCache = new TargetCache(fleet, isOneBatch);
  const queue = new SchedulingQueue(fleet.tracker, onWork);
  const [roomMaker, reviewer] = [new RoomMaker(), new Reviewer()];

  function forgetFunction(nf: NetworkFunction): void {
    for (const task of ["place-function", "make-room"] as const) queue.drop(task, referenceTo(nf));
  }

  function noticeFunction(before: NetworkFunction | undefined, after: NetworkFunction): void {
    if (!needsPlacing(after)) {
      if (before && needsPlacing(before)) forgetFunction(after);
    } else if (!before || !needsPlacing(before) || !same(requestOf(before), requestOf(after))) {
      const root = lineageOf(fleet, after).at(-1) ?? after;
      if (root.kind === "ServiceGraph" && !after.status.placement && !isStandby(after)) return;
      const priority = after.status.placement ? FIRST : (after.spec.priority ?? 0);
      queue.add("place-function", referenceTo(after), [
        priority,
        isStandby(after) ? LAST : root.metadata.creationVersion,
        after.metadata.creationVersion,
      ]);
    }
  }

  function noticeGraph(before: ServiceGraph | undefined, after: ServiceGraph | undefined): void {
    const hasBooked = before?.status.paths.some(({ mbps, cables }) => mbps > 0 && cables.length > 0);
    if (hasBooked && !same(before?.status.paths, after?.status.paths)) roomChanged();
    if (after && after.spec !== before?.spec) {
      const submitted = after.metadata.creationVersion;
      queue.add("place-graph", referenceTo(after), [priorityOf(after), submitted, 0]);
      queue.add("book-paths", referenceTo(after), [FIRST, submitted, 0]);
      queue.add("review-graph", referenceTo(after), [IDLE, submitted, 0]);
    } else if (after && after.status.isPreemptionDenied !== before?.status.isPreemptionDenied) {
      queue.add("place-graph", referenceTo(after), [priorityOf(after), after.metadata.creationVersion, 0]);
    } else if (before && !after) {
      for (const task of ["place-graph", "book-paths", "make-room", "review-graph"] as const)
        queue.drop(task, referenceTo(before));
      reviewer.forget(referenceTo(before));
    }
  }

  function roomChanged(): void {
    roomMaker.invalidate();
    queue.roomChanged();
  }

  /** Notices what changes no target's room, and may still let moves be found where there were none. */
  function noticeForMoves({ before, after }: Change, hasRoomChanged: boolean): void {
    const isNetworkChange = hasRoomChanged ? (after ?? before)?.kind === "P4Target" : changesTheRules(before, after);
    if (isNetworkChange) {
      reviewer.invalidate();
      queue.repeat("review-graph");
    }
    if (isNetworkChange || hasComeToRest(fleet, before, after) || changesQuota(before, after)) {
      roomMaker.invalidate();
      queue.repeat("make-room");
    }
  }

  /** What has found no place gets a search for room, after all else of its priority has had its turn. */
  function askForRoom({ reference, turn: [priority, submitted] }: Job, isRefused: boolean): void {
    if (isRefused && priority !== FIRST) queue.add("make-room", reference, [priority, LAST, submitted]);
    else queue.drop("make-room", reference);
  }

  async function workOnMoves(job: Job, signal: AbortSignal | undefined): Promise<void> {
    const context = { fleet, targetCache, signal };
    const watch = <T>(work: () => T): T => queue.watch(job, work);
    if (job.task === "review-graph") job.isWaiting = await reviewer.review(context, job.reference, watch);
    else await roomMaker.makeRoom(context, job.reference, (ms) => watch(() => fleet.hasReached(ms)));
  }

  function workOnFunction(job: Job): void {
    const nf = fleet.get("NetworkFunction", job.reference.name, job.reference.namespace);
    if (nf) queue.watch(job, () => placeFunction(nf, targetCache.snapshot(nf), targetCache.scoreCache));
    const tried = fleet.get("NetworkFunction", job.reference.name, job.reference.namespace);
    askForRoom(job, tried !== undefined && conditionOf(tried, SCHEDULED)?.status === "False");
  }

  async function workOnGraph(job: Job, signal: AbortSignal | undefined): Promise<void> {
    const { name, namespace = "" } = job.reference;
    const watch = <T>(work: () => T): T => queue.watch(job, work);
    const membership = watch(() => membershipOf(fleet, namespace, name));
    const work = job.task === "book-paths" ? bookPaths : placeGraph;
    job.isWaiting =
      membership !== undefined && !(await work({ fleet, targetCache, namespace, name, membership, signal, watch }));
    if (job.task === "place-graph") askForRoom(job, job.isWaiting);
  }

  for (const nf of fleet.list("NetworkFunction")) noticeFunction(undefined, nf);
  for (const graph of fleet.list("ServiceGraph")) noticeGraph(undefined, graph);

  return {
    notice(change) {
      const { before, after } = change;
      const hasRoomChanged = targetCache.notice(change);
      if (hasRoomChanged || (planOf(before) && !planOf(after))) roomChanged();
      noticeForMoves(change, hasRoomChanged);
      if (after?.kind === "NetworkFunction") noticeFunction(before as NetworkFunction | undefined, after);
      else if (before?.kind === "NetworkFunction") forgetFunction(before);
      else if ((after ?? before)?.kind === "ServiceGraph") {
        noticeGraph(before as ServiceGraph | undefined, after as ServiceGraph | undefined);
      }
    },
    isDue() {
      fleet.memos.refresh();
      return queue.isDue;
    },
    async run(signal) {
      signal?.throwIfAborted();
      fleet.memos.refresh();
      let pauseAt = performance.now() + SLICE_MS;
      for (const job of queue.round()) {
        try {
          if (job.task === "place-function") workOnFunction(job);
          else if (job.task === "place-graph" || job.task === "book-paths") await workOnGraph(job, signal);
          else await workOnMoves(job, signal);
        } catch (error) {
          if (signal?.aborted) queue.wake(job);
          throw error;
        }
        if (performance.now() < pauseAt) continue;
        await setImmediate();
        signal?.throwIfAborted();
        fleet.memos.refresh();
        pauseAt = performance.now() + SLICE_MS;
      }
    },
  };
}

/** Changes whenever something does that an NF's place depends on, or the reason why it has none. */
function requestOf(nf: NetworkFunction): unknown {
  const { generation, labels, annotations } = nf.metadata;
  return [
    generation,
    labels,
    annotations,
    nf.status.pinned,
    nf.status.placement,
    isMakingWay(nf),
    nf.status.isPreemptionDenied,
  ];
}

type Version = Change["before"];

/** Whether a change alters where things may go, or by which ways, though no target has changed. */
function changesTheRules(before: Version, after: Version): boolean {
  const termsOf = (resource: Version): unknown => {
    if (resource?.kind === "Link") return [resource.spec, resource.status.phase === "Down"];
    if (resource?.kind === "Lease") return [resource.status.phase, resource.status.allocations];
    return resource?.kind === "SchedulingPolicy" || resource?.kind === "Endpoint" ? resource.spec : undefined;
  };
  return !same(termsOf(before), termsOf(after));
}

/** Quotas say who may evict in other namespaces. */
const changesQuota = (before: Version, after: Version): boolean =>
  (after ?? before)?.kind === "ResourceQuota" && !same(before?.spec, after?.spec);

/**
 * Whether replicas may be moved from now on: a Deployment or a graph has become Ready, or a replica has settled in a graph
 * that waits for room, and so may move its own.
 */
function hasComeToRest(fleet: Fleet, before: Version, after: Version): boolean {
  if (before?.kind === "NetworkFunction" && after?.kind === "NetworkFunction") {
    const graph = isSettled(after) && !isSettled(before) ? graphAbove(fleet, after) : undefined;
    return graph !== undefined && conditionOf(graph, SCHEDULED)?.status === "False";
  }
  const isAtRest = (resource: Version): boolean =>
    (resource?.kind === "NetworkFunctionDeployment" || resource?.kind === "ServiceGraph") &&
    isCurrentlyTrue(resource, "Ready");
  return isAtRest(after) && !isAtRest(before);
}
