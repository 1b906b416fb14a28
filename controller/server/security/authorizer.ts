import type { IncomingMessage, ServerResponse } from "node:http";
import { FleetError } from "../../../base/fleet-error.ts";
import { TokenBucket } from "../../../base/token-bucket.ts";
import { AGENT_END_PATH, CAPTURE_PATH, P4RUNTIME_PATH } from "../../../client/tunnel.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { FleetService } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { Caller, Credentials } from "./credentials.ts";

export interface Limits {
  readonly requestBytes: number;
  /** The rate limit of each token except an admin's. A burst may have twice as many calls. */
  readonly callsPerSecond: number;
  /** How much of the controller's time the calls of each tenant's or viewer's token may take, from 0 to 1. */
  readonly timeShare: number;
}

export const DEFAULT_LIMITS: Limits = { requestBytes: 128 << 20, callsPerSecond: 100, timeShare: 0.25 };

const MAX_OPEN_CALLS = 128;
/** An agent fetches a large config in many calls, and a whole fleet may join with one token at once. */
const RATE_FACTORS: Record<Caller["role"], number> = { admin: Infinity, viewer: 1, tenant: 1, agent: 10, join: 10 };

interface Account {
  readonly calls: TokenBucket;
  readonly open: Set<ServerResponse>;
}

/** Checks a request's token, role and call rate before its body is read. Revoking a token cuts its open calls. */
export class Authorizer {
  readonly #accounts = new WeakMap<Caller, Account>();

  constructor(
    private readonly credentials: Credentials,
    private readonly limits: Limits,
  ) {
    credentials.onRevoke = (caller) => {
      for (const response of this.#accounts.get(caller)?.open ?? []) response.destroy();
    };
  }

  async admit(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const caller = await this.credentials.authenticateWithRefresh(request.headers.authorization);
    const roles = rolesFor(request.url ?? "");
    if (!roles.includes(caller.role)) {
      const wanted = roles.includes("admin") ? "an admin's token, as in admin.json" : "the controller's agent.json";
      throw new FleetError(
        "permission_denied",
        `permission denied: token ${caller.name} does not allow that; use ${wanted}`,
      );
    }

    const account = this.#accountOf(caller);
    const maxOpen = MAX_OPEN_CALLS * RATE_FACTORS[caller.role];
    if (caller.role !== "admin" && (account.calls.refill() < 1 || account.open.size >= maxOpen)) {
      response.setHeader("retry-after", "1");
      throw new FleetError(
        "resource_exhausted",
        `token ${caller.name} is over its rate limit; wait a moment, and make fewer calls at once`,
      );
    }
    account.calls.take(1);
    account.open.add(response);
    response.once("close", () => account.open.delete(response));
  }

  #accountOf(caller: Caller): Account {
    const rate = this.limits.callsPerSecond * RATE_FACTORS[caller.role];
    const account = this.#accounts.get(caller) ?? { calls: new TokenBucket(rate / 1000, 2 * rate), open: new Set() };
    this.#accounts.set(caller, account);
    return account;
  }
}

const { list, watch, sync, inspect, readRegisters, explain, survey } = FleetService.method;
/** A method that is added later is closed to viewers until it is listed here. */
const READING = new Set([list, watch, sync, inspect, readRegisters, explain, survey].map(({ name }) => name));

/** The roles that may call a URL. A route that is not listed here is for admins only. */
function rolesFor(url: string): Caller["role"][] {
  const [path] = url.split("?");
  if (path === AGENT_END_PATH) return ["agent"];
  if (path === P4RUNTIME_PATH) return ["admin", "tenant", "viewer"];
  if (path === CAPTURE_PATH) return ["admin", "tenant"];
  const [, service, method = ""] = url.split(/[/?]/);
  if (service === AgentService.typeName) return [method === AgentService.method.join.name ? "join" : "agent"];
  if (service === FleetService.typeName)
    return READING.has(method) ? ["admin", "tenant", "viewer"] : ["admin", "tenant"];
  return service === "metrics" ? ["admin", "viewer"] : ["admin"];
}
