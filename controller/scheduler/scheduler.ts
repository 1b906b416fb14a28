import { setImmediate } from "node:timers/promises";
import { same } from "../../base/same.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { referenceTo } from "../../resources/resource.ts";
import { priorityOf, type ServiceGraph } from "../../resources/service-graph.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { membershipOf } from "../state/graph-members.ts";
import { lineageOf } from "../state/owners.ts";
import { isStandby } from "../state/standbys.ts";
import { bookPaths } from "./graphs/book-paths.ts";
import { placeGraph } from "./graphs/place-graph.ts";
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

/** Binds NFs and graphs to targets. One that fits nowhere is tried again when that may have changed, and not otherwise. */
export function createScheduler(fleet: Fleet, { onWork, isOneBatch }: SchedulerOptions): Scheduler {
  const targetCache = new TargetCache(fleet, isOneBatch);
  const queue = new SchedulingQueue(fleet.tracker, onWork);

  function noticeFunction(before: NetworkFunction | undefined, after: NetworkFunction): void {
    if (!needsPlacing(after)) {
      queue.drop("place-function", referenceTo(after));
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
    if (hasBooked && !same(before?.status.paths, after?.status.paths)) queue.roomChanged();
    if (after && after.spec !== before?.spec) {
      const submitted = after.metadata.creationVersion;
      queue.add("place-graph", referenceTo(after), [priorityOf(after), submitted, 0]);
      queue.add("book-paths", referenceTo(after), [FIRST, submitted, 0]);
    } else if (before && !after) {
      for (const task of ["place-graph", "book-paths"] as const) queue.drop(task, referenceTo(before));
    }
  }

  function workOnFunction(job: Job): void {
    const nf = fleet.get("NetworkFunction", job.reference.name, job.reference.namespace);
    if (nf) queue.watch(job, () => placeFunction(nf, targetCache.snapshot(nf), targetCache.scoreCache));
  }

  async function workOnGraph(job: Job, signal: AbortSignal | undefined): Promise<void> {
    const { name, namespace = "" } = job.reference;
    const watch = <T>(work: () => T): T => queue.watch(job, work);
    const membership = watch(() => membershipOf(fleet, namespace, name));
    const work = job.task === "book-paths" ? bookPaths : placeGraph;
    try {
      job.isWaiting =
        membership !== undefined && !(await work({ fleet, targetCache, namespace, name, membership, signal, watch }));
    } catch (error) {
      if (signal?.aborted) queue.wake(job);
      throw error;
    }
  }

  for (const nf of fleet.list("NetworkFunction")) noticeFunction(undefined, nf);
  for (const graph of fleet.list("ServiceGraph")) noticeGraph(undefined, graph);

  return {
    notice(change) {
      const { before, after } = change;
      if (targetCache.notice(change)) queue.roomChanged();
      if (after?.kind === "NetworkFunction") noticeFunction(before as NetworkFunction | undefined, after);
      else if (before?.kind === "NetworkFunction") queue.drop("place-function", referenceTo(before));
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
        if (job.task === "place-function") workOnFunction(job);
        else await workOnGraph(job, signal);
        if (performance.now() < pauseAt) continue;
        await setImmediate();
        signal?.throwIfAborted();
        fleet.memos.refresh();
        pauseAt = performance.now() + SLICE_MS;
      }
    },
  };
}

/** Changes whenever something does that an NF's place depends on. */
function requestOf(nf: NetworkFunction): unknown {
  const { generation, labels, annotations } = nf.metadata;
  return [generation, labels, annotations, nf.status.pinned, nf.status.placement, isMakingWay(nf)];
}
