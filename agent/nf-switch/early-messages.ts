/** A forwarder learns of a move and dials again well within this. */
const MAX_WAIT_MS = 3000;
/** Together, about what a client's window takes at once. */
const MAX_MESSAGES = 2048;
const MAX_BYTES = 768 << 10;

/** Keeps what an NF says to its controller just after a move, until the controller's stream has followed it here. */
export class EarlyMessages {
  readonly #deliveries: (() => void)[] = [];
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;
  #isOver = false;

  /** Puts off a delivery, unless the wait is over or there is no room. */
  defer(deliver: () => void, bytes: number): boolean {
    if (this.#isOver || this.#deliveries.length >= MAX_MESSAGES || this.#bytes + bytes > MAX_BYTES) return false;
    this.#deliveries.push(deliver);
    this.#bytes += bytes;
    this.#timer ??= setTimeout(() => this.release(), MAX_WAIT_MS).unref();
    return true;
  }

  /** Makes the deliveries, whether or not anyone listens by now. */
  release(): void {
    this.#isOver = true;
    clearTimeout(this.#timer);
    for (const deliver of this.#deliveries.splice(0)) deliver();
  }
}
