import type { Logger } from "pino";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import { createEngine, type Engine, type EngineOptions } from "../engine/engine.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import type { WatchCache } from "../store/watch-cache.ts";
import type { Dispatch } from "./agents/dispatch.ts";

const RETRY_MS = 1000;
/** Timers are kept short, because the wall clock may be set while one runs. */
const MAX_SLEEP_MS = 10_000;

interface Waiter {
  resolve(): void;
  reject(error: unknown): void;
}

export interface WriterOptions extends Omit<EngineOptions, "onWork" | "onError" | "onChange"> {
  readonly log: Logger;
  now(): number;
}

/**
 * The one writer. It lets the engine react to each change, commits all that has gathered in one
 * transaction, and only then answers callers and sends Assignments.
 */
export class Writer {
  readonly #engine: Engine;
  readonly #stopping = new AbortController();
  #changes: Change[] = [];
  #waiters: Waiter[] = [];
  #committing: Promise<void> | undefined;
  #scheduling: Promise<void> | undefined;
  #immediate: NodeJS.Immediate | undefined;
  #alarm: NodeJS.Timeout | undefined;
  #pausedUntil = 0;

  constructor(
    readonly fleet: Fleet,
    private readonly watchCache: WatchCache,
    private readonly dispatch: Dispatch,
    private readonly options: WriterOptions,
  ) {
    this.#engine = createEngine(fleet, dispatch, {
      ...options,
      onWork: () => this.#wake(),
      onChange: (change) => this.#changes.push(change),
      onError: (error, reference) => options.log.error({ err: error, ...reference }, "could not reconcile a resource"),
    });
    dispatch.onWork = () => this.#wake();
    this.#wake();
  }

  /** Changes the fleet, or leaves it alone if `work` throws. Resolves when the change is on disk. */
  async write<T>(work: (fleet: Fleet) => T): Promise<T> {
    if (this.#stopping.signal.aborted) throw new FleetError("unavailable", "the controller is stopping; try again");
    try {
      const result = this.read((fleet) => fleet.transact(() => work(fleet)));
      // Even a write that changed nothing may rest on changes that are not on disk yet.
      if (this.#changes.length > 0 || this.#committing) await this.#nextCommit();
      return result;
    } finally {
      // A write that is refused, or changes nothing, may have brought programs that no commit will sweep away.
      const isIdle = this.#changes.length === 0 && !this.#committing && !this.#scheduling;
      if (isIdle) this.fleet.programs.keepOnly(this.watchCache.programs());
    }
  }

  /** Reads the fleet as it is now, including changes that are not on disk yet. */
  read<T>(work: (fleet: Fleet) => T): T {
    this.fleet.advanceTo(this.options.now());
    return work(this.fleet);
  }

  /** Resolves when every consequence of the writes so far is on disk, except those that wait for a switch. */
  async settled(): Promise<void> {
    await this.#nextCommit();
    if (!this.#scheduling) return;
    await this.#scheduling;
    await this.#nextCommit();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    clearImmediate(this.#immediate);
    clearTimeout(this.#alarm);
    await Promise.all([this.#committing, this.#scheduling]);
    for (const { reject } of this.#waiters.splice(0))
      reject(new FleetError("unavailable", "the controller stopped; try again"));
  }

  #nextCommit(): Promise<void> {
    this.#pausedUntil = 0;
    this.#wake();
    return new Promise((resolve, reject) => this.#waiters.push({ resolve, reject }));
  }

  #wake(): void {
    if (!this.#stopping.signal.aborted) this.#immediate ??= setImmediate(() => this.#step());
  }

  #step(): void {
    const now = this.options.now();
    if (now >= this.#pausedUntil) {
      this.fleet.advanceTo(now);
      this.#engine.reconcile();
      if (!this.#scheduling && this.#engine.needsScheduling()) {
        this.#scheduling = this.#schedule();
        this.#engine.reconcile();
      }
      const hasWork = this.#changes.length > 0 || this.#waiters.length > 0 || this.dispatch.isStale;
      if (hasWork && !this.#committing) this.#committing = this.#commit();
    }
    this.#immediate = undefined;
    clearTimeout(this.#alarm);
    const wakeAt = now < this.#pausedUntil ? this.#pausedUntil : this.fleet.nextAlarm;
    this.#alarm = setTimeout(() => this.#wake(), Math.min(MAX_SLEEP_MS, wakeAt - now));
  }

  async #schedule(): Promise<void> {
    const { signal } = this.#stopping;
    await this.#engine.schedule(signal).catch((error: unknown) => {
      if (!signal.aborted) this.options.log.error({ err: error }, "the scheduler failed");
      this.#pausedUntil = this.options.now() + RETRY_MS;
    });
    this.#scheduling = undefined;
    this.#wake();
  }

  async #commit(): Promise<void> {
    const { fleet, watchCache } = this;
    const [changes, waiters] = [this.#changes.splice(0), this.#waiters.splice(0)];
    const batch = this.dispatch.prepare();
    try {
      await (changes.length > 0 ? watchCache.commit(fleet.revision, changes, fleet.programs) : undefined);
      batch.send();
      if (this.#changes.length === 0) fleet.programs.keepOnly(watchCache.programs());
      for (const { resolve } of waiters) resolve();
    } catch (error) {
      // Later changes may depend on those that failed, so they are reverted too.
      fleet.revert([...changes, ...this.#changes]);
      this.#changes = [];
      batch.discard();
      this.#pausedUntil = this.options.now() + RETRY_MS;
      const message = watchCache.isLost
        ? `${messageOf(error)}. The change may or may not be stored, as a whole; make it again`
        : `the store refused a write (${messageOf(error)}), so nothing was changed; check the controller's disk`;
      this.options.log.error(message);
      for (const { reject } of [...waiters, ...this.#waiters.splice(0)]) reject(new FleetError("unavailable", message));
    }
    this.#committing = undefined;
    this.#wake();
  }
}
