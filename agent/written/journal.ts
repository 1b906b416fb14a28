import { closeSync, ftruncateSync, openSync, writeFile } from "node:fs";
import { mkdir, open, readdir, readFile, rename, rm, truncate } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { crc32 } from "node:zlib";
import { fromBinary } from "@bufbuild/protobuf";
import pLimit from "p-limit";
import { z } from "zod";
import { packUpdates } from "../../p4/entries/pack.ts";
import {
  type Entity,
  type Update,
  Update_Type,
  UpdateSchema,
  WriteRequestSchema,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { syncFolder } from "../data-folder.ts";

/*
 * What an NF's clients have written, as a file to which each change is appended. After a first line with the format
 * come frames: the payload's length, a CRC of that length, a CRC of the payload, and the payload. Its first byte is H
 * for a Header in JSON, of which the last counts, or U for packed updates. A frame that a crash cut short was never
 * acknowledged, and is dropped. When most of the file is out of date, it is written anew.
 */

const FORMAT = 1;
const FIRST_LINE = `p4fleet written ${FORMAT}\n`;
const FRAME_HEAD_BYTES = 12;
const UPDATES_PER_FRAME = 1000;
/** A file may have this many records beyond twice its entities. A header is as large as many updates. */
const [SLACK_RECORDS, HEADER_RECORDS] = [10_000, 100];

const writeToFile = promisify(writeFile);

/** The life of an NF whose only clients have been viewers. It has no state of theirs to carry or to lose. */
export const NO_LIFE = "";

const header = z.object({
  life: z.string(),
  cookie: z.codec(z.string().regex(/^\d+$/), z.bigint(), { decode: BigInt, encode: String }).optional(),
  /** The digest of the program whose ids the updates have, and its packed P4Info. */
  program: z.string(),
  p4info: z.base64(),
  /** The id of the Transfer that brought the entities here. */
  origin: z.string().optional(),
  /** Set until that Transfer is done. */
  staged: z.literal(true).optional(),
});
export type Header = z.infer<typeof header>;

/** An entity as it now is, or the key of one that has gone. Both are under the program's own ids. */
export const putOf = (entity: Entity): Update => ({
  $typeName: UpdateSchema.typeName,
  type: Update_Type.MODIFY,
  entity,
});
export const removeOf = (entity: Entity): Update => ({ ...putOf(entity), type: Update_Type.DELETE });

export const unpackUpdates = (bytes: Uint8Array): Update[] => fromBinary(WriteRequestSchema, bytes).updates;

/** Its calls take effect in order, and resolve when they are on disk. */
export class Journal {
  readonly #file: string;
  readonly #mutex = pLimit(1);
  /** Undefined while the file is missing, or lacks a change. It must then be rewritten. */
  #bytes: number | undefined;
  #records = 0;
  #isRemoved = false;

  constructor(folder: string, uid: string) {
    this.#file = join(folder, Buffer.from(uid).toString("hex"));
  }

  get isBehind(): boolean {
    return this.#bytes === undefined;
  }

  isBloated(entities: number): boolean {
    return this.#records > 2 * entities + SLACK_RECORDS;
  }

  /** Undefined if the file is damaged. It throws if a newer release wrote it. */
  async read(): Promise<{ header: Header; updates: Update[] } | undefined> {
    const content = await readFile(this.#file);
    const format = Number(/^p4fleet written (\d+)\n/.exec(content.toString("latin1", 0, 32))?.[1]);
    if (format > FORMAT) throw new Error(`a newer p4fleet wrote ${this.#file}, in format ${format}`);
    const { payloads, end } = (format === FORMAT && splitFrames(content)) || {};
    const ofKind = (kind: string): Buffer[] =>
      payloads?.flatMap((each) => (each[0] === kind.charCodeAt(0) ? [each.subarray(1)] : [])) ?? [];
    const headers = ofKind("H");
    const parsed = header.safeParse(JSON.parse(headers.at(-1)?.toString() ?? "null"));
    if (!parsed.success) return undefined;
    if (end !== content.length) await truncate(this.#file, end);
    const updates = ofKind("U").flatMap(unpackUpdates);
    [this.#bytes, this.#records] = [end, updates.length + HEADER_RECORDS * headers.length];
    return { header: parsed.data, updates };
  }

  append(change: Header | Update[]): Promise<void> {
    return this.#mutex(async () => {
      const [at, frame] = [this.#bytes, frameOf(change)];
      if (at === undefined) throw new Error("an earlier change could not be written");
      this.#bytes = undefined;
      // Each await costs a turn of a busy event loop, so only the one step that waits for the disk is asynchronous.
      const file = openSync(this.#file, "as");
      try {
        await writeToFile(file, frame);
      } catch (error) {
        ftruncateSync(file, at);
        throw error;
      } finally {
        closeSync(file);
      }
      this.#bytes = at + frame.length;
      this.#records += Array.isArray(change) ? change.length : HEADER_RECORDS;
    });
  }

  /** Replaces the file, whole or not at all. */
  rewrite(head: Header, records: readonly Update[]): Promise<void> {
    return this.#mutex(async () => {
      if (this.#isRemoved) return;
      const draft = `${this.#file}.new`;
      this.#bytes = undefined;
      if (await mkdir(dirname(draft), { recursive: true, mode: 0o700 })) await syncFolder(dirname(dirname(draft)));
      const handle = await open(draft, "w", 0o600);
      try {
        await handle.writeFile(Buffer.concat([Buffer.from(FIRST_LINE), frameOf(head)]));
        for (let at = 0; at < records.length; at += UPDATES_PER_FRAME)
          await handle.writeFile(frameOf(records.slice(at, at + UPDATES_PER_FRAME)));
        await handle.sync();
        await rename(draft, this.#file);
        await syncFolder(dirname(draft));
        [this.#bytes, this.#records] = [(await handle.stat()).size, records.length];
      } finally {
        await handle.close();
        await rm(draft, { force: true });
      }
    });
  }

  /** Removes the file for good: no later call brings it back. */
  remove(): Promise<void> {
    return this.#mutex(() => {
      [this.#bytes, this.#isRemoved] = [undefined, true];
      return rm(this.#file, { force: true });
    });
  }

  flushed(): Promise<void> {
    return this.#mutex(async () => {});
  }
}

/** The uids of the residents that have a journal in `folder`. It removes what a crash left of a rewrite. */
export async function journaledIn(folder: string): Promise<string[]> {
  const files = await readdir(folder).catch((error) => (error.code === "ENOENT" ? [] : Promise.reject(error)));
  for (const file of files) if (file.endsWith(".new")) await rm(join(folder, file));
  return files.filter((file) => /^[0-9a-f]+$/.test(file)).map((file) => Buffer.from(file, "hex").toString());
}

function frameOf(change: Header | Update[]): Buffer {
  const parts = Array.isArray(change)
    ? [Buffer.from("U"), packUpdates(change)]
    : [Buffer.from(`H${JSON.stringify(header.encode(change))}`)];
  const frame = Buffer.concat([Buffer.alloc(FRAME_HEAD_BYTES), ...parts]);
  frame.writeUInt32BE(frame.length - FRAME_HEAD_BYTES, 0);
  frame.writeUInt32BE(crc32(frame.subarray(0, 4)), 4);
  frame.writeUInt32BE(crc32(frame.subarray(FRAME_HEAD_BYTES)), 8);
  return frame;
}

/** The payloads of the whole frames, and where the last of them ends. Undefined if more than the file's end is bad. */
function splitFrames(content: Buffer): { payloads: Buffer[]; end: number } | undefined {
  const payloads: Buffer[] = [];
  let end = FIRST_LINE.length;
  while (end + FRAME_HEAD_BYTES <= content.length) {
    const rest = content.subarray(end);
    // After a loss of power, a file system may show zeros for what it had not written.
    if (crc32(rest.subarray(0, 4)) !== rest.readUInt32BE(4)) return rest.some(Boolean) ? undefined : { payloads, end };
    const size = FRAME_HEAD_BYTES + rest.readUInt32BE(0);
    const payload = rest.subarray(FRAME_HEAD_BYTES, size);
    if (crc32(payload) !== rest.readUInt32BE(8)) {
      return size > rest.length || (size === rest.length && rest.at(-1) === 0) ? { payloads, end } : undefined;
    }
    payloads.push(payload);
    end += size;
  }
  return { payloads, end };
}
