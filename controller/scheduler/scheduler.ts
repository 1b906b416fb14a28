import { setImmediate } from "node:timers/promises";
import { layoutOf } from "../graphs/layout.ts";
import { placeGraph } from "../graphs/place-graph.ts";
import { routeGraph } from "../graphs/route-graph.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import { referenceTo } from "../resources/resource.ts";
import { priorityOf, type ServiceGraph } from "../resources/service-graph.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { same } from "../state/same.ts";
import { Agenda, type Job } from "./agenda.ts";
import { lineageOf } from "./lineage.ts";
import { needsPlacing, placeFunction } from "./place-function.ts";
import { Pool } from "./pool.ts";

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
/** What is placed already comes before what is new. */
const FIRST = Number.POSITIVE_INFINITY;

/** The kind of the job that keeps a graph's paths. The job that places it has the graph's own. */
const PATHS = "paths";

/** Binds NFs and graphs to targets. One that fits nowhere is tried again when that may have changed, and not otherwise. */
export function createScheduler(fleet: Fleet, { onWork, isOneBatch }: SchedulerOptions): Scheduler {
  const pool = new Pool(fleet, isOneBatch);
  const agenda = new Agenda(fleet.tracker, onWork);

  function noticeFunction(before: NetworkFunction | undefined, after: NetworkFunction): void {
    if (!needsPlacing(after)) {
      agenda.drop(referenceTo(after));
    } else if (!before || !needsPlacing(before) || !same(requestOf(before), requestOf(after))) {
      const root = lineageOf(fleet, after).at(-1) ?? after;
      if (root.kind === "ServiceGraph" && !after.status.placement) return;
      const priority = after.status.placement ? FIRST : (after.spec.priority ?? 0);
      agenda.add(referenceTo(after), [priority, root.metadata.creationVersion, after.metadata.creationVersion]);
    }
  }

  function noticeGraph(before: ServiceGraph | undefined, after: ServiceGraph | undefined): void {
    const hasBooked = before?.status.paths.some(({ mbps, cables }) => mbps > 0 && cables.length > 0);
    if (hasBooked && !same(before?.status.paths, after?.status.paths)) agenda.roomChanged();
    if (after && after.spec !== before?.spec) {
      const submitted = after.metadata.creationVersion;
      agenda.add(referenceTo(after), [priorityOf(after), submitted, 0]);
      agenda.add({ ...referenceTo(after), kind: PATHS }, [FIRST, submitted, 0]);
    } else if (before && !after) {
      for (const kind of [before.kind, PATHS]) agenda.drop({ ...referenceTo(before), kind });
    }
  }

  function workOnFunction(job: Job): void {
    const nf = fleet.get("NetworkFunction", job.reference.name, job.reference.namespace);
    if (nf) agenda.watch(job, () => placeFunction(nf, pool.scene(nf), pool.standings));
  }

  async function workOnGraph(job: Job, signal: AbortSignal | undefined): Promise<void> {
    const { kind, name, namespace = "" } = job.reference;
    const watch = <T>(work: () => T): T => agenda.watch(job, work);
    const layout = watch(() => layoutOf(fleet, namespace, name));
    const work = kind === PATHS ? routeGraph : placeGraph;
    try {
      job.isWaiting = layout !== undefined && !(await work({ fleet, pool, namespace, name, layout, signal, watch }));
    } catch (error) {
      if (signal?.aborted) agenda.wake(job);
      throw error;
    }
  }

  for (const nf of fleet.list("NetworkFunction")) noticeFunction(undefined, nf);
  for (const graph of fleet.list("ServiceGraph")) noticeGraph(undefined, graph);

  return {
    notice(change) {
      const { before, after } = change;
      if (pool.notice(change)) agenda.roomChanged();
      if (after?.kind === "NetworkFunction") noticeFunction(before as NetworkFunction | undefined, after);
      else if (before?.kind === "NetworkFunction") agenda.drop(referenceTo(before));
      else if ((after ?? before)?.kind === "ServiceGraph") {
        noticeGraph(before as ServiceGraph | undefined, after as ServiceGraph | undefined);
      }
    },
    isDue() {
      fleet.memos.refresh();
      return agenda.isDue;
    },
    async run(signal) {
      signal?.throwIfAborted();
      fleet.memos.refresh();
      let pauseAt = performance.now() + SLICE_MS;
      for (const job of agenda.round()) {
        if (job.reference.kind === "NetworkFunction") workOnFunction(job);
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
function requestOf({ metadata: { generation, labels, annotations }, status }: NetworkFunction): unknown {
  return [generation, labels, annotations, status.pinned, status.placement];
}
