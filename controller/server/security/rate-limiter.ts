import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { FleetError } from "../../../base/fleet-error.ts";
import { inSlices, type Steps } from "../../../base/slices.ts";
import { TokenBucket } from "../../../base/token-bucket.ts";
import type { Caller } from "./credentials.ts";

/** A token that has been idle may spend its share of this long at once. */
const BURST_MS = 4000;
/** A tenant's dry run is cut off after this long, because other tenants' dry runs wait for it. */
const MAX_DRY_RUN_MS = 30_000;

export interface Call {
  readonly caller: Caller;
  /** The signal is read only when the call must wait, because a direct route makes it on demand. */
  readonly context: { readonly signal: AbortSignal };
}

interface Account {
  readonly timeMs: TokenBucket;
  readonly dryRuns: LimitFunction;
}

/**
 * Keeps each token but an admin's to a share of the controller's time. The Authorizer counts calls before their cost is
 * known; this charges what they took. A token in debt waits and is not refused, so a large apply can be followed by a wait.
 */
export class RateLimiter {
  readonly #accounts = new WeakMap<Caller, Account>();
  readonly #dryRuns = { admins: pLimit(1), others: pLimit(1) };

  constructor(private readonly share: number) {}

  /** Runs `work` and charges for its synchronous part. Time that it spends awaiting is free. */
  run<T>(call: Call, work: () => Promise<T>): Promise<T> {
    if (call.caller.role === "admin") return work();
    const account = this.#accountOf(call.caller);
    return this.#inCredit(account, call, () => {
      const startMs = performance.now();
      try {
        return work();
      } finally {
        account.timeMs.take(performance.now() - startMs);
      }
    });
  }

  /** Runs long work in slices, within `run`, which charges for the first. It ends early if the caller hangs up. */
  inSlices<T>({ caller, context }: Call, steps: Steps<T>): Promise<Awaited<T>> {
    let signal: AbortSignal | undefined;
    return inSlices(steps, (slice) => {
      signal ??= context.signal;
      if (signal.aborted) throw outOfTime();
      const startMs = performance.now();
      try {
        slice();
      } finally {
        this.charge(caller, performance.now() - startMs);
      }
    });
  }

  /** Charges for work that is done already, and says for how many ms the caller should be given no more. */
  charge(caller: Caller, spentMs: number): number {
    if (caller.role === "admin") return 0;
    const { timeMs } = this.#accountOf(caller);
    const levelMs = timeMs.refill() - spentMs;
    timeMs.take(spentMs);
    return Math.max(0, -levelMs / this.share);
  }

  /** Charges for each message of a stream as `run` does for a call. */
  async *stream<T>(call: Call, source: AsyncGenerator<T>): AsyncGenerator<T> {
    const step = (): Promise<IteratorResult<T>> => this.run(call, () => source.next());
    try {
      for (let next = await step(); !next.done; next = await step()) yield next.value;
    } finally {
      await source.return(undefined);
    }
  }

  /**
   * Each dry run holds a copy of the fleet, so only two run at once: one for admins and one for everyone else.
   * Other tokens take turns, and are charged for the whole length of the run.
   */
  dryRun<T>(call: Call, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal } = call.context;
    if (call.caller.role === "admin")
      return until(signal, () => inTurn(this.#dryRuns.admins, signal, () => work(signal)));
    const account = this.#accountOf(call.caller);
    const charged = async (): Promise<T> => {
      const startMs = performance.now();
      account.timeMs.refill();
      // Node 20 collects an AbortSignal.timeout that only AbortSignal.any refers to.
      const late = new AbortController();
      const timer = setTimeout(() => late.abort(), MAX_DRY_RUN_MS);
      try {
        return await until(AbortSignal.any([signal, late.signal]), work);
      } finally {
        clearTimeout(timer);
        account.timeMs.take(performance.now() - startMs);
      }
    };
    const queued = (): Promise<T> => inTurn(this.#dryRuns.others, signal, charged);
    // `run` has just checked the caller's credit, which needs another check only after one of its own dry runs.
    const isBehindOwn = account.dryRuns.activeCount + account.dryRuns.pendingCount > 0;
    const next = isBehindOwn ? () => this.#inCredit(account, call, queued) : queued;
    return until(signal, () => inTurn(account.dryRuns, signal, next));
  }

  /** Waits until a token is out of debt. `work` starts in the same turn, so the next waiting call sees what it spent. */
  async #inCredit<T>({ timeMs }: Account, { context }: Call, work: () => Promise<T>): Promise<T> {
    for (let signal: AbortSignal | undefined; timeMs.refill() < 0; ) {
      signal ??= context.signal;
      await until(signal, () => sleep(Math.max(0, -timeMs.refill() / this.share), undefined, { signal }));
    }
    return work();
  }

  #accountOf(caller: Caller): Account {
    const account = this.#accounts.get(caller) ?? {
      timeMs: new TokenBucket(this.share, BURST_MS * this.share),
      dryRuns: pLimit(1),
    };
    this.#accounts.set(caller, account);
    return account;
  }
}

/** Runs `work` under a mutex. A call that aborts while it waits rejects at once, and lets go of its request. */
function inTurn<T>(mutex: LimitFunction, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  let waiting: typeof work | undefined = work;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const leave = (): void => {
      waiting = undefined;
      reject(signal.reason);
    };
    signal.addEventListener("abort", leave);
    mutex(() => {
      signal.removeEventListener("abort", leave);
      return waiting?.().then(resolve);
    }).catch(reject);
  });
}

/** Runs `work`, and turns an abort into `deadline_exceeded`, so that it is not logged as the controller's failure. */
async function until<T>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  try {
    signal.throwIfAborted();
    return await work(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    throw outOfTime();
  }
}

const outOfTime = (): FleetError =>
  new FleetError("deadline_exceeded", "this call ran out of time; ask for less at once");
