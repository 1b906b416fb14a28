import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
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

/** Listens for HTTP/1.1, under TLS if there is a key pair. */
export async function listen(
  { host, port }: Listen,
  tls: KeyPair | undefined,
  handle: RequestListener,
): Promise<Listener> {
  const options = { keepAliveTimeout: 60_000, noDelay: true };
  const server = tls
    ? createSecureServer({ ...options, cert: tls.cert, key: tls.key }, handle)
    : createServer(options, handle);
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
    hangUp: () => server.closeAllConnections(),
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

/** The address by which others are most likely to know this machine. */
function ownAddress(): string {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((each) => each?.family === "IPv4" && !each.internal)?.address ?? "127.0.0.1";
}
