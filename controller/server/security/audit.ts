import { appendFileSync } from "node:fs";
import type { Logger } from "pino";
import { messageOf } from "../../../base/fleet-error.ts";
import { formatTime, type Reference } from "../../../resources/resource.ts";
import type { Caller } from "./credentials.ts";

const FORMAT = 1;

/** One change to one resource or token. */
export interface AuditEntry extends Reference {
  /** Such as created, configured, deleted, scale or revoked. */
  readonly verb: string;
  /** For a write to an NF's registers. No register stands for all of them, and no index for every cell. */
  readonly cells?: { register?: string | undefined; index?: number | undefined; value?: string | undefined };
}

/** Records what a caller has changed, or may have. */
export type Audit = (caller: Caller, entries: readonly AuditEntry[], outcome?: "unknown") => void;

/** Settles as `commit` does, and records the changes unless they are certain not to have been stored. */
export type Audited = <T>(caller: Caller, commit: Promise<T>, entries: () => readonly AuditEntry[]) => Promise<T>;

/** `lost` is the store's signal. Once it has aborted, a commit that failed may have gone through. */
export function auditCommits(audit: Audit, lost: AbortSignal): Audited {
  return (caller, commit, entries) =>
    commit.then(
      (result) => {
        audit(caller, entries());
        return result;
      },
      (error: unknown) => {
        if (lost.aborted) audit(caller, entries(), "unknown");
        throw error;
      },
    );
}

/** Appends JSON lines to a file. The file is opened for each write, so it may be rotated by renaming it. */
export function auditTo(path: string, now: () => number, log: Logger): Audit {
  const waiting: { caller: Caller; entries: readonly AuditEntry[]; outcome: string | undefined }[] = [];

  function flush(): void {
    const [time, calls] = [formatTime(now()), waiting.splice(0)];
    const lines = calls.flatMap(({ caller: { name: by, role }, entries, outcome }) =>
      entries.map(
        ({ verb, kind, namespace, name, cells }) =>
          `${JSON.stringify({ format: FORMAT, time, by, role, verb, kind, namespace, name, ...cells, outcome })}\n`,
      ),
    );
    try {
      appendFileSync(path, lines.join(""), { mode: 0o600 });
    } catch (error) {
      const message = `cannot add to ${path} (${messageOf(error)}), so this change is recorded only here`;
      for (const { caller, ...rest } of calls) log.error({ by: caller.name, ...rest }, message);
    }
  }

  // The calls that share a commit end in the same turn, so they share one write too, which comes before their answers.
  return (caller, entries, outcome) => {
    if (entries.length > 0 && waiting.push({ caller, entries, outcome }) === 1) queueMicrotask(flush);
  };
}
