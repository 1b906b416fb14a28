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
 * Of messages that the switch has yet to read: at the first figure NFs' senders wait, so that probes stay near the
 * front. At the second their messages are dropped, so that probes always find room.
 */
const [WAIT_BACKLOG, DROP_BACKLOG] = [64, 768];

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
    const isAdmitted = bucket.refill() > -MAX_DEBT && this.backlog() < DROP_BACKLOG;
    const price = Math.max(1, ((this.#waiting + 1) * MAX_NF_RATE) / MAX_SWITCH_RATE);
    if (isAdmitted) bucket.take(price * Math.max(1, Math.ceil(bytes / BYTES_PER_TOKEN)));
    if (this.#mustWait(bucket)) share.wait ??= this.#recover(share);
    return isAdmitted;
  }

  #mustWait(bucket: TokenBucket): boolean {
    return bucket.refill() < 0 || this.backlog() >= WAIT_BACKLOG;
  }

  async #recover(share: Share): Promise<void> {
    this.#waiting++;
    do await sleep(1);
    while (this.#mustWait(share.bucket));
    this.#waiting--;
    share.wait = undefined;
  }
}
