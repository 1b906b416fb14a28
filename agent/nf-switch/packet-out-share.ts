import { setTimeout as sleep } from "node:timers/promises";
import { TokenBucket } from "../../base/token-bucket.ts";
import { MAX_NF_RATE, MAX_SWITCH_RATE } from "../fabric/shares.ts";

/** BMv2's queues hold 64 packets, so this many at once overflow none. */
const BURST = 32;
/** A large packet costs one token for each this many bytes. */
const BYTES_PER_TOKEN = 2048;
/** A sender that does not wait when it is told to has its messages dropped, once it owes this many tokens. */
const MAX_DEBT = 128;
/**
 * Bounds on the messages that the switch has yet to read. At the first, NFs' senders wait, so that probes stay near the
 * front. At the others messages are dropped: first of those that were told to wait, and then of all, to leave probes room.
 */
const MAX_BACKLOG = { toGoOn: 64, waiting: 256, others: 768 };

/** One NF's share of the stream to its switch. `wait` is there while its sender should send no more. */
export interface Share {
  readonly bucket: TokenBucket;
  wait?: Promise<void> | undefined;
}

export const createShare = (): Share => ({ bucket: new TokenBucket(MAX_NF_RATE / 1000, BURST) });

/** Shares the stream to a switch among its NFs' controllers. Those that are past their shares split the switch's rate. */
export class PacketOutShares {
  #waiting = 0;

  /** `backlog` tells how many messages the switch has yet to read. */
  constructor(private readonly backlog: () => number) {}

  /** Charges a message, and returns whether it may be sent. */
  charge(share: Share, bytes: number): boolean {
    const { bucket } = share;
    const tokens = bucket.refill();
    const isAdmitted = tokens > -MAX_DEBT && this.backlog() < MAX_BACKLOG[share.wait ? "waiting" : "others"];
    const price = Math.max(1, ((this.#waiting + 1) * MAX_NF_RATE) / MAX_SWITCH_RATE);
    if (isAdmitted) bucket.take(price * Math.max(1, Math.ceil(bytes / BYTES_PER_TOKEN)));
    if (this.#mustWait(bucket)) share.wait ??= this.#recover(share);
    return isAdmitted;
  }

  #mustWait(bucket: TokenBucket): boolean {
    return bucket.refill() < 0 || this.backlog() >= MAX_BACKLOG.toGoOn;
  }

  async #recover(share: Share): Promise<void> {
    this.#waiting++;
    do await sleep(1);
    while (this.#mustWait(share.bucket));
    this.#waiting--;
    share.wait = undefined;
  }
}
