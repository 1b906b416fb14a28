import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { z } from "zod";
import { FleetError, invalid } from "../../base/fleet-error.ts";
import { withoutPages } from "./pages.ts";
import { AUDITS, decodeJson, encodeJson, PROGRAMS, RESOURCES } from "./records.ts";
import { type Records, requireFormat, STORE_FORMAT, type Store } from "./store.ts";

/*
 * A backup is gzipped JSON lines: a heading, and then one line for each record. A program is in base64,
 * and every other record is the JSON that it holds.
 */

const KIND = "p4fleet-backup";
const NEWLINE = 0x0a;

const heading = z.object({ id: z.string(), epoch: z.int(), revision: z.int(), records: z.int() });
const line = z.union([
  z.object({ key: z.string(), base64: z.string() }),
  z.object({ key: z.string(), json: z.looseObject({}) }),
]);

export interface Backup extends Omit<z.infer<typeof heading>, "records"> {
  readonly records: Records;
}

export async function backUp(store: Store): Promise<Uint8Array> {
  const { revision, records: stored } = await store.load();
  const records = withoutPages(stored);
  for (const key of records.keys()) if (key.startsWith(AUDITS)) records.delete(key);
  const lines = [
    { kind: KIND, format: STORE_FORMAT, id: store.id, epoch: store.epoch, revision, records: records.size },
    ...[...records].map(([key, value]) =>
      key.startsWith(PROGRAMS)
        ? { key, base64: Buffer.from(value).toString("base64") }
        : { key, json: decodeJson(value) },
    ),
  ];
  return promisify(gzip)(Buffer.concat(lines.flatMap((each) => [encodeJson(each), Buffer.of(NEWLINE)])));
}

/** Reads a whole backup, or refuses it. */
export async function readBackup(bytes: Uint8Array, file: string): Promise<Backup> {
  try {
    const text = await promisify(gunzip)(bytes);
    const lines: unknown[] = [];
    for (let at = 0, end = text.indexOf(NEWLINE); end >= 0; at = end + 1, end = text.indexOf(NEWLINE, at)) {
      lines.push(decodeJson(text.subarray(at, end)));
    }
    requireFormat(z.object({ kind: z.literal(KIND), format: z.int() }).parse(lines[0]).format, file);
    const { records: count, ...header } = heading.parse(lines[0]);
    const records: Records = new Map();
    for (const each of z.array(line).length(count).parse(lines.slice(1))) {
      records.set(each.key, "json" in each ? encodeJson(each.json) : Buffer.from(each.base64, "base64"));
    }
    return { ...header, records };
  } catch (error) {
    if (error instanceof FleetError) throw error;
    throw invalid(
      `${file} is not a whole backup: it is cut short, damaged, or not from "p4fleet backup"; use another copy`,
    );
  }
}

/** Makes a store what a backup was, in one commit. One that holds resources is refused, unless `overwrite`. */
export async function restore(store: Store, backup: Backup, overwrite: boolean, nowMs: number): Promise<void> {
  const keys = [...(await store.load()).records.keys()];
  if (!overwrite && keys.some((key) => key.startsWith(RESOURCES))) {
    throw new FleetError(
      "already_exists",
      "that store holds resources; restore into an empty one, or replace them with --overwrite",
    );
  }
  // Agents refuse an epoch below one that they have seen, and they may have seen many since the backup.
  const epoch = Math.max(backup.epoch, store.epoch, Math.floor(nowMs / 1000));
  const writes = new Map([...keys.map((key): [string, undefined] => [key, undefined]), ...backup.records]);
  await store.commit(writes, { id: backup.id, epoch, revision: backup.revision });
}
