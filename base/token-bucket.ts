/** A token bucket that starts full. It can be overdrawn, because the cost of some work is known only afterwards. */
export class TokenBucket {
  #level = Infinity;
  #refilledMs = 0;

  constructor(
    private readonly perMs: number,
    private readonly capacity: number,
  ) {}

  /** Adds what has accrued since the last refill, and returns the level, which is negative while it is overdrawn. */
  refill(): number {
    const nowMs = performance.now();
    this.#level = Math.min(this.capacity, this.#level + (nowMs - this.#refilledMs) * this.perMs);
    this.#refilledMs = nowMs;
    return this.#level;
  }

  take(amount: number): void {
    this.#level -= amount;
  }
}
