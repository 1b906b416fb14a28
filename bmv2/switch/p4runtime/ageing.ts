import type { Entry } from "../datapath/match-table.ts";

/** How often BMv2 looks for idle entries. */
export const SWEEP_MS = 1000;

const NS_PER_MS = 1_000_000n;

/** The idle timeouts of one table's entries, which BMv2 keeps in whole milliseconds. */
export class Ageing {
  private readonly timeoutsMs = new Map<Entry, number>();
  private reported = new Set<Entry>();

  constructor(private readonly nowUs: () => number) {}

  /** Starts an entry's time afresh. With no timeout it never becomes idle. */
  restart(entry: Entry, timeoutNs: bigint): void {
    entry.hitAtUs = this.nowUs();
    if (timeoutNs >= NS_PER_MS) this.timeoutsMs.set(entry, Number(timeoutNs / NS_PER_MS));
    else this.forget(entry);
  }

  forget(entry: Entry): void {
    this.timeoutsMs.delete(entry);
  }

  /** BMv2 derives this from the time that is left, so it stops at the timeout, and is 0 for an entry with none. */
  sinceLastHitNs(entry: Entry): bigint {
    return BigInt(Math.min(this.idleMs(entry), this.timeoutsMs.get(entry) ?? 0)) * NS_PER_MS;
  }

  /** The idle entries, but for those that the last sweep returned. So one that stays idle is in every second sweep. */
  sweep(): Entry[] {
    const idle: Entry[] = [];
    for (const [entry, timeoutMs] of this.timeoutsMs) {
      if (this.idleMs(entry) >= timeoutMs && !this.reported.has(entry)) idle.push(entry);
    }
    this.reported = new Set(idle);
    return idle;
  }

  private idleMs({ hitAtUs }: Entry): number {
    return Math.floor((this.nowUs() - hitAtUs) / 1000);
  }
}
