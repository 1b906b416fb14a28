import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Access, readAccess, writeAccess } from "../../../client/access-file.ts";
import { formatTime } from "../../../resources/resource.ts";
import { CREDENTIALS, decodeJson, encodeJson } from "../../store/records.ts";
import type { StoreBackend } from "../../store/store.ts";
import { type Caller, credentialKey, newToken } from "./credentials.ts";

type Connection = Omit<Access, "token">;

/** The admin.json and agent.json in a controller's data folder. */
export class BootstrapTokens {
  /** The other controllers' addresses. A dead one stays listed, since it may be back before the files are next read. */
  readonly #others = new Set<string>();

  private constructor(
    private readonly dataDir: string,
    readonly admin: Access,
    readonly agent: Access,
  ) {}

  /** Keeps the token in each file if the store knows it, and otherwise adds a new one. A standby can do this too. */
  static async grant(
    backend: StoreBackend,
    dataDir: string,
    connection: Connection,
    nowMs: number,
  ): Promise<BootstrapTokens> {
    const known = await backend.read(CREDENTIALS);
    const names = new Set([...known.values()].map((record) => decodeJson<Caller>(record).name));
    const grant = async (file: string, role: Caller["role"], defaultName: string): Promise<Access> => {
      const path = join(dataDir, file);
      const kept = existsSync(path) ? readAccess(path).token : undefined;
      if (kept && known.has(credentialKey(kept))) return { ...connection, token: kept };
      const token = newToken();
      // Controllers that start together all find the default name free, so the store decides which gets it.
      const isFirst = !names.has(defaultName) && (await claim(backend, defaultName));
      const name = isFirst ? defaultName : `${defaultName}-${randomBytes(3).toString("hex")}`;
      await backend.putIfAbsent(credentialKey(token), encodeJson({ name, role, issuedAt: formatTime(nowMs) }));
      return { ...connection, token };
    };
    return new BootstrapTokens(
      dataDir,
      await grant("admin.json", "admin", "admin"),
      await grant("agent.json", "join", "agents"),
    );
  }

  write(others: readonly string[]): void {
    for (const address of others) this.#others.add(address);
    const more = this.#others.size > 0 ? { others: [...this.#others] } : {};
    writeAccess(join(this.dataDir, "agent.json"), { ...this.agent, ...more });
    writeAccess(join(this.dataDir, "admin.json"), { ...this.admin, ...more });
  }
}

async function claim(backend: StoreBackend, name: string): Promise<boolean> {
  const mark = encodeJson({ by: randomBytes(8).toString("hex") });
  return Buffer.from(mark).equals(await backend.putIfAbsent(`claim/${name}`, mark));
}
