import { keyOf, type Reference } from "../../resources/resource.ts";
import type { Reader, Tracker } from "../state/tracker.ts";

/** Where a job comes in a round: by priority, then by the submission of what its user wrote, then by its own. */
export type Turn = readonly [priority: number, submitted: number, created: number];

export type Task = "place-function" | "place-graph" | "book-paths" | "make-room" | "review-graph";

/** One task for one resource. */
export interface Job {
  readonly task: Task;
  readonly reference: Reference;
  readonly readers: Reader[];
  turn: Turn;
  /** Whether it found no room, and is to be tried again when there may be some. */
  isWaiting: boolean;
}

const jobKey = (task: Task, reference: Reference): string => `${task} ${keyOf(reference)}`;

const inTurn = ({ turn: a }: Job, { turn: b }: Job): number =>
  Number(a[0] < b[0]) - Number(a[0] > b[0]) || a[1] - b[1] || a[2] - b[2];

/** Knows which jobs are due, and hands them out in turn. */
export class SchedulingQueue {
  readonly #jobs = new Map<string, Job>();
  readonly #counts = new Map<Task, number>();
  readonly #due = new Set<Job>();
  #highestDue = -Infinity;
  #hasRoomChanged = false;
  readonly #staleTasks = new Set<Task>();

  constructor(
    private readonly tracker: Tracker,
    private readonly onWork: () => void,
  ) {}

  get isDue(): boolean {
    this.#wakeWaiting();
    return this.#due.size > 0;
  }

  /** Makes a resource's job due, and starts one if it has none. */
  add(task: Task, reference: Reference, turn: Turn): void {
    const job = this.#jobs.get(jobKey(task, reference)) ?? { task, reference, readers: [], turn, isWaiting: false };
    job.turn = turn;
    if (!this.#isLive(job)) this.#counts.set(task, (this.#counts.get(task) ?? 0) + 1);
    this.#jobs.set(jobKey(task, reference), job);
    this.wake(job);
  }

  drop(task: Task, reference: Reference): void {
    const job = this.#jobs.get(jobKey(task, reference));
    if (!job) return;
    this.#forgetReads(job);
    this.#jobs.delete(jobKey(task, reference));
    this.#counts.set(task, (this.#counts.get(task) ?? 0) - 1);
    this.#due.delete(job);
  }

  wake(job: Job): void {
    if (!this.#isLive(job)) return;
    this.#due.add(job);
    this.#highestDue = Math.max(this.#highestDue, job.turn[0]);
  }

  /** Makes every waiting job due. */
  roomChanged(): void {
    this.#hasRoomChanged = true;
  }

  /** Makes every job of one task due. */
  repeat(task: Task): void {
    if (this.#counts.get(task)) this.#staleTasks.add(task);
  }

  /** Runs `work`, and makes the job due again when anything that it read changes. */
  watch<T>(job: Job, work: () => T): T {
    const wake = (): void => {
      this.wake(job);
      this.onWork();
    };
    const reader: Reader = { topics: [], wake };
    job.readers.push(reader);
    return this.tracker.track(this.#isLive(job) ? reader : undefined, work);
  }

  /** The jobs that are due. One that falls due meanwhile waits for the next round, unless its priority is higher. */
  *round(): Generator<Job> {
    const rest: Job[] = [];
    const takeDue = (): void => {
      for (const job of new Set([...rest.splice(0), ...this.#due])) rest.push(job);
      rest.sort((a, b) => inTurn(b, a));
      this.#highestDue = -Infinity;
    };
    this.#wakeWaiting();
    takeDue();
    for (let next = rest.at(-1); next; next = rest.at(-1)) {
      this.#wakeWaiting();
      if (this.#highestDue > next.turn[0]) takeDue();
      const job = rest.pop();
      if (!job || !this.#due.delete(job)) continue;
      this.#forgetReads(job);
      // Room that is freed while the job is away in the solver must wake it too.
      job.isWaiting = true;
      yield job;
    }
  }

  #wakeWaiting(): void {
    if (!this.#hasRoomChanged && this.#staleTasks.size === 0) return;
    for (const job of this.#jobs.values()) {
      if ((this.#hasRoomChanged && job.isWaiting) || this.#staleTasks.has(job.task)) this.wake(job);
    }
    this.#hasRoomChanged = false;
    this.#staleTasks.clear();
  }

  #isLive(job: Job): boolean {
    return this.#jobs.get(jobKey(job.task, job.reference)) === job;
  }

  #forgetReads(job: Job): void {
    for (const reader of job.readers.splice(0)) this.tracker.forget(reader);
  }
}
