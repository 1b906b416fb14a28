/** Work that is done one piece at a time, in the order in which it came. */
export class Line {
  /** The first is at work. */
  readonly #members = new Set<() => void>();

  /** One whose signal aborts while it waits leaves at once, so the line does not keep its request in memory. */
  async join<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    let wake = (): void => {};
    const woken = new Promise<void>((resolve) => {
      wake = () => resolve();
    });
    this.#members.add(wake);
    signal.addEventListener("abort", wake);
    try {
      if (this.#members.size > 1) await woken;
      signal.throwIfAborted();
      return await work();
    } finally {
      signal.removeEventListener("abort", wake);
      this.#members.delete(wake);
      const [first] = this.#members;
      first?.();
    }
  }
}
