/** Messages for one reader. A later message replaces an unread one with the same key, which bounds the mailbox. */
export class Mailbox<T> {
  readonly #unread = new Map<string, T>();
  #wake: (() => void) | undefined;
  #isClosed = false;

  put(key: string, message: T): void {
    this.#unread.set(key, message);
    this.#wake?.();
  }

  unread(key: string): T | undefined {
    return this.#unread.get(key);
  }

  withdraw(key: string): void {
    this.#unread.delete(key);
  }

  close(): void {
    this.#isClosed = true;
    this.#wake?.();
  }

  /** Yields all that is unread, whenever there is any, until the mailbox is closed or the signal aborted. */
  async *read(signal: AbortSignal): AsyncGenerator<T[]> {
    signal.addEventListener("abort", () => this.close(), { once: true });
    while (!this.#isClosed && !signal.aborted) {
      const messages = [...this.#unread.values()];
      this.#unread.clear();
      if (messages.length > 0) yield messages;
      else
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
    }
  }
}
