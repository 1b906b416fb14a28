import { randomUUID } from "node:crypto";
import { packUpdates } from "../../p4/entries/pack.ts";
import type { Update } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

const UPDATES_PER_PART = 2000;
/** A reader that falls this far behind starts again, so that one which has gone costs little memory. */
const MAX_BACKLOG = 100_000;

/** An NF's written entities for one agent that copies them: all of them, and then each change in order. */
export class Feed {
  /** Tells this feed's cursors from those of the feeds before it. */
  readonly #epoch = randomUUID();
  readonly #maxLength: number;
  #unread: Update[];
  /** How many updates the reader is known to have. */
  #position = 0;

  constructor(records: Update[]) {
    this.#unread = records;
    this.#maxLength = records.length + MAX_BACKLOG;
  }

  /** Returns false if the feed is to be given up. */
  add(updates: readonly Update[]): boolean {
    return this.#unread.push(...updates) <= this.#maxLength;
  }

  continues(cursor: string): boolean {
    const [epoch, position] = cursor.split(" ");
    return epoch === this.#epoch && Number(position) >= this.#position;
  }

  /** What follows `cursor`, or with none the first part. */
  partAfter(cursor: string | undefined): { updates: Uint8Array; more: boolean; cursor: string } {
    const position = Number(cursor?.split(" ")[1] ?? 0);
    [this.#unread, this.#position] = [this.#unread.slice(position - this.#position), position];
    const some = this.#unread.slice(0, UPDATES_PER_PART);
    const more = some.length < this.#unread.length;
    return { updates: packUpdates(some), more, cursor: `${this.#epoch} ${position + some.length}` };
  }
}
