import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { Code, ConnectError, type ConnectRouter, type Interceptor } from "@connectrpc/connect";
import { codeToHttpStatus, errorToJsonBytes } from "@connectrpc/connect/protocol-connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import type { Logger } from "pino";
import { FleetError } from "../../../base/fleet-error.ts";
import { toConnectError } from "../../../client/errors.ts";
import type { DirectRoute } from "./direct-route.ts";
import { JSON_OPTIONS } from "./json-options.ts";
import { Request } from "./listener.ts";
import { asCallersFault, withCallersFaults } from "./malformed-protobuf.ts";

export interface Reply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Uint8Array;
}

/** What a plain GET of one path answers. */
export interface Page {
  /** Whether the page is served without a token. */
  readonly isPublic: boolean;
  get(query: URLSearchParams): Reply | Promise<Reply>;
}

/** Takes over the connection of a request for a WebSocket. If it rejects, nothing has been written. */
export type WebSocketRoute = (response: ServerResponse, query: URLSearchParams) => Promise<void>;

export interface HandlerOptions {
  readonly log: Logger;
  routes?(router: ConnectRouter): void;
  /** These bypass Connect's adapter for plain calls, so their methods must be in `routes` too. */
  readonly directRoutes?: readonly DirectRoute[];
  /** By exact path. */
  readonly pages: ReadonlyMap<string, Page>;
  readonly webSockets?: ReadonlyMap<string, WebSocketRoute>;
  readonly requestBytes?: number;
  /** Throws unless the request may be made. It runs before the body is read. */
  admit(request: IncomingMessage, response: ServerResponse): void | Promise<void>;
}

/** Serves Connect, as JSON or protobuf, a few plain pages, and WebSockets. */
export function createHandler(options: HandlerOptions): RequestListener {
  const { log, routes = () => {}, pages, requestBytes, admit } = options;
  const directRoutes = new Map(options.directRoutes?.map((each) => [each.path, each]));
  const explain = (error: unknown): ConnectError => translate(error, log);
  const adapter = connectNodeAdapter({
    routes(router) {
      routes(router);
      for (const [at, handler] of router.handlers.entries()) router.handlers[at] = withCallersFaults(handler);
    },
    interceptors: [translateErrors(log)],
    readMaxBytes: requestBytes,
    jsonOptions: JSON_OPTIONS,
  });
  return async (request, response) => {
    // A refused client may still be sending its body. The rest is drained, so that the connection can be reused.
    request[Symbol.asyncIterator] = () => request.iterator({ destroyOnReturn: false });
    response.once("finish", () => request.resume());
    const [path = "", query] = request.url?.split("?") ?? [];
    const page = pages.get(path);
    try {
      if (!page?.isPublic) await admit(request, response);
    } catch (error) {
      refuse(response, ConnectError.from(error instanceof FleetError ? toConnectError(error) : error));
      return;
    }
    const direct = directRoutes.get(request.url ?? "");
    const failed = (error: unknown): void => refuse(response, explain(error));
    if (request instanceof Request && request.upgrade)
      await (options.webSockets?.get(path) ?? noWebSocket)(response, new URLSearchParams(query)).catch(failed);
    else if (page) await show(page, request, response, log);
    else if (direct?.takes(request)) await direct.serve(request, response, explain).catch(failed);
    else adapter(request, response);
  };
}

const noWebSocket: WebSocketRoute = () => Promise.reject(new FleetError("not_found", "this path has no WebSocket"));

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

function translate(error: unknown, log: Logger): ConnectError {
  if (error instanceof FleetError) return toConnectError(error);
  if (error instanceof ConnectError) return asCallersFault(error);
  // Connect throws a failed write into the stream that it was reading.
  if (Object(error).code === "ERR_STREAM_DESTROYED") return new ConnectError("the caller has gone", Code.Aborted);
  log.error({ err: error }, "a call failed");
  return new ConnectError("internal error", Code.Internal);
}

function translateErrors(log: Logger): Interceptor {
  async function* guard<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
    try {
      yield* messages;
    } catch (error) {
      throw translate(error, log);
    }
  }
  return (next) => async (request) => {
    try {
      const response = await next(request);
      return response.stream ? { ...response, message: guard(response.message) } : response;
    } catch (error) {
      throw translate(error, log);
    }
  };
}
