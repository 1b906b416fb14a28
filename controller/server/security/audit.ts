import { randomUUID } from "node:crypto";
import { appendFileSync, closeSync, fstatSync, openSync, readSync } from "node:fs";
import { open } from "node:fs/promises";
import type { Logger } from "pino";
import { messageOf } from "../../../base/fleet-error.ts";
import { escapeControls } from "../../../base/terminal.ts";
import { compareText, formatTime, type Reference } from "../../../resources/resource.ts";
import { AUDITS, decodeJson, encodeJson, under } from "../../store/records.ts";
import type { Records, Store } from "../../store/store.ts";

const FORMAT = 1;
/** How long lines stay in the store after they have been added to the log. */
const SWEEP_MS = 1000;
/** Allows for what the log has gained since its last sweep, besides the lines that are stored. */
const SPARE_TAIL_BYTES = 1 << 20;

/** One change to one resource or token. */
export interface AuditEntry extends Reference {
  /** Such as created, configured, deleted, scale or revoked. */
  readonly verb: string;
  /** For a write to an NF's registers. No register stands for all of them, and no index for every cell. */
  readonly cells?: { register?: string | undefined; index?: number | undefined; value?: string | undefined };
}

/** What one call changes, and who makes it. */
export interface AuditedCall {
  readonly caller: { readonly name: string; readonly role: string };
  readonly entries: readonly AuditEntry[];
}

/** A line of the log. Its `outcome` is "unknown" if the change may or may not have been made. */
type Line = Readonly<Record<string, unknown>>;

/** The lines of one commit, as the store keeps them. */
interface AuditRecord {
  readonly format: number;
  readonly lines: readonly Line[];
}

/** One controller's audit.jsonl. */
export interface AuditLog {
  linesOf(call: AuditedCall): Line[];
  append(lines: readonly Line[]): void;
  /** Appends those of the lines that the end of the file does not have, with either outcome. */
  complete(lines: readonly Line[]): void;
  /** Resolves when all that has been appended is on disk. */
  sync(): Promise<void>;
}

const textOf = (line: Line): string => `${escapeControls(JSON.stringify(line))}\n`;
const inDoubt = (line: Line): Line => ({ ...line, outcome: "unknown" });

/** Appends JSON lines to a file. The file is opened for each write, so it may be rotated by renaming it. */
export function auditTo(path: string, now: () => number, log: Logger): AuditLog {
  function append(lines: readonly Line[], prefix = ""): void {
    try {
      if (lines.length > 0) appendFileSync(path, prefix + lines.map(textOf).join(""), { mode: 0o600 });
    } catch (error) {
      log.error({ lines }, `cannot add to ${path} (${messageOf(error)}), so this change is recorded only here`);
    }
  }

  return {
    append,
    linesOf({ caller: { name: by, role }, entries }) {
      const head = { format: FORMAT, time: formatTime(now()), by, role };
      return entries.map(({ verb, kind, namespace, name, cells }) => ({
        ...head,
        verb,
        kind,
        namespace,
        name,
        ...cells,
      }));
    },
    complete(lines) {
      if (lines.length === 0) return;
      const tail = tailOf(path, Buffer.byteLength(lines.map(textOf).join("")) + SPARE_TAIL_BYTES);
      const logged = new Set(tail.split(/(?<=\n)/));
      const isLogged = (line: Line): boolean =>
        logged.has(textOf(line)) || logged.has(textOf({ ...line, outcome: undefined }));
      // A crash may have cut the last line short.
      append(
        lines.filter((line) => !isLogged(line)),
        tail === "" || tail.endsWith("\n") ? "" : "\n",
      );
    },
    async sync() {
      const file = await open(path).catch(() => undefined);
      await file?.datasync().finally(() => file.close());
    },
  };
}

/** The last bytes of a file. One that cannot be read has none. */
function tailOf(path: string, bytes: number): string {
  let file: number | undefined;
  try {
    file = openSync(path, "r");
    const { size } = fstatSync(file);
    const tail = Buffer.alloc(Math.min(size, bytes));
    return tail.toString("utf8", 0, readSync(file, tail, 0, tail.length, size - tail.length));
  } catch {
    return "";
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

/**
 * Makes sure that each stored change gets its line, wherever the controller is killed. The lines go into the store in
 * the change's own commit, then into the log, and are swept from the store once the log is on disk. A new leader
 * completes its log from those that it finds there.
 */
export class AuditTrail {
  /** The keys of the records that have served their purpose. */
  readonly #spent: string[] = [];
  #timer: NodeJS.Timeout | undefined;
  #sweeping: Promise<void> | undefined;
  #isStopped = false;

  constructor(
    private readonly store: Pick<Store, "commit" | "lost">,
    private readonly log: AuditLog,
    records: Records,
  ) {
    const left = under(records, AUDITS);
    const lines = [...left.values()].flatMap((record) => decodeJson<AuditRecord>(record).lines);
    log.complete(lines.sort((a, b) => compareText(String(a.time), String(b.time))));
    for (const id of left.keys()) this.#release(AUDITS + id);
  }

  /** The store, for one commit that carries out these calls. */
  storeFor(calls: readonly AuditedCall[]): Pick<Store, "commit"> {
    const lines = calls.flatMap((call) => this.log.linesOf(call));
    if (lines.length === 0) return this.store;
    return {
      commit: async (writes, header) => {
        const [key, record] = recordOf(lines);
        try {
          await this.store.commit(new Map(writes).set(key, record), header);
        } catch (error) {
          // Once the store is lost, a commit that failed may have gone through.
          if (this.store.lost.aborted) this.log.append(lines.map(inDoubt));
          throw error;
        }
        this.log.append(lines);
        this.#release(key);
      },
    };
  }

  /** Call this before a change that is made outside the store, and what it returns when the outcome is in. */
  async begin(call: AuditedCall): Promise<(outcome: "done" | "refused" | "unknown") => void> {
    const lines = this.log.linesOf(call);
    const [key, record] = recordOf(lines.map(inDoubt));
    // Such a change needs no room in the store, so one that is full does not stop it.
    await this.store.commit(new Map([[key, record]])).catch(() => {});
    return (outcome) => {
      if (outcome !== "refused") this.log.append(outcome === "done" ? lines : lines.map(inDoubt));
      this.#release(key);
    };
  }

  /** Logs a call that has changed nothing yet. */
  record(call: AuditedCall): void {
    this.log.append(this.log.linesOf(call));
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    await this.#sweeping;
    await this.#sweep();
  }

  #release(key: string): void {
    this.#spent.push(key);
    if (this.#isStopped) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#sweeping = this.#sweep();
    }, SWEEP_MS).unref();
  }

  async #sweep(): Promise<void> {
    const keys = this.#spent.splice(0);
    if (keys.length === 0 || this.store.lost.aborted) return;
    try {
      await this.log.sync();
      await this.store.commit(new Map(keys.map((key) => [key, undefined])));
    } catch {
      for (const key of keys) this.#release(key);
    }
  }
}

function recordOf(lines: readonly Line[]): [key: string, record: Uint8Array] {
  return [AUDITS + randomUUID(), encodeJson({ format: FORMAT, lines } satisfies AuditRecord)];
}
