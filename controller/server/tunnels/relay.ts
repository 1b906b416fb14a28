import { randomBytes } from "node:crypto";
import type { ServerResponse } from "node:http";
import { type WebSocket, WebSocketServer } from "ws";
import { FleetError, failedPrecondition } from "../../../base/fleet-error.ts";
import { endWhenSilent, MAX_TUNNEL_MESSAGE_BYTES } from "../../../client/tunnel.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import type { QueryRequest } from "../agents/session.ts";
import type { Caller, Credentials } from "../security/credentials.ts";
import type { RateLimiter } from "../security/rate-limiter.ts";
import { hangUp, pipe } from "./pipe.ts";

/** A tenant's tokens share these. Each viewer's token has its own, and an admin's is bound only for each resident. */
const MAX_TUNNELS = 64;
const MAX_TUNNELS_PER_RESIDENT = 16;

export interface RelayParts {
  readonly dispatch: Pick<Dispatch, "sessionOf">;
  readonly credentials: Credentials;
  readonly rateLimiter: RateLimiter;
}

/** Where a tunnel is to lead. */
export interface Destination {
  readonly target: string;
  /** The resident's, or the Endpoint's. */
  readonly uid: string;
  /** What the agent must have named. An older one takes the Query for a read of an NF, and says that there is none. */
  readonly feature?: string;
  /** The Query that has the agent dial its end with `ticket`. */
  query(ticket: string): QueryRequest;
  /** Is awaited once the agent has dialled, before the user is let in. It may refuse with a FleetError. */
  confirm?(): Promise<void>;
}

interface Ticket {
  readonly target: string;
  agentEnd?: WebSocket | undefined;
}

const tooOld = (target: string): FleetError =>
  new FleetError("unimplemented", `the agent of ${target} is too old for this; upgrade it`);

/** Joins users to agents, whatever they have to say to each other. client/tunnel.ts describes the two ends. */
export class Relay {
  readonly #server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_TUNNEL_MESSAGE_BYTES,
    // Answers to a peer that pings and does not read would pile up.
    autoPong: false,
    allowSynchronousEvents: false,
  });
  readonly #tickets = new Map<string, Ticket>();
  /** For each holder, the resident of each of its tunnels. */
  readonly #held = new Map<string, string[]>();

  constructor(private readonly parts: RelayParts) {}

  /** Opens a tunnel for a caller who has been found to be allowed there, and gives the user's end. */
  async open(response: ServerResponse, caller: Caller, destination: Destination): Promise<WebSocket> {
    const { socket: agentEnd, release } = await this.summon(caller, destination);
    try {
      const userEnd = this.accept(response).once("close", release);
      for (const [from, to] of [
        [userEnd, agentEnd],
        [agentEnd, userEnd],
      ] as const) {
        this.pipe(from, to, caller);
        from.once("close", () => hangUp(to));
      }
      return userEnd;
    } catch (error) {
      release();
      agentEnd.terminate();
      throw error;
    }
  }

  /** Has an agent dial its end of a tunnel, which counts against the caller's bounds until it is released. */
  async summon(caller: Caller, destination: Destination): Promise<{ socket: WebSocket; release(): void }> {
    const { target, uid, feature } = destination;
    const session = this.parts.dispatch.sessionOf(target);
    if (!session) throw new FleetError("unavailable", `${target} cannot be reached: its agent is not connected`);
    if (feature && session.report?.description?.features.includes(feature) === false) throw tooOld(target);
    const release = this.#reserve(caller, uid);
    const [id, ticket]: [string, Ticket] = [randomBytes(24).toString("base64url"), { target }];
    this.#tickets.set(id, ticket);
    try {
      const { done } = await session.ask(uid, destination.query(id)).catch((error: unknown) => {
        // An agent's refusal is fit for the NF's owner, but a failure may name its switch's address.
        if (caller.role !== "tenant" || (error instanceof FleetError && error.code === "failed_precondition"))
          throw error;
        throw new FleetError("unavailable", `the agent of ${target} opened no tunnel; try again, or ask an admin why`);
      });
      if (!done) throw tooOld(target);
      await destination.confirm?.();
      const { agentEnd } = ticket;
      if (!agentEnd || agentEnd.readyState !== agentEnd.OPEN)
        throw new FleetError("unavailable", `the agent of ${target} has hung up; try again`);
      return { socket: agentEnd, release };
    } catch (error) {
      release();
      ticket.agentEnd?.terminate();
      throw error;
    } finally {
      this.#tickets.delete(id);
    }
  }

  /** Relays one way, at the caller's expense. */
  pipe(from: WebSocket, to: WebSocket, caller: Caller): void {
    pipe(from, to, (spentMs) => this.parts.rateLimiter.charge(caller, spentMs));
  }

  async acceptAgent(response: ServerResponse, query: URLSearchParams): Promise<void> {
    const { target } = this.parts.credentials.authenticate(response.req.headers.authorization);
    const ticket = this.#tickets.get(query.get("ticket") ?? "");
    if (!ticket || ticket.target !== target || ticket.agentEnd)
      throw new FleetError("not_found", "no user is waiting for this tunnel");
    ticket.agentEnd = this.accept(response);
  }

  /** Completes a handshake, with the headers that were set on `response`. The socket starts paused. */
  accept(response: ServerResponse): WebSocket {
    let accepted: WebSocket | undefined;
    const addHeaders = (lines: string[]): unknown =>
      lines.push(...Object.entries(response.getHeaders()).map(([name, value]) => `${name}: ${value}`));
    // Both callbacks are called before handleUpgrade returns, or never.
    this.#server.on("headers", addHeaders);
    this.#server.handleUpgrade(response.req, response.req.socket, Buffer.alloc(0), (socket) => {
      accepted = socket;
    });
    this.#server.off("headers", addHeaders);
    if (!accepted) throw failedPrecondition("the WebSocket's handshake failed");
    accepted.on("error", () => {}).pause();
    endWhenSilent(accepted, "pong");
    return accepted;
  }

  /** Counts a tunnel against its holder's bounds, until the result is called. */
  #reserve({ role, name, namespace }: Caller, uid: string): () => void {
    const holder = role === "tenant" ? `namespace ${namespace}` : `token ${name}`;
    const held = this.#held.get(holder) ?? [];
    const refuse = (what: string): FleetError =>
      new FleetError("resource_exhausted", `${holder} has ${what} already; close one first`);
    if (role !== "admin" && held.length >= MAX_TUNNELS) throw refuse(`${MAX_TUNNELS} tunnels`);
    if (held.filter((each) => each === uid).length >= MAX_TUNNELS_PER_RESIDENT)
      throw refuse(`${MAX_TUNNELS_PER_RESIDENT} tunnels to this NF`);
    held.push(uid);
    this.#held.set(holder, held);
    return () => {
      held.splice(held.indexOf(uid), 1);
      if (held.length === 0) this.#held.delete(holder);
    };
  }
}
