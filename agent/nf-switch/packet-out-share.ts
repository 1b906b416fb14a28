import { setTimeout as sleep } from "node:timers/promises";
import { TokenBucket } from "../../base/token-bucket.ts";
import { MAX_NF_RATE, MAX_SWITCH_RATE } from "../fabric/shares.ts";

/*
 * Packet-outs go down the same stream as probes, into the same input queue of the switch. So each NF has a rate, and
 * also a window, since a busy switch takes fewer than any rate allows. Messages are numbered, and every few are followed
 * by a marker with the latest number. The switch echoes it once it has taken all that came before.
 */

/** BMv2's queues hold 64 packets, so this many at once overflow none. */
const BURST = 32;
/** A large packet costs one token for each this many bytes. */
const BYTES_PER_TOKEN = 2048;
/** How many messages of one NF the switch may have yet to take, before their sender waits. */
const WINDOW = 32;
/** A sender that does not wait when it is told to has its messages dropped, this far past its rate or its window. */
const MAX_EXCESS = 128;
/** With this many messages unsent, no NF's are added, so that probes find room. */
const MAX_BACKLOG = 768;
const MESSAGES_PER_MARKER = 16;
/** A marker may be lost, so a sender that waits has another sent this often. It is let go on if none comes back. */
const [REPEAT_MS, GIVE_UP_MS] = [100, 3000];

/** One NF's share of the stream to its switch. */
export interface Share {
  readonly bucket: TokenBucket;
  /** The numbers of its messages that the switch is not known to have taken. */
  readonly inFlight: number[];
  /** There while its sender should send no more. */
  wait?: Promise<void> | undefined;
}

export const createShare = (): Share => ({ bucket: new TokenBucket(MAX_NF_RATE / 1000, BURST), inFlight: [] });

/** The stream to the switch. With no `mark`, a message counts as taken once it has been sent. */
export interface Outlet {
  /** How many messages wait to be sent. */
  backlog(): number;
  mark?: ((number: number) => void) | undefined;
}

/** Shares the stream to a switch among its NFs' controllers. Those that are past their shares split the switch's rate. */
export class PacketOutShares {
  #waiting = 0;
  #sent = 0;
  #echoed = 0;
  #markedAtMs = 0;

  constructor(private readonly outlet: Outlet) {}

  /** Calls `send` for a message of `bytes`, or returns false if that must be dropped. */
  offer(share: Share, bytes: number, send: () => void): boolean {
    const hasRoom = this.#inFlight(share) < WINDOW + MAX_EXCESS && this.outlet.backlog() < MAX_BACKLOG;
    const isAdmitted = hasRoom && share.bucket.refill() > -MAX_EXCESS;
    if (isAdmitted) {
      const price = Math.max(1, ((this.#waiting + 1) * MAX_NF_RATE) / MAX_SWITCH_RATE);
      share.bucket.take(price * Math.max(1, Math.ceil(bytes / BYTES_PER_TOKEN)));
      share.inFlight.push(++this.#sent);
      send();
      if (this.#sent % MESSAGES_PER_MARKER === 0) this.#mark();
    }
    if (this.#mustWait(share)) share.wait ??= this.#recover(share);
    return isAdmitted;
  }

  /** Takes a marker that has come back. One with a number not yet given out was an earlier agent's. */
  echoed(number: number): void {
    if (number <= this.#sent) this.#echoed = Math.max(this.#echoed, number);
  }

  #mark(): void {
    this.#markedAtMs = performance.now();
    this.outlet.mark?.(this.#sent);
  }

  #inFlight({ inFlight }: Share): number {
    const taken = this.outlet.mark ? this.#echoed : this.#sent - this.outlet.backlog();
    while ((inFlight[0] ?? Infinity) <= taken) inFlight.shift();
    return inFlight.length;
  }

  #mustWait(share: Share): boolean {
    return share.bucket.refill() < 0 || this.#inFlight(share) >= WINDOW;
  }

  async #recover(share: Share): Promise<void> {
    const startMs = performance.now();
    this.#waiting++;
    do {
      await sleep(1);
      if (performance.now() - this.#markedAtMs > REPEAT_MS) this.#mark();
      if (performance.now() - startMs > GIVE_UP_MS) share.inFlight.length = 0;
    } while (this.#mustWait(share));
    this.#waiting--;
    share.wait = undefined;
  }
}
