import type { IncomingMessage } from "node:http";
import { stringify } from "node:querystring";
import { buffer } from "node:stream/consumers";
import { Code, ConnectError } from "@connectrpc/connect";
import { errorFromJsonBytes } from "@connectrpc/connect/protocol-connect";
import { WebSocket } from "ws";
import { FleetError } from "../base/fleet-error.ts";
import { CONTROLLERS_HEADER, type Controllers, type LeaderResolver } from "./leader-resolver.ts";
import { explain } from "./rpc.ts";

/*
 * A tunnel joins a user to an agent. Each dials a WebSocket to the controller, which passes binary messages from one
 * to the other without reading them. A text message comes from the controller itself.
 */

/** Where a user asks for a tunnel to an NF's P4Runtime, with `kind`, `name`, `namespace` and `replica` in the query. */
export const P4RUNTIME_PATH = "/tunnels/p4runtime";
/** Where a user asks for the frames at a port, with `port`, `namespace`, `halvings` and each `match` in the query. */
export const CAPTURE_PATH = "/tunnels/capture";
/** Where an agent dials its end, with `ticket` in the query. */
export const AGENT_END_PATH = "/tunnels/agent";
/** In the controller's answer: the name of the NF that the tunnel leads to. */
export const REPLICA_HEADER = "p4fleet-replica";
/** The controller's word that the tunnel leads to the wrong place now, and will soon be cut. */
export const MOVED = "moved";

/** A larger message ends the tunnel. */
export const MAX_TUNNEL_MESSAGE_BYTES = 2 << 20;
/** The controller pings each end this often. Either takes the other for dead after SILENT_PINGS with no sign of it. */
export const PING_MS = 5000;
export const SILENT_PINGS = 4;
/** The controller waits for the agent's end before it answers a user. */
const HANDSHAKE_TIMEOUT_MS = 15_000;

export interface TunnelRequest {
  readonly controllers: Controllers;
  readonly leaders: LeaderResolver;
  readonly token: string;
  readonly path: string;
  readonly query: Record<string, string | readonly string[]>;
  /** Ends the dialling, but not a tunnel that is open. */
  readonly signal: AbortSignal;
}

export interface Tunnel {
  /** It starts paused, so that no message is missed. Whatever goes wrong later shows as its `close` event. */
  readonly socket: WebSocket;
  readonly headers: IncomingMessage["headers"];
}

/** Dials the leader once. It rejects with a FleetError. */
export async function dialTunnel({ controllers, leaders, token, path, query, signal }: TunnelRequest): Promise<Tunnel> {
  const address = await leaders.find();
  const trust = { ca: controllers.ca, servername: controllers.serverName };
  const socket = new WebSocket(`${address.replace(/\/$/, "")}${path}?${stringify(query)}`, {
    ...trust,
    headers: { authorization: `Bearer ${token}` },
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    maxPayload: MAX_TUNNEL_MESSAGE_BYTES,
    perMessageDeflate: false,
    // One message for each turn of the event loop, so that a busy tunnel holds up no other work.
    allowSynchronousEvents: false,
  });
  const abort = (): void => socket.terminate();
  signal.addEventListener("abort", abort);
  try {
    return await new Promise<Tunnel>((resolve, reject) => {
      let headers: Tunnel["headers"] = {};
      const heard = (response: IncomingMessage): void => {
        headers = response.headers;
        leaders.learn(headers[CONTROLLERS_HEADER]?.toString());
      };
      socket.on("error", reject).once("upgrade", heard);
      socket.once("unexpected-response", (_request, response) => {
        heard(response);
        refusalIn(response).then(reject, reject);
      });
      socket.once("open", () => {
        socket.pause();
        endWhenSilent(socket, "ping");
        resolve({ socket, headers });
      });
      if (signal.aborted) abort();
    });
  } catch (error) {
    abort();
    throw error instanceof FleetError ? error : explain(ConnectError.from(error), address);
  } finally {
    signal.removeEventListener("abort", abort);
  }
}

async function refusalIn(response: IncomingMessage): Promise<Error> {
  const { statusCode, headers } = response;
  if (statusCode === 404 && headers["content-type"] !== "application/json")
    return new FleetError("unimplemented", "the controller is too old to relay tunnels; upgrade it");
  const metadata = new Headers(Object.entries(headers).map(([name, value]) => [name, String(value)]));
  return errorFromJsonBytes(await buffer(response), metadata, new ConnectError(`HTTP ${statusCode}`, Code.Unavailable));
}

/** Silence is counted in ticks and not by the clock, so that a process that has stalled does not blame its peer. */
export function endWhenSilent(socket: WebSocket, sign: "ping" | "pong"): void {
  let silentTicks = 0;
  const heard = (): void => {
    silentTicks = 0;
  };
  const timer = setInterval(() => {
    if (++silentTicks > SILENT_PINGS) socket.terminate();
    else if (sign === "pong") socket.ping();
  }, PING_MS).unref();
  socket.on(sign, heard).on("message", heard);
  socket.once("close", () => clearInterval(timer));
}
