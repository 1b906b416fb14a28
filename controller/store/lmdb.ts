import { randomUUID } from "node:crypto";
import { open, type RootDatabase } from "lmdb";
import { FleetError, messageOf } from "../../p4/fleet-error.ts";
import { STORE_FORMAT, type Store } from "./store.ts";

const HEADER = "header";

interface Header {
  readonly format: number;
  readonly id: string;
  readonly epoch: number;
  readonly revision: number;
}

type Database = RootDatabase<Uint8Array, string>;

/** Opens the store in a folder, making it if there is none. */
export async function openLmdbStore(path: string): Promise<Store> {
  const db = openDatabase(path);
  const readHeader = (): Header | undefined => {
    const bytes = db.get(HEADER);
    return bytes && JSON.parse(Buffer.from(bytes).toString());
  };
  const writeHeader = (header: Header): unknown => db.put(HEADER, Buffer.from(JSON.stringify(header)));

  let header: Header;
  try {
    const stored = readHeader() ?? { format: STORE_FORMAT, id: randomUUID(), epoch: 0, revision: 1 };
    refuseIfUnusable(db, path, stored);
    header = { ...stored, epoch: stored.epoch + 1 };
    await writeHeader(header);
  } catch (error) {
    await db.close();
    throw error;
  }

  return {
    id: header.id,
    epoch: header.epoch,
    async load() {
      const entries = db.getRange().filter(({ key }) => key !== HEADER);
      const records = new Map(entries.map(({ key, value }): [string, Uint8Array] => [key, value]));
      return { revision: readHeader()?.revision ?? header.revision, records };
    },
    async commit(writes, revision) {
      const isOurs = await db.transaction(() => {
        if (readHeader()?.epoch !== header.epoch) return false;
        for (const [key, value] of writes) {
          if (value) db.put(key, value);
          else db.remove(key);
        }
        if (revision !== undefined) writeHeader({ ...header, revision });
        return true;
      });
      if (!isOurs)
        throw new FleetError("failed_precondition", `another controller has taken over ${path}; stop this one`);
    },
    close: () => db.close(),
  };
}

function openDatabase(path: string): Database {
  try {
    // Without overlapping syncs, a commit resolves only when it has been flushed.
    return open({ path, noSubdir: false, encoding: "binary", overlappingSync: false });
  } catch (error) {
    throw new FleetError(
      "failed_precondition",
      `cannot open the store in ${path} (${messageOf(error)}); check that folder`,
    );
  }
}

function refuseIfUnusable(db: Database, path: string, { format }: Header): void {
  if (format !== STORE_FORMAT) {
    throw new FleetError(
      "failed_precondition",
      `the store in ${path} has format ${format}, and this p4fleet reads ${STORE_FORMAT}; upgrade p4fleet`,
    );
  }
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
