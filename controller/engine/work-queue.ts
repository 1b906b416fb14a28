import { groupBy } from "../../base/group-by.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { keyOf, type Reference, referenceTo } from "../../resources/resource.ts";
import type { Reconciler, Switches } from "../reconcilers/reconciler.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import type { Reader } from "../state/tracker.ts";

/** A reconciler that runs this often on one resource in one drain is going round in circles. */
const MAX_RUNS = 1000;

/** A drain of no more runs than this is never paused, so that a small change is reconciled in one piece. */
const MAX_UNPAUSED_RUNS = 200;

/** One reconciler's work on one resource. It is a class so that the many jobs share one `wake`. */
class Job implements Reader {
  topics: string[] = [];
  /** The resource as it is now. Undefined once it is gone. */
  resource: AnyResource | undefined;

  constructor(
    readonly reconciler: Reconciler,
    readonly reference: Reference,
    private readonly onWake: (job: Job) => void,
  ) {}

  wake(): void {
    this.onWake(this);
  }
}

const namespaceOf = ({ reference }: Job): string => reference.namespace ?? "";

export interface WorkQueueHooks {
  onWork(): void;
  /** A reconciler has a bug. Its writes have been undone, and the others go on. */
  onError(error: unknown, reference: Reference): void;
}

/** Runs each reconciler on each resource of its kind, and again when that, or what it read, has changed. */
export class WorkQueue {
  /** The jobs, by the key of their resource. */
  readonly #jobs = new Map<string, Job[]>();
  #due = new Set<Job>();
  /** How often each job has run since its namespace last had nothing to do. */
  readonly #runs = new Map<Job, number>();

  constructor(
    private readonly fleet: Fleet,
    private readonly switches: Switches,
    private readonly reconcilers: readonly Reconciler[],
    private readonly hooks: WorkQueueHooks,
  ) {
    for (const after of fleet.everything()) this.notice({ key: keyOf(referenceTo(after)), before: undefined, after });
  }

  /** Must be told of every write. A job's own resource is followed here, which is cheaper than tracking it. */
  notice({ key, after }: Change): void {
    for (const job of this.#jobs.get(key) ?? (after ? this.#adopt(key, referenceTo(after)) : [])) {
      job.resource = after;
      this.#due.add(job);
    }
  }

  /**
   * Works until nothing is left to do, or until `shouldPause`. Returns the namespaces that still have work, with "" for
   * the kinds that have none.
   */
  drain(shouldPause: () => boolean = () => false): ReadonlySet<string> {
    const runs = this.#runs;
    let done = 0;
    this.fleet.memos.refresh();
    if (runs.size > 0) this.#shortestFirst();
    for (const job of this.#due) {
      if (done > 0 && done + this.#due.size > MAX_UNPAUSED_RUNS && shouldPause()) break;
      done++;
      this.#due.delete(job);
      const count = (runs.get(job) ?? 0) + 1;
      runs.set(job, count);
      try {
        if (count > MAX_RUNS) throw new Error("a reconciler does not settle");
        this.#run(job);
      } catch (error) {
        // Undoing a failed job's writes wakes the job, which would only fail again.
        this.fleet.memos.refresh();
        this.#due.delete(job);
        this.hooks.onError(error, job.reference);
      }
      if (this.#due.size === 0) this.fleet.memos.refresh();
    }
    this.fleet.memos.refresh();
    const behind = new Set(Array.from(this.#due, namespaceOf));
    if (behind.size === 0) runs.clear();
    for (const job of runs.keys()) if (!behind.has(namespaceOf(job))) runs.delete(job);
    return behind;
  }

  /** Lets the namespaces with the least to do go first, so that a small change does not queue behind a large one. */
  #shortestFirst(): void {
    const backlogs = [...groupBy([...this.#due], namespaceOf).values()];
    if (backlogs.length > 1) this.#due = new Set(backlogs.sort((a, b) => a.length - b.length).flat());
  }

  #adopt(key: string, reference: Reference): Job[] {
    const jobs = this.reconcilers
      .filter(({ kind }) => kind === reference.kind)
      .map((reconciler) => new Job(reconciler, reference, this.#wake));
    if (jobs.length > 0) this.#jobs.set(key, jobs);
    return jobs;
  }

  readonly #wake = (job: Job): void => {
    this.#due.add(job);
    this.hooks.onWork();
  };

  #run(job: Job): void {
    const { fleet } = this;
    const { reconciler, resource } = job;
    if (resource) {
      fleet.tracker.track(job, () => fleet.transact(() => reconciler.reconcile(resource, fleet, this.switches)));
      return;
    }
    const key = keyOf(job.reference);
    for (const each of this.#jobs.get(key) ?? []) {
      fleet.tracker.forget(each);
      this.#due.delete(each);
    }
    this.#jobs.delete(key);
  }
}
