import type { AnyResource } from "../resources/kinds.ts";
import { keyOf, type Reference, referenceTo } from "../resources/resource.ts";
import type { Fleet } from "../state/fleet.ts";
import type { Reader } from "../state/tracker.ts";
import type { Reconciler, Switches } from "./reconciler.ts";

/** A reconciler that runs this often on one resource in one drain is going round in circles. */
const MOST_RUNS = 1000;

interface Job extends Reader {
  readonly reconciler: Reconciler;
  readonly reference: Reference;
  readonly key: string;
}

export interface WorkQueueHooks {
  onWork(): void;
  /** A reconciler has a bug. Its writes have been undone, and the others go on. */
  onError(error: unknown, reference: Reference): void;
}

/** Runs each reconciler on each resource of its kind, and again when what it read has changed. */
export class WorkQueue {
  readonly #jobs = new Map<string, Job>();
  readonly #due = new Set<Job>();

  constructor(
    private readonly fleet: Fleet,
    private readonly switches: Switches,
    private readonly reconcilers: readonly Reconciler[],
    private readonly hooks: WorkQueueHooks,
  ) {
    for (const resource of fleet.everything()) this.adopt(resource);
  }

  /** Starts to look after a new resource. */
  adopt(resource: AnyResource): void {
    const reference = referenceTo(resource);
    for (const [at, reconciler] of this.reconcilers.entries()) {
      const key = `${at} ${keyOf(reference)}`;
      if (reconciler.kind !== resource.kind || this.#jobs.has(key)) continue;
      const job: Job = { reconciler, reference, key, topics: [], wake: () => this.#wake(job) };
      this.#jobs.set(key, job);
      this.#due.add(job);
    }
  }

  /** Works until nothing is left to do. */
  drain(): void {
    const runs = new Map<Job, number>();
    this.fleet.memos.refresh();
    for (const job of this.#due) {
      this.#due.delete(job);
      const count = (runs.get(job) ?? 0) + 1;
      runs.set(job, count);
      try {
        if (count > MOST_RUNS) throw new Error("a reconciler does not settle");
        this.#run(job);
      } catch (error) {
        // Undoing its writes wakes it, and it would only fail again.
        this.fleet.memos.refresh();
        this.#due.delete(job);
        this.hooks.onError(error, job.reference);
      }
      if (this.#due.size === 0) this.fleet.memos.refresh();
    }
  }

  #wake(job: Job): void {
    this.#due.add(job);
    this.hooks.onWork();
  }

  #run(job: Job): void {
    const { fleet } = this;
    const { reconciler, reference } = job;
    const exists = fleet.tracker.track(job, () => {
      const resource = fleet.get(reconciler.kind, reference.name, reference.namespace);
      if (resource) fleet.transact(() => reconciler.reconcile(resource, fleet, this.switches));
      return resource !== undefined;
    });
    if (exists) return;
    fleet.tracker.forget(job);
    this.#jobs.delete(job.key);
  }
}
