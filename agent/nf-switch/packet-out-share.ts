import { setTimeout as sleep } from "node:timers/promises";
import { MAX_NF_RATE, MAX_SWITCH_RATE } from "../fabric/shares.ts";

/** BMv2's queues hold 64 packets, so this many at once overflow none. */
const BURST = 32;
/** A large packet costs one token for each this many bytes. */
const BYTES_PER_TOKEN = 2048;
/** A sender that does not wait when it is told to has its messages dropped, once it owes this many tokens. */
const MAX_DEBT = 256;
/** While this many messages wait for the switch to read them, NFs' senders wait too, so that probes stay near the front. */
const MAX_BACKLOG = 64;

/** One NF's token bucket. `wait` is there while its sender should send no more. */
export interface Bucket {
  tokens: number;
  filledAtMs: number;
  wait?: Promise<void> | undefined;
}

export const fullBucket = (): Bucket => ({ tokens: BURST, filledAtMs: performance.now() });

/** Shares the stream to a switch among its NFs' controllers. Those that are past their shares split the switch's rate. */
export class PacketOutShares {
  #waiting = 0;

  /** `backlog` tells how many messages the switch has yet to read. */
  constructor(private readonly backlog: () => number) {}

  /** Charges a message, and returns whether it may be sent. */
  charge(bucket: Bucket, bytes: number): boolean {
    this.#refill(bucket);
    const isAdmitted = bucket.tokens > -MAX_DEBT && this.backlog() < MAX_BACKLOG + MAX_DEBT;
    if (isAdmitted) bucket.tokens -= Math.max(1, Math.ceil(bytes / BYTES_PER_TOKEN));
    if (this.#mustWait(bucket)) bucket.wait ??= this.#recover(bucket);
    return isAdmitted;
  }

  #mustWait({ tokens }: Bucket): boolean {
    return tokens < 0 || this.backlog() >= MAX_BACKLOG;
  }

  #refill(bucket: Bucket): void {
    const nowMs = performance.now();
    const perMs = Math.min(MAX_NF_RATE, MAX_SWITCH_RATE / Math.max(1, this.#waiting)) / 1000;
    bucket.tokens = Math.min(BURST, bucket.tokens + (nowMs - bucket.filledAtMs) * perMs);
    bucket.filledAtMs = nowMs;
  }

  async #recover(bucket: Bucket): Promise<void> {
    this.#waiting++;
    do {
      await sleep(1);
      this.#refill(bucket);
    } while (this.#mustWait(bucket));
    this.#waiting--;
    bucket.wait = undefined;
  }
}
