import { hash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../../base/fleet-error.ts";
import { CREDENTIALS, decodeJson, encodeJson } from "../../store/records.ts";
import type { Records, Writes } from "../../store/store.ts";
import type { AuditedCall } from "./audit.ts";

/** Who is calling. A `join` token lets an agent get the `agent` credential of one target. */
export interface Caller {
  /** The token's unique name. An agent's is `agent/TARGET`. */
  readonly name: string;
  readonly role: "admin" | "viewer" | "tenant" | "join" | "agent";
  readonly namespace?: string | undefined;
  readonly target?: string | undefined;
  readonly issuedAt: string;
  /** For an agent, the name of its `join` token. Credentials that an earlier release stored may have none. */
  readonly joinedWith?: string | undefined;
}

export const agentName = (target: string): string => `agent/${target}`;

export const newToken = (): string => randomBytes(32).toString("base64url");

/** The key of a token's record. */
export const credentialKey = (token: string): string => CREDENTIALS + hash("sha256", token);

/** Unknown tokens can make the store be read at most this often. */
const REREAD_MS = 100;

const keyIn = (authorization: string | null | undefined): string =>
  credentialKey(/^Bearer (\S+)$/i.exec(authorization ?? "")?.[1] ?? "");

export interface CredentialStore {
  save(writes: Writes, audited?: AuditedCall): Promise<void>;
  /** Every credential's record. Controllers that stand by add those of their own admin.json and agent.json. */
  reread(): Promise<Records>;
}

/** The tokens that the controller accepts. Only their hashes are kept. */
export class Credentials {
  onRevoke: (caller: Caller) => void = () => {};

  readonly #callers = new Map<string, Caller>();
  readonly #keys = new Map<string, string>();
  readonly #changing = new Set<string>();
  /** The keys of revoked tokens, so that a read of the store that was under way cannot bring one back. */
  readonly #revoked = new Set<string>();
  #reread: Promise<void> | undefined;
  #rereadMs = -Infinity;

  constructor(
    records: Records,
    private readonly store: CredentialStore,
  ) {
    this.#adopt(records);
  }

  all(): Caller[] {
    return [...this.#callers.values()];
  }

  has(name: string): boolean {
    return this.#keys.has(name);
  }

  holderOf(token: string): Caller | undefined {
    return this.#callers.get(credentialKey(token));
  }

  /** The caller that an Authorization header stands for. */
  authenticate(authorization: string | null | undefined): Caller {
    const caller = this.#callers.get(keyIn(authorization));
    if (caller) return caller;
    throw new FleetError(
      "unauthenticated",
      "the controller does not know this token, or it has been revoked; use the admin.json or agent.json " +
        "from its data folder, or ask an admin for a new token",
    );
  }

  /** Like `authenticate`, but looks in the store before it refuses. */
  async authenticateWithRefresh(authorization: string | undefined): Promise<Caller> {
    const known = this.#callers.get(keyIn(authorization));
    if (known) return known;
    if (authorization) await this.refresh();
    return this.authenticate(authorization);
  }

  refresh(): Promise<void> {
    this.#reread ??= sleep(Math.max(0, this.#rereadMs + REREAD_MS - performance.now())).then(async () => {
      [this.#reread, this.#rereadMs] = [undefined, performance.now()];
      this.#adopt(await this.store.reread());
    });
    return this.#reread;
  }

  /** Gives a caller a token, in place of any that its name has, and returns it. */
  async issue(caller: Caller, token = newToken(), audited?: AuditedCall): Promise<string> {
    const record = new Map([[credentialKey(token), encodeJson(caller)]]);
    await this.#replace(caller.name, record, audited);
    this.#revoked.delete(credentialKey(token));
    this.#adopt(record);
    return token;
  }

  revoke(name: string, audited?: AuditedCall): Promise<void> {
    return this.#replace(name, new Map(), audited);
  }

  async #replace(name: string, writes: Writes, audited: AuditedCall | undefined): Promise<void> {
    if (this.#changing.has(name)) throw new FleetError("unavailable", `token ${name} is being changed; try again`);
    const old = this.#keys.get(name);
    this.#changing.add(name);
    await this.store
      .save(old ? new Map([[old, undefined], ...writes]) : writes, audited)
      .finally(() => this.#changing.delete(name));
    const revoked = old && this.#callers.get(old);
    if (!revoked) return;
    this.#revoked.add(old);
    this.#callers.delete(old);
    // A read of the store may have found the new token already.
    if (this.#keys.get(name) === old) this.#keys.delete(name);
    this.onRevoke(revoked);
  }

  #adopt(records: Records): void {
    for (const [key, record] of records) {
      if (!key.startsWith(CREDENTIALS) || this.#callers.has(key) || this.#revoked.has(key)) continue;
      const caller = decodeJson<Caller>(record);
      this.#callers.set(key, caller);
      this.#keys.set(caller.name, key);
    }
  }
}
