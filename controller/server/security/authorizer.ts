import type { IncomingMessage, ServerResponse } from "node:http";
import { FleetError } from "../../../base/fleet-error.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { FleetService } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { Caller, Credentials } from "./credentials.ts";

export interface Limits {
  readonly requestBytes: number;
  /** For each token but an admin's. Twice as many may come in a burst. */
  readonly callsPerSecond: number;
  /** How much of the controller's time the calls of each tenant's or viewer's token may take, from 0 to 1. */
  readonly timeShare: number;
}

export const DEFAULT_LIMITS: Limits = { requestBytes: 128 << 20, callsPerSecond: 100, timeShare: 0.25 };

const MAX_OPEN_CALLS = 128;
/** An agent fetches a large config in many calls, and a whole fleet may join with one token at once. */
const RATE_FACTORS: Record<Caller["role"], number> = { admin: Infinity, viewer: 1, tenant: 1, agent: 10, join: 10 };

interface Account {
  credit: number;
  creditedMs: number;
  readonly open: Set<ServerResponse>;
}

/** Decides, before its body is read, whether a request may be made at all. */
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
    const caller = await this.credentials.meet(request.headers.authorization);
    const roles = rolesFor(request.url ?? "");
    if (!roles.includes(caller.role)) {
      const wanted = roles.includes("admin") ? "an admin's token, as in admin.json" : "the controller's agent.json";
      throw new FleetError(
        "permission_denied",
        `permission denied: token ${caller.name} does not allow that; use ${wanted}`,
      );
    }

    const account = this.#accounts.get(caller) ?? { credit: Infinity, creditedMs: 0, open: new Set() };
    this.#accounts.set(caller, account);
    if (!this.#charge(caller, account)) {
      response.setHeader("retry-after", "1");
      throw new FleetError(
        "resource_exhausted",
        `token ${caller.name} is over its rate limit; wait a moment, and make fewer calls at once`,
      );
    }
    account.open.add(response);
    response.once("close", () => account.open.delete(response));
  }

  #charge({ role }: Caller, account: Account): boolean {
    const rate = this.limits.callsPerSecond * RATE_FACTORS[role];
    if (rate === Infinity) return true;
    const nowMs = performance.now();
    account.credit = Math.min(2 * rate, account.credit + ((nowMs - account.creditedMs) * rate) / 1000);
    account.creditedMs = nowMs;
    if (account.credit < 1 || account.open.size >= MAX_OPEN_CALLS * RATE_FACTORS[role]) return false;
    account.credit--;
    return true;
  }
}

const { list, watch, sync, inspect, explain, survey } = FleetService.method;
/** A method that is added later is closed to viewers until it is listed here. */
const READING = new Set([list, watch, sync, inspect, explain, survey].map(({ name }) => name));

/** Any route that is not listed here is for admins. */
function rolesFor(url: string): Caller["role"][] {
  const [, service, method = ""] = url.split(/[/?]/);
  if (service === AgentService.typeName) return [method === AgentService.method.join.name ? "join" : "agent"];
  if (service === FleetService.typeName)
    return READING.has(method) ? ["admin", "tenant", "viewer"] : ["admin", "tenant"];
  return service === "metrics" ? ["admin", "viewer"] : ["admin"];
}
