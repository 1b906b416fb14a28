import type { Logger } from "pino";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import { SLICE_MS } from "../../base/slices.ts";
import { createEngine, type Engine, type EngineOptions } from "../engine/engine.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import type { WatchCache } from "../store/watch-cache.ts";
import type { Dispatch } from "./agents/dispatch.ts";
import type { AuditedCall, AuditTrail } from "./security/audit.ts";

const RETRY_MS = 1000;
/** Timers are kept short, because the wall clock may be set while one runs. */
const MAX_SLEEP_MS = 10_000;
/** The slices of a backlog grow to this share of its age, so that it ends however fast new writes come. */
const SLICE_SHARE = 0.02;

/** Namespaces whose reconcilers have work left, with "" for the kinds that have none. */
type Backlog = ReadonlySet<string>;

interface Waiter {
  resolve(backlog: Backlog): void;
  reject(error: unknown): void;
}

export interface WriterOptions extends Omit<EngineOptions, "onWork" | "onError" | "onChange"> {
  readonly log: Logger;
  readonly audit?: AuditTrail;
  now(): number;
}

/**
 * The one writer. It lets the engine react to each change, commits all that has gathered in one
 * transaction, and only then answers callers and sends Assignments.
 *
 * A large change is reconciled in slices, with commits between them, and calls about other namespaces are answered
 * meanwhile. Assignments wait for the last slice: half-reconciled rules could lead to a slot that has changed hands.
 */
export class Writer {
  readonly #engine: Engine;
  readonly #stopping = new AbortController();
  #changes: Change[] = [];
  #waiters: Waiter[] = [];
  /** Who made `#changes`. */
  #calls: AuditedCall[] = [];
  #committing: Promise<void> | undefined;
  #scheduling: Promise<void> | undefined;
  #immediate: NodeJS.Immediate | undefined;
  #alarm: NodeJS.Timeout | undefined;
  #pausedUntil = 0;
  #backlogSinceMs: number | undefined;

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

  /**
   * Changes the fleet, or leaves it alone if `work` throws. Resolves when the change is on disk, and reconciled.
   * What `audited` returns is stored in the same commit.
   */
  async write<T>(work: (fleet: Fleet) => T, audited?: (result: T) => AuditedCall): Promise<T> {
    this.#refuseIfStopping();
    try {
      const earlier = this.#changes.length;
      const result = this.read((fleet) => fleet.transact(() => work(fleet)));
      // Even a write that changed nothing may rest on changes that are not on disk yet.
      if (this.#changes.length === 0 && !this.#committing) return result;
      const own = this.#changes.slice(earlier);
      if (audited && own.length > 0) this.#calls.push(audited(result));
      const isBehind = (backlog: Backlog): boolean =>
        backlog.size > 0 && own.some(({ before, after }) => backlog.has((after ?? before)?.metadata.namespace ?? ""));
      // The write is stored by then, whatever becomes of the later commits.
      if (isBehind(await this.#nextCommit())) await this.#commitWhile(isBehind).catch(() => {});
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
    await this.#commitWhile(({ size }) => size > 0);
    if (!this.#scheduling) return;
    await this.#scheduling;
    await this.#commitWhile(({ size }) => size > 0);
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    clearImmediate(this.#immediate);
    clearTimeout(this.#alarm);
    await Promise.all([this.#committing, this.#scheduling]);
    for (const { reject } of this.#waiters.splice(0))
      reject(new FleetError("unavailable", "the controller stopped; try again"));
  }

  async #commitWhile(isBehind: (backlog: Backlog) => boolean): Promise<void> {
    do this.#refuseIfStopping();
    while (isBehind(await this.#nextCommit()));
  }

  #refuseIfStopping(): void {
    if (this.#stopping.signal.aborted) throw new FleetError("unavailable", "the controller is stopping; try again");
  }

  #nextCommit(): Promise<Backlog> {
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
      let backlog = this.#reconcile();
      if (backlog.size === 0 && !this.#scheduling && this.#engine.needsScheduling()) {
        this.#scheduling = this.#schedule();
        backlog = this.#reconcile();
      }
      const hasWork = this.#changes.length > 0 || this.#waiters.length > 0 || this.dispatch.isStale;
      if (hasWork && !this.#committing) this.#committing = this.#commit(backlog);
    }
    this.#immediate = undefined;
    if (now >= this.#pausedUntil && this.#backlogSinceMs !== undefined) this.#wake();
    clearTimeout(this.#alarm);
    const wakeAt = now < this.#pausedUntil ? this.#pausedUntil : this.fleet.nextAlarm;
    this.#alarm = setTimeout(() => this.#wake(), Math.min(MAX_SLEEP_MS, wakeAt - now));
  }

  /** Runs the reconcilers for one slice. */
  #reconcile(): Backlog {
    const startMs = performance.now();
    const sinceMs = this.#backlogSinceMs ?? startMs;
    const pauseAt = startMs + Math.max(SLICE_MS, SLICE_SHARE * (startMs - sinceMs));
    const backlog = this.#engine.reconcile(() => performance.now() >= pauseAt);
    this.#backlogSinceMs = backlog.size > 0 ? sinceMs : undefined;
    return backlog;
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

  async #commit(backlog: Backlog): Promise<void> {
    const { fleet, watchCache } = this;
    const [changes, waiters] = [this.#changes.splice(0), this.#waiters.splice(0)];
    const store = this.options.audit?.storeFor(this.#calls.splice(0));
    const batch = backlog.size === 0 ? this.dispatch.prepare() : undefined;
    try {
      await (changes.length > 0 ? watchCache.commit(fleet.revision, changes, fleet.programs, store) : undefined);
      batch?.send();
      if (this.#changes.length === 0) fleet.programs.keepOnly(watchCache.programs());
      for (const { resolve } of waiters) resolve(backlog);
    } catch (error) {
      // Later changes may depend on those that failed, so they are reverted too.
      fleet.revert([...changes, ...this.#changes]);
      [this.#changes, this.#calls] = [[], []];
      batch?.discard();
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
