import { createHash, randomBytes } from "node:crypto";
import { FleetError } from "../../p4/fleet-error.ts";
import { CREDENTIALS, decodeJson, encodeJson, under } from "../store/records.ts";
import type { Writes } from "../store/store.ts";

/** Who is calling. A `join` token lets an agent get the `agent` credential of one target. */
export interface Caller {
  /** Unique. An agent's is `agent/TARGET`. */
  readonly name: string;
  readonly role: "admin" | "tenant" | "join" | "agent";
  readonly namespace?: string | undefined;
  readonly target?: string | undefined;
  readonly issuedAt: string;
}

export const agentName = (target: string): string => `agent/${target}`;

const hashOf = (token: string): string => createHash("sha256").update(token).digest("hex");

/** The tokens that the controller accepts. Only their hashes are kept. */
export class Credentials {
  onRevoke: (caller: Caller) => void = () => {};

  readonly #callers = new Map<string, Caller>();
  readonly #hashes = new Map<string, string>();
  readonly #changing = new Set<string>();

  constructor(
    records: ReadonlyMap<string, Uint8Array>,
    private readonly save: (writes: Writes) => Promise<void>,
  ) {
    for (const [hash, record] of under(records, CREDENTIALS)) this.#add(hash, decodeJson(record));
  }

  all(): Caller[] {
    return [...this.#callers.values()];
  }

  has(name: string): boolean {
    return this.#hashes.has(name);
  }

  holderOf(token: string): Caller | undefined {
    return this.#callers.get(hashOf(token));
  }

  /** The caller that an Authorization header stands for. */
  authenticate(authorization: string | null | undefined): Caller {
    const [, token] = /^Bearer (\S+)$/i.exec(authorization ?? "") ?? [];
    const caller = token === undefined ? undefined : this.holderOf(token);
    if (caller) return caller;
    throw new FleetError(
      "unauthenticated",
      "the controller does not know this token, or it has been revoked; use the admin.json or agent.json " +
        "from its data folder, or ask an admin for a new token",
    );
  }

  /** Gives a caller a token, in place of any that its name has, and returns it. */
  async issue(caller: Caller, token = randomBytes(32).toString("base64url")): Promise<string> {
    const hash = hashOf(token);
    await this.#replace(caller.name, new Map([[CREDENTIALS + hash, encodeJson(caller)]]));
    this.#add(hash, caller);
    return token;
  }

  revoke(name: string): Promise<void> {
    return this.#replace(name, new Map());
  }

  async #replace(name: string, writes: Map<string, Uint8Array | undefined>): Promise<void> {
    if (this.#changing.has(name)) throw new FleetError("unavailable", `token ${name} is being changed; try again`);
    const old = this.#hashes.get(name);
    if (old) writes.set(CREDENTIALS + old, undefined);
    this.#changing.add(name);
    await this.save(writes).finally(() => this.#changing.delete(name));
    const revoked = old && this.#callers.get(old);
    if (!revoked) return;
    this.#callers.delete(old);
    this.#hashes.delete(name);
    this.onRevoke(revoked);
  }

  #add(hash: string, caller: Caller): void {
    this.#callers.set(hash, caller);
    this.#hashes.set(caller.name, hash);
  }
}
