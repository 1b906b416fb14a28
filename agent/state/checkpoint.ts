import { create } from "@bufbuild/protobuf";
import { packUpdates } from "../../p4/entries/pack.ts";
import { applyPages, type Image } from "../../p4/registers/image.ts";
import type { Entity } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { type StatePart, type WrittenPart, WrittenPartSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { putOf, unpackUpdates } from "../written/journal.ts";
import { replay } from "../written/written-nf.ts";

/** Reads one part of a donor's state: what follows these cursors, or has changed since. */
export type ReadPart = (read: { cursor: string; writtenCursor: string }) => Promise<StatePart>;

/** What a donor's clients have written, as of its `latest` part. */
interface Written {
  readonly entities: Map<string, Entity>;
  readonly p4info: Uint8Array;
  readonly latest: WrittenPart;
}

/**
 * One donor's state in the agent's memory: its registers, its clock and what its clients wrote. Each refresh brings only
 * what has changed, and takes effect whole or not at all, so a donor that dies in the middle leaves the one before.
 */
export class Checkpoint {
  readonly image: Image = new Map();
  /** Rises whenever `image` changes. */
  version = 0;
  /** When the last refresh began, on `performance.now()`. No cell is older. Undefined until one has ended. */
  takenAtMs: number | undefined;
  #cursor = "";
  #clock = { us: 0, atMs: 0 };
  #written: Written | undefined;
  /** The parts that the last refresh brought of that, and the cursor that they follow. */
  #writtenChanges = { after: "", parts: [] as WrittenPart[] };

  /** The donor's clock as it would read now, in microseconds. */
  get clockUs(): number {
    return this.#clock.us + Math.round(1000 * (performance.now() - this.#clock.atMs));
  }

  async refresh(read: ReadPart): Promise<void> {
    const askedMs = performance.now();
    const after = this.#written?.latest.cursor ?? "";
    let last = await read({ cursor: this.#cursor, writtenCursor: after });
    const parts = [last];
    while (last.more) {
      last = await read({ cursor: last.cursor, writtenCursor: last.written?.cursor ?? "" });
      parts.push(last);
    }

    for (const { first, registers, written } of parts) {
      if (first) this.image.clear();
      if (first || registers.some(({ pages }) => pages.length > 0)) this.version++;
      applyPages(this.image, registers);
      this.#written = written && withPart(this.#written, written);
    }
    this.#writtenChanges = { after, parts: parts.flatMap(({ written }) => written ?? []) };
    this.#clock = { us: Number(last.clockUs), atMs: performance.now() };
    [this.#cursor, this.takenAtMs] = [last.cursor, askedMs];
  }

  /** The parts that bring a copy at `cursor` up to this checkpoint. Undefined stands for a donor that has had no client. */
  writtenAfter(cursor: string): readonly (WrittenPart | undefined)[] {
    if (!this.#written) return [undefined];
    const { entities, p4info, latest } = this.#written;
    if (cursor === this.#writtenChanges.after) return this.#writtenChanges.parts;
    if (cursor === latest.cursor) return [];
    return [create(WrittenPartSchema, { ...latest, p4info, updates: packUpdates([...entities.values()].map(putOf)) })];
  }
}

/** A part with a P4Info starts again from nothing. */
function withPart(before: Written | undefined, part: WrittenPart): Written | undefined {
  const base = part.p4info ? { entities: new Map<string, Entity>(), p4info: part.p4info } : before;
  return base && { entities: replay(base.entities, unpackUpdates(part.updates)), p4info: base.p4info, latest: part };
}
