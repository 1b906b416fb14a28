import { setMaxListeners } from "node:events";
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { type Client, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import type { WebSocket } from "ws";
import { FleetError } from "../../base/fleet-error.ts";
import type { Controllers, LeaderResolver } from "../../client/leader-resolver.ts";
import { AGENT_END_PATH, dialTunnel } from "../../client/tunnel.ts";
import { AgentService, type StatePart } from "../../proto/gen/p4fleet/v1/agent_pb.ts";

export type Controller = Client<typeof AgentService>;

/** Dials the agent's end of a tunnel, which starts paused. */
export type DialTunnel = (ticket: string) => Promise<WebSocket>;

export interface Connection {
  readonly controller: Controller;
  readonly dial: DialTunnel;
  /** Drops the client's connections. Tunnels that are open stay so. */
  close(): void;
}

export const bearing = (token: string): Record<string, string> => ({ authorization: `Bearer ${token}` });

/** A client that carries `credential` unless a call names another token. */
export function dialController(controllers: Controllers, credential: string, leaders: LeaderResolver): Connection {
  const { address, ca, serverName } = controllers;
  const agent = address.startsWith("https:")
    ? new HttpsAgent({ keepAlive: true, ca, servername: serverName })
    : new HttpAgent({ keepAlive: true });
  const transport = createConnectTransport({
    httpVersion: "1.1",
    baseUrl: address,
    nodeOptions: { agent },
    interceptors: [
      (next) => (request) => {
        if (!request.header.has("authorization")) request.header.set("authorization", `Bearer ${credential}`);
        return next(request);
      },
      leaders.interceptor,
    ],
  });
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);
  return {
    controller: createClient(AgentService, transport),
    async dial(ticket) {
      const request = { controllers, leaders, token: credential, path: AGENT_END_PATH, query: { ticket }, signal };
      return (await dialTunnel(request)).socket;
    },
    close() {
      closing.abort();
      agent.destroy();
    },
  };
}

/** The first read of the largest registers is slow if all of their cells are in use. */
const PULL_TIMEOUT_MS = 60_000;

export async function pullState(
  controller: Controller,
  request: Parameters<Controller["pullState"]>[0],
  signal: AbortSignal,
): Promise<StatePart> {
  const { state } = await controller.pullState(request, { signal, timeoutMs: PULL_TIMEOUT_MS });
  if (!state) throw new FleetError("unavailable", "the controller relayed no state");
  return state;
}
