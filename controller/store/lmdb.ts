import { randomUUID } from "node:crypto";
import { IF_EXISTS, open, type RangeOptions, type RootDatabase } from "lmdb";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import { decodeJson, encodeJson } from "./records.ts";
import { type Header, nextTerm, type Records, requireFormat, type Store, type StoreBackend } from "./store.ts";

const HEADER = "header";
/** The prefix of the leader's fencing key. A new leader replaces the key, and a commit fails once its key is gone. */
const FENCES = "leader/";
const MAX_KEY_BYTES = 1900;

type Database = RootDatabase<Uint8Array, string>;

/** Opens the store in a folder, making it if there is none. One process at a time may have it open. */
export async function openLmdb(path: string): Promise<StoreBackend> {
  const db = openDatabase(path);
  try {
    const header = headerOf(db);
    if (header) requireFormat(header.format, `the store in ${path}`);
    refuseIfInUse(db, path);
  } catch (error) {
    await db.close();
    throw error;
  }
  return {
    read: async (prefix) => recordsIn(db, prefix),
    async putIfAbsent(key, value) {
      await db.ifNoExists(key, () => db.put(key, value)).catch(failureIn(path));
      return db.get(key) ?? value;
    },
    announce: async (address) => [address],
    lead: () => lead(db, path),
    close: () => db.close(),
  };
}

async function lead(db: Database, path: string): Promise<Store> {
  const losing = new AbortController();
  const fence = FENCES + randomUUID();
  let header = await db
    .transaction(() => {
      const next = nextTerm(headerOf(db));
      for (const key of [...db.getKeys(rangeOf(FENCES))]) db.remove(key);
      db.put(fence, new Uint8Array(1));
      db.put(HEADER, encodeJson(next));
      return next;
    })
    .catch(failureIn(path));
  return {
    id: header.id,
    epoch: header.epoch,
    lost: losing.signal,
    load: async () => ({ revision: (headerOf(db) ?? header).revision, records: recordsIn(db, "") }),
    async commit(writes, change) {
      // Keys are checked first, because a put that throws would leave those before it in the batch.
      for (const key of writes.keys()) {
        if (Buffer.byteLength(key) > MAX_KEY_BYTES) throw new Error(`the key ${key.slice(0, 80)}... is too long`);
      }
      const next = { ...header, ...change };
      // A conditional batch runs wholly on LMDB's thread. A transaction would wait for the main thread.
      const isWritten = await db
        .ifVersion(fence, IF_EXISTS, () => {
          for (const [key, value] of writes) {
            if (value) db.put(key, value);
            else db.remove(key);
          }
          if (change) db.put(HEADER, encodeJson(next));
        })
        .catch(withItsCause);
      if (!isWritten)
        losing.abort(new FleetError("unavailable", `another controller has taken over ${path}; stop this one`));
      losing.signal.throwIfAborted();
      if (change) header = next;
    },
  };
}

/** lmdb-js puts the reason for a failed commit in a second promise, which would end the process if it were left. */
async function withItsCause(error: unknown): Promise<never> {
  await Object(error).commitError;
  throw error;
}

const failureIn =
  (path: string) =>
  (error: unknown): Promise<never> =>
    withItsCause(error).catch((cause: unknown) => {
      throw new FleetError("unavailable", `cannot write to ${path} (${messageOf(cause)}); make room on its disk`);
    });

function headerOf(db: Database): Header | undefined {
  const bytes = db.get(HEADER);
  return bytes && decodeJson(bytes);
}

const rangeOf = (prefix: string): RangeOptions => (prefix ? { start: prefix, end: `${prefix}\uffff` } : {});

function recordsIn(db: Database, prefix: string): Records {
  const range = db.getRange(rangeOf(prefix)).filter(({ key }) => key !== HEADER && !key.startsWith(FENCES));
  return new Map(range.map(({ key, value }): [string, Uint8Array] => [key, value]));
}

function openDatabase(path: string): Database {
  try {
    // Without overlapping syncs, a commit resolves only when it has been flushed.
    return open({ path, noSubdir: false, encoding: "binary", overlappingSync: false, eventTurnBatching: false });
  } catch (error) {
    throw new FleetError(
      "failed_precondition",
      `cannot open the store in ${path} (${messageOf(error)}); check that folder`,
    );
  }
}

function refuseIfInUse(db: Database, path: string): void {
  db.readerCheck();
  const readers = [...db.readerList().matchAll(/^\s*(\d+) /gm)].map(([, pid]) => Number(pid));
  const other = readers.find((pid) => pid !== process.pid);
  if (other) {
    throw new FleetError(
      "failed_precondition",
      `process ${other} is using ${path}; stop that controller, or give another --data`,
    );
  }
}
