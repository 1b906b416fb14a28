import { once } from "node:events";
import { createServer, IncomingMessage, type RequestListener, ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { FleetError, messageOf } from "../../../base/fleet-error.ts";
import type { KeyPair } from "../security/certificate.ts";

export interface Listen {
  readonly host: string;
  /** 0 takes a free port. */
  readonly port: number;
}

export interface Listener {
  /** The URL that a client would call. */
  readonly address: string;
  /** Cuts every call that is open, and goes on listening. */
  hangUp(): void;
  close(): Promise<void>;
}

/** The accept queue is long enough for a whole fleet of agents to come back at once. */
const BACKLOG = 4096;

/** Node hands over every request that offers an upgrade. This makes it serve one that offers HTTP/2 as HTTP/1.1. */
export class Request extends IncomingMessage {
  declare private offersUpgrade: boolean | null;

  get upgrade(): boolean {
    return this.offersUpgrade === true && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(value: boolean) {
    this.offersUpgrade = value;
  }
}

/** Listens for HTTP/1.1, under TLS if there is a key pair. `handle` gets WebSockets' requests like any other. */
export async function listen(
  { host, port }: Listen,
  tls: KeyPair | undefined,
  handle: RequestListener,
): Promise<Listener> {
  const options = { keepAliveTimeout: 60_000, noDelay: true, IncomingMessage: Request };
  const server = tls
    ? createSecureServer({ ...options, cert: tls.cert, key: tls.key }, handle)
    : createServer(options, handle);
  // Node's closeAllConnections misses a connection that has been upgraded, or is still in its TLS handshake.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  server.on("upgrade", (request: Request, socket: Socket) => {
    socket.on("error", () => {});
    const response = new ServerResponse(request).on("finish", () => socket.destroySoon());
    response.shouldKeepAlive = false;
    try {
      response.assignSocket(socket);
    } catch {
      // The request was pipelined behind one that has not been answered.
      return socket.destroy();
    }
    return handle(request, response);
  });
  function hangUp(): void {
    for (const socket of sockets) socket.destroy();
  }
  try {
    await once(server.listen({ port, host, backlog: BACKLOG }), "listening");
  } catch (error) {
    const cause =
      (error as NodeJS.ErrnoException).code === "EADDRINUSE" ? "something else has that port" : messageOf(error);
    throw new FleetError(
      "failed_precondition",
      `cannot listen on ${host}:${port}: ${cause}; choose another with --listen`,
    );
  }
  const bound = server.address() as AddressInfo;
  const reachable = bound.address === "0.0.0.0" || bound.address === "::" ? ownAddress() : host;
  return {
    address: `${tls ? "https" : "http"}://${reachable.includes(":") ? `[${reachable}]` : reachable}:${bound.port}`,
    hangUp,
    async close() {
      const closed = once(server.close(), "close");
      hangUp();
      await closed;
    },
  };
}

/** The address by which others are most likely to know this machine. */
function ownAddress(): string {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((each) => each?.family === "IPv4" && !each.internal)?.address ?? "127.0.0.1";
}
