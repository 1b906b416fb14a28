import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../../base/fleet-error.ts";
import type { Caller } from "./credentials.ts";
import { Line } from "./line.ts";

/** A token that has been idle may spend its share of this long at once. */
const BURST_MS = 4000;
/** Others wait while a dry run goes on. */
const MAX_DRY_RUN_MS = 30_000;

export interface Call {
  readonly caller: Caller;
  /** Its signal is asked for only when the call must wait, since a shortcut makes it on demand. */
  readonly context: { readonly signal: AbortSignal };
}

interface Account {
  creditMs: number;
  creditedAtMs: number;
  readonly dryRuns: Line;
}

/**
 * Keeps each token but an admin's to a share of the controller's time. The Authorizer counts calls before their cost is
 * known; this charges what they took. A token in debt waits and is not refused, so a large apply can be followed by a wait.
 */
export class RateLimiter {
  readonly #accounts = new WeakMap<Caller, Account>();
  readonly #dryRuns = { admins: new Line(), others: new Line() };

  constructor(private readonly share: number) {}

  /** Charges the time until `work` returns, and so none of what it goes on to wait for. */
  run<T>(call: Call, work: () => Promise<T>): Promise<T> {
    if (call.caller.role === "admin") return work();
    const account = this.#accountOf(call.caller);
    return this.#inCredit(account, call, () => {
      const startMs = performance.now();
      try {
        return work();
      } finally {
        account.creditMs -= performance.now() - startMs;
      }
    });
  }

  /** Makes each step of a stream a `run`. */
  async *stream<T>(call: Call, source: AsyncGenerator<T>): AsyncGenerator<T> {
    const step = (): Promise<IteratorResult<T>> => this.run(call, () => source.next());
    try {
      for (let next = await step(); !next.done; next = await step()) yield next.value;
    } finally {
      await source.return(undefined);
    }
  }

  /**
   * Each dry run holds a copy of the fleet, so admins have one at a time, and all others one between them. Their
   * tokens take turns, and are charged from its start to its end.
   */
  dryRun<T>(call: Call, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal } = call.context;
    if (call.caller.role === "admin") return until(signal, () => this.#dryRuns.admins.join(signal, () => work(signal)));
    const account = this.#accountOf(call.caller);
    const charged = async (): Promise<T> => {
      const startMs = performance.now();
      this.#credit(account);
      // Node 20 collects an AbortSignal.timeout that only AbortSignal.any refers to.
      const late = new AbortController();
      const timer = setTimeout(() => late.abort(), MAX_DRY_RUN_MS);
      try {
        return await until(AbortSignal.any([signal, late.signal]), work);
      } finally {
        clearTimeout(timer);
        account.creditMs -= performance.now() - startMs;
      }
    };
    const inTurn = (): Promise<T> => this.#inCredit(account, call, () => this.#dryRuns.others.join(signal, charged));
    return until(signal, () => account.dryRuns.join(signal, inTurn));
  }

  /** `work` starts in the same turn as the check, so of the calls that wait together, each sees what the last one spent. */
  async #inCredit<T>(account: Account, { context }: Call, work: () => Promise<T>): Promise<T> {
    for (let signal: AbortSignal | undefined; this.#credit(account) < 0; ) {
      signal ??= context.signal;
      await until(signal, () => sleep(-account.creditMs / this.share, undefined, { signal }));
    }
    return work();
  }

  #credit(account: Account): number {
    const nowMs = performance.now();
    account.creditMs = Math.min(BURST_MS * this.share, account.creditMs + (nowMs - account.creditedAtMs) * this.share);
    account.creditedAtMs = nowMs;
    return account.creditMs;
  }

  #accountOf(caller: Caller): Account {
    const account = this.#accounts.get(caller) ?? { creditMs: Infinity, creditedAtMs: 0, dryRuns: new Line() };
    this.#accounts.set(caller, account);
    return account;
  }
}

/** An abort is no fault of the controller's, so it becomes a refusal and is not logged. */
async function until<T>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  try {
    signal.throwIfAborted();
    return await work(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    throw new FleetError("deadline_exceeded", "this call ran out of time; ask for less at once");
  }
}
