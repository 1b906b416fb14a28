import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { AddressInfo } from "node:net";
import { networkInterfaces } from "node:os";
import { ConnectError, type ConnectRouter, type Interceptor } from "@connectrpc/connect";
import { codeToHttpStatus, errorToJsonBytes } from "@connectrpc/connect/protocol-connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import type { Logger } from "pino";
import { FleetError, messageOf } from "../../p4/fleet-error.ts";
import type { KeyPair } from "../security/certificate.ts";
import { toConnectError } from "./errors.ts";

export interface Server {
  /** The URL that a client would call. */
  readonly address: string;
  close(): Promise<void>;
}

export interface Reply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Uint8Array;
}

/** What a plain GET of one path answers. */
export interface Page {
  /** Whether it is served without a token. */
  readonly isPublic: boolean;
  get(query: URLSearchParams): Reply | Promise<Reply>;
}

export interface ServerOptions {
  readonly host: string;
  readonly port: number;
  readonly log: Logger;
  routes(router: ConnectRouter): void;
  /** By exact path. */
  readonly pages?: ReadonlyMap<string, Page>;
  /** With none, it speaks plain HTTP. */
  readonly tls?: KeyPair | undefined;
  readonly requestBytes: number;
  /** Throws unless the request may be made. It runs before the body is read. */
  admit(request: IncomingMessage, response: ServerResponse): void;
}

/** Serves Connect, as JSON or protobuf, over HTTP/1.1. */
export async function serve({
  host,
  port,
  log,
  routes,
  pages,
  tls,
  requestBytes,
  admit,
}: ServerOptions): Promise<Server> {
  const adapter = connectNodeAdapter({
    routes,
    interceptors: [translateErrors(log)],
    readMaxBytes: requestBytes,
  });
  const options = { keepAliveTimeout: 60_000, noDelay: true };
  const server = tls ? createSecureServer({ ...options, cert: tls.cert, key: tls.key }) : createServer(options);
  server.on("request", (request: IncomingMessage, response: ServerResponse) => {
    const page = pages?.get(request.url?.split("?")[0] ?? "");
    try {
      if (!page?.isPublic) admit(request, response);
    } catch (error) {
      refuse(response, ConnectError.from(error instanceof FleetError ? toConnectError(error) : error));
      // The client may still be sending, and would miss the answer if we hung up on it.
      request.resume();
      return;
    }
    if (page) void show(page, request, response, log);
    else adapter(request, response);
  });
  try {
    await once(server.listen(port, host), "listening");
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

async function show(page: Page, request: IncomingMessage, response: ServerResponse, log: Logger): Promise<void> {
  if (request.method !== "GET" && request.method !== "HEAD") {
    response.writeHead(405, { allow: "GET, HEAD" }).end();
    return;
  }
  try {
    const { status, headers, body } = await page.get(new URLSearchParams(request.url?.split("?")[1]));
    response.writeHead(status, headers).end(body);
  } catch (error) {
    log.error({ err: error }, "a page failed");
    response.writeHead(500).end("this page failed; the controller's log says more\n");
  }
}

function refuse(response: ServerResponse, error: ConnectError): void {
  response.writeHead(codeToHttpStatus(error.code), {
    "content-type": "application/json",
    ...Object.fromEntries(error.metadata),
  });
  response.end(errorToJsonBytes(error, undefined));
}

function translateErrors(log: Logger): Interceptor {
  const translate = (error: unknown): unknown => {
    if (error instanceof FleetError) return toConnectError(error);
    if (!(error instanceof ConnectError)) log.error({ err: error }, "a call failed");
    return error;
  };
  async function* guard<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
    try {
      yield* messages;
    } catch (error) {
      throw translate(error);
    }
  }
  return (next) => async (request) => {
    try {
      const response = await next(request);
      return response.stream ? { ...response, message: guard(response.message) } : response;
    } catch (error) {
      throw translate(error);
    }
  };
}
