import { once } from "node:events";
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import pLimit from "p-limit";
import pMap from "p-map";
import { FleetError, messageOf } from "../base/fleet-error.ts";
import { digestOf } from "../p4/program.ts";
import { Blocked } from "./status.ts";
import { digestsOf, FORMAT, firstState, type StoredState, storedState } from "./stored-state.ts";

const STATE = "state.json";
const BLOBS = "blobs";
const CARRIED = "carried.json";
const WRITES_AT_ONCE = 16;

/** Programs and entries, by digest. */
export type Blobs = ReadonlyMap<string, Uint8Array>;

/** What is on disk. A save replaces `state` and `blobs` and never changes them, so a reader can keep both. */
export interface DataFolder {
  readonly state: StoredState;
  readonly blobs: Blobs;
  /** Stores a change whole or not at all, with those of `offered` that it needs. It rejects with `Blocked`. */
  save(change: Partial<StoredState>, offered?: Blobs): Promise<void>;
  /** Stores NFs' state for the length of a relink. It rejects with `Blocked`. */
  saveCarried(text: string): Promise<void>;
  /** Empty if there is none. */
  readCarried(): Promise<string>;
  dropCarried(): Promise<void>;
  /** Resolves when every save so far has ended. */
  flushed(): Promise<void>;
}

export async function openDataFolder(path: string, name: string): Promise<DataFolder> {
  const mutex = pLimit(1);
  const blobFile = (digest: string): string => join(path, BLOBS, digest.replace(":", "-"));
  const carriedFile = join(path, CARRIED);
  const unwritable = (error: unknown): never => {
    throw new Blocked("DataFolder", `cannot write to ${path} (${messageOf(error)}); make room there, or repair it`);
  };
  let mayHaveCarried = true;
  let state: StoredState;
  let blobs: Blobs;

  async function store(next: StoredState, offered: Blobs): Promise<void> {
    const kept = new Map<string, Uint8Array>();
    for (const digest of blobsNeeded(next)) {
      const content = blobs.get(digest) ?? offered.get(digest);
      if (content) kept.set(digest, content);
    }
    const added = [...kept].filter(([digest]) => !blobs.has(digest));
    await pMap(added, ([digest, content]) => writeDurably(blobFile(digest), content), { concurrency: WRITES_AT_ONCE });
    if (added.length > 0) await syncFolder(join(path, BLOBS));
    await writeDurably(join(path, `${STATE}.new`), `${JSON.stringify(storedState.encode(next))}\n`);
    await rename(join(path, `${STATE}.new`), join(path, STATE));
    await syncFolder(path);
    const dropped = [...blobs.keys()].filter((digest) => !kept.has(digest));
    [state, blobs] = [next, kept];
    for (const digest of dropped) await rm(blobFile(digest), { force: true });
  }

  try {
    await mkdir(join(path, BLOBS), { recursive: true, mode: 0o700 });
    const kept = await readState(join(path, STATE));
    state = kept ?? firstState(name);
    if (state.name !== name) throw new Error(`it belongs to the agent of ${state.name}`);
    blobs = await readBlobs(join(path, BLOBS));
    // On a full disk the agent can still tend its switch with what it has, and tell the controller.
    await store(state, blobs).catch((error) => {
      if (!kept || !["ENOSPC", "EDQUOT"].includes(error.code)) throw error;
    });
  } catch (error) {
    throw new FleetError(
      "failed_precondition",
      `the agent of ${name} cannot use the data folder ${path}: ${messageOf(error)}; give it another with --data`,
    );
  }

  return {
    get state() {
      return state;
    },
    get blobs() {
      return blobs;
    },
    save: (change, offered = new Map()) => mutex(() => store({ ...state, ...change }, offered)).catch(unwritable),
    // A file that a crash cuts short is never needed, since the gates are sealed only when it is whole.
    async saveCarried(text) {
      mayHaveCarried = true;
      await writeDurably(carriedFile, text)
        .then(() => syncFolder(path))
        .catch(unwritable);
    },
    readCarried: async () => (mayHaveCarried ? readFile(carriedFile, "utf8").catch(() => "") : ""),
    async dropCarried() {
      if (mayHaveCarried) await rm(carriedFile, { force: true }).catch(unwritable);
      mayHaveCarried = false;
    },
    flushed: () => mutex(async () => {}),
  };
}

function blobsNeeded({ assignment, pipeline, pending }: StoredState): string[] {
  const linked = [pipeline, pending].flatMap((record) => record?.residents.map(({ program }) => program) ?? []);
  return [...digestsOf(assignment), ...linked];
}

async function readState(file: string): Promise<StoredState | undefined> {
  const text = await readFile(file, "utf8").catch((error) => {
    if (error.code !== "ENOENT") throw error;
  });
  if (text === undefined) return undefined;
  let format: unknown;
  try {
    const document = JSON.parse(text);
    format = document.format;
    return storedState.parse(document);
  } catch {
    const isNewer = typeof format === "number" && format > FORMAT;
    throw new Error(isNewer ? `a newer p4fleet wrote it, in format ${format}` : `its ${STATE} is damaged`);
  }
}

/** A blob that is damaged, or was cut short by a crash, is dropped. The controller sends it again. */
async function readBlobs(folder: string): Promise<Blobs> {
  const blobs = new Map<string, Uint8Array>();
  for (const file of (await readdir(folder)).filter((each) => /^sha256-[0-9a-f]{64}$/.test(each))) {
    const content = await readFile(join(folder, file));
    const digest = file.replace("-", ":");
    if (digestOf(content) === digest) blobs.set(digest, content);
    else await rm(join(folder, file));
  }
  return blobs;
}

const writeDurably = (file: string, content: Uint8Array | string): Promise<void> =>
  writeFile(file, content, { mode: 0o600, flush: true });

export async function syncFolder(folder: string): Promise<void> {
  // Windows cannot open a folder.
  if (process.platform === "win32") return;
  const handle = await open(folder, "r");
  await handle.sync().finally(() => handle.close());
}

/**
 * Refuses a data folder that another agent has, and returns the way to let go of it. The lock is a socket in
 * Linux's abstract namespace, which ends with its process however that ends. Other systems have none.
 */
export async function lockFolder(path: string): Promise<() => void> {
  if (process.platform !== "linux") return () => {};
  const lock = createServer((socket) => socket.destroy()).unref();
  await once(lock.listen(`\0p4fleet-agent-${digestOf(resolve(path))}`), "listening").catch(({ code }) => {
    if (code !== "EADDRINUSE") return;
    throw new FleetError("failed_precondition", `another agent is using ${path}; stop it, or give another --data`);
  });
  return () => lock.close();
}
