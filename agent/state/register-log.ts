import { randomUUID } from "node:crypto";
import { emptyImage, type Image, type Pages, packPages, type RegisterShape } from "../../p4/registers/image.ts";

const PART_BYTES = 1 << 20;
/** What a page costs in a part beside its records. */
const PAGE_OVERHEAD_BYTES = 4;

export interface Part {
  readonly registers: Pages[];
  readonly first: boolean;
  readonly more: boolean;
  readonly cursor: string;
}

/** An image of an NF's registers that knows when each page last changed, so that any number of readers can follow it. */
export class RegisterLog {
  readonly image: Image;
  /** Tells this log's cursors from those of the logs before it. */
  readonly #epoch = randomUUID();
  /** The least recently changed page comes first. */
  readonly #changes = new Map<string, { name: string; page: number; version: number }>();
  #version = 0;

  constructor(shapes: readonly RegisterShape[]) {
    this.image = emptyImage(shapes);
  }

  /** With no records, the page is all zeros. */
  setPage(name: string, page: number, records: Buffer | undefined): void {
    const pages = this.image.get(name)?.pages;
    const held = pages?.get(page);
    if (!pages || held === records || (held && records?.equals(held))) return;
    if (records) pages.set(page, records);
    else pages.delete(page);
    this.#changes.delete(`${page} ${name}`);
    this.#changes.set(`${page} ${name}`, { name, page, version: ++this.#version });
  }

  /** Whether a cursor asks for the rest of what its reader has begun, so that the switch need not be read again. */
  isMidway(cursor: string): boolean {
    return cursor.startsWith(this.#epoch) && cursor.endsWith(" more");
  }

  /** The pages that have changed since `cursor`, as many as fit. */
  partAfter(cursor: string): Part {
    const [epoch, seen] = cursor.split(" ");
    const first = epoch !== this.#epoch;
    const chosen = new Map([...this.image.keys()].map((name) => [name, [] as number[]]));
    let [last, bytes] = [first ? 0 : Number(seen), 0];
    for (const { name, page, version } of this.#changes.values()) {
      if (version <= last) continue;
      if (bytes >= PART_BYTES) break;
      chosen.get(name)?.push(page);
      bytes += PAGE_OVERHEAD_BYTES + (this.image.get(name)?.pages.get(page)?.length ?? 0);
      last = version;
    }
    const more = last < this.#version;
    const registers = [...this.image.values()].map((register) => packPages(register, chosen.get(register.name)));
    return { registers, first, more, cursor: `${this.#epoch} ${last}${more ? " more" : ""}` };
  }
}
