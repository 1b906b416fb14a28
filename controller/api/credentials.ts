import { createHash, randomBytes } from "node:crypto";
import { FleetError } from "../../p4/fleet-error.ts";
import { AgentService } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { CREDENTIALS, decodeJson, encodeJson, under } from "../store/records.ts";
import type { Writes } from "../store/store.ts";

/** Who is calling: an admin, an agent that has yet to join, or the agent of the target `name`. */
export interface Caller {
  readonly role: "admin" | "join" | "agent";
  readonly name: string;
}

const hashOf = (token: string): string => createHash("sha256").update(token).digest("hex");

/** The tokens that the controller accepts. Only their hashes are kept. */
export class Credentials {
  readonly #callers = new Map<string, Caller>();

  constructor(
    records: ReadonlyMap<string, Uint8Array>,
    private readonly save: (writes: Writes) => Promise<void>,
  ) {
    for (const [hash, record] of under(records, CREDENTIALS)) this.#callers.set(hash, decodeJson(record));
  }

  callerOf(token: string): Caller | undefined {
    return this.#callers.get(hashOf(token));
  }

  /** Refuses a call unless its token is one of `role`. */
  authorize(authorization: string | null | undefined, role: Caller["role"]): Caller {
    const [, token] = /^Bearer (\S+)$/i.exec(authorization ?? "") ?? [];
    const caller = token === undefined ? undefined : this.callerOf(token);
    const file = role === "admin" ? "admin.json" : "agent.json";
    const remedy = `use the ${file} from the controller's data folder`;
    if (!caller) throw new FleetError("unauthenticated", `the controller does not know this token; ${remedy}`);
    if (caller.role !== role) throw new FleetError("permission_denied", `this token does not allow that; ${remedy}`);
    return caller;
  }

  /** Makes a token the only one of its caller, and returns it. */
  async issue(caller: Caller, token = randomBytes(32).toString("base64url")): Promise<string> {
    const revoked = [...this.#callers].flatMap(([hash, { role, name }]) =>
      role === caller.role && name === caller.name ? [hash] : [],
    );
    const hash = hashOf(token);
    await this.save(
      new Map([
        ...revoked.map((each): [string, undefined] => [CREDENTIALS + each, undefined]),
        [CREDENTIALS + hash, encodeJson(caller)],
      ]),
    );
    for (const each of revoked) this.#callers.delete(each);
    this.#callers.set(hash, caller);
    return token;
  }
}

/** The role that a route needs. Any that is not the agents' is the admin's. */
export function roleFor(path: string): Caller["role"] {
  const agents = `/${AgentService.typeName}/`;
  if (!path.startsWith(agents)) return "admin";
  return path.split("?")[0] === agents + AgentService.method.join.name ? "join" : "agent";
}
