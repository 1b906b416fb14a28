/** Work whose reads are noted, so that it can be done again when one of them changes. */
export interface Reader {
  topics: string[];
  wake(): void;
}

/** Remembers who has read what. It is why the cost of a change follows the change, and not the fleet. */
export class Tracker {
  readonly #readers = new Map<string, Set<Reader>>();
  #current: Reader | undefined;

  /** Runs `work`, whose reads replace those that `reader` made before. With no reader they are not noted. */
  track<T>(reader: Reader | undefined, work: () => T): T {
    const outer = this.#current;
    if (reader) this.forget(reader);
    this.#current = reader;
    try {
      return work();
    } finally {
      this.#current = outer;
    }
  }

  read(topic: string): void {
    const reader = this.#current;
    if (!reader) return;
    const readers = this.#readers.get(topic) ?? new Set();
    if (readers.has(reader)) return;
    this.#readers.set(topic, readers.add(reader));
    reader.topics.push(topic);
  }

  touch(topic: string): void {
    for (const reader of this.#readers.get(topic) ?? []) reader.wake();
  }

  isRead(topic: string): boolean {
    return this.#readers.has(topic);
  }

  forget(reader: Reader): void {
    for (const topic of reader.topics) {
      const readers = this.#readers.get(topic);
      if (readers?.delete(reader) && readers.size === 0) this.#readers.delete(topic);
    }
    reader.topics = [];
  }
}
