/** Work whose reads are noted, so that it can be done again when one of them changes. */
export interface Reader {
  topics: string[];
  wake(): void;
}

/** Remembers who has read what. It is why the cost of a change follows the change, and not the fleet. */
export class Tracker {
  /** Most topics have one reader, which is kept without a Set around it. */
  readonly #readers = new Map<string, Reader | Set<Reader>>();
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
      // An array that has been pushed to keeps room for 16 more, and there is one for every job.
      if (reader && reader.topics.length > 0) reader.topics = reader.topics.slice();
    }
  }

  read(topic: string): void {
    const reader = this.#current;
    if (!reader) return;
    const readers = this.#readers.get(topic);
    if (readers instanceof Set ? readers.has(reader) : readers === reader) return;
    if (readers instanceof Set) readers.add(reader);
    else this.#readers.set(topic, readers ? new Set([readers, reader]) : reader);
    reader.topics.push(topic);
  }

  touch(topic: string): void {
    const readers = this.#readers.get(topic);
    if (readers instanceof Set) for (const reader of readers) reader.wake();
    else readers?.wake();
  }

  readersOf(topic: string): Iterable<Reader> {
    const readers = this.#readers.get(topic);
    return readers instanceof Set ? readers : readers ? [readers] : [];
  }

  isRead(topic: string): boolean {
    return this.#readers.has(topic);
  }

  forget(reader: Reader): void {
    for (const topic of reader.topics) {
      const readers = this.#readers.get(topic);
      const wasLast = readers instanceof Set ? readers.delete(reader) && readers.size === 0 : readers === reader;
      if (wasLast) this.#readers.delete(topic);
    }
    reader.topics = [];
  }
}
