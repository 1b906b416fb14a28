import { appendFileSync } from "node:fs";
import type { Logger } from "pino";
import { messageOf } from "../../p4/fleet-error.ts";
import { formatTime, type Reference } from "../resources/resource.ts";
import type { Caller } from "./credentials.ts";

const FORMAT = 1;

export interface Deed extends Reference {
  /** Such as created, configured, deleted, scale or revoked. */
  readonly verb: string;
}

/** Records what a caller has changed. */
export type Audit = (caller: Caller, deeds: readonly Deed[]) => void;

/** Appends JSON lines to a file. It is opened each time, so it may be rotated by renaming it. */
export function auditTo(path: string, now: () => number, log: Logger): Audit {
  return ({ name: by, role }, deeds) => {
    const time = formatTime(now());
    const lines = deeds.map(
      ({ verb, kind, namespace, name }) =>
        `${JSON.stringify({ format: FORMAT, time, by, role, verb, kind, namespace, name })}\n`,
    );
    try {
      if (lines.length > 0) appendFileSync(path, lines.join(""), { mode: 0o600 });
    } catch (error) {
      log.error({ by, deeds }, `cannot add to ${path} (${messageOf(error)}), so this change is recorded only here`);
    }
  };
}
