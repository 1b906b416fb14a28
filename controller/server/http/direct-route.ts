import type { IncomingMessage, ServerResponse } from "node:http";
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { create } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { createMethodSerializationLookup } from "@connectrpc/connect/protocol";

/** The part of Connect's HandlerContext that a direct route provides. */
export interface CallContext {
  readonly requestHeader: { get(name: "authorization"): string | null | undefined };
  readonly signal: AbortSignal;
}

/** The implementation of a unary method that needs only a CallContext, and so can have a direct route. */
export type DirectMethod<M extends DescMethodUnary> = (
  message: MessageShape<M["input"]>,
  context: CallContext,
) => Promise<MessageInitShape<M["output"]>>;

/** Answers one call. If it rejects, nothing has been written. */
export type DirectRoute = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

const BINARY = "application/proto";

/** Whether a request is an uncompressed unary Connect call. Any other, such as gRPC-Web, needs Connect's adapter. */
export function isPlainCall({ method, headers }: IncomingMessage): boolean {
  const type = headers["content-type"];
  return method === "POST" && (type === BINARY || type === "application/json") && !headers["content-encoding"];
}

/**
 * Serves a unary method straight from node:http. For each call, Connect's adapter makes Headers, abort signals and a
 * chain of iterators, which cost more than a small Apply or a Report does. Bypassing it for those two raises the
 * sustained rate of bindings by a third, from 820 to 1,090 a second (see docs/scale.md).
 */
export function directRoute<I extends DescMessage, O extends DescMessage>(
  method: DescMethodUnary<I, O>,
  handle: DirectMethod<DescMethodUnary<I, O>>,
  readMaxBytes: number,
): [path: string, route: DirectRoute] {
  const codecs = createMethodSerializationLookup(method, {}, {}, { readMaxBytes, writeMaxBytes: 0xffffffff });
  const route: DirectRoute = async (request, response) => {
    const type = request.headers["content-type"] ?? BINARY;
    const message = codecs.getI(type === BINARY).parse(await bodyOf(request, readMaxBytes));
    const answer = await handle(message, new PlainContext(request, response));
    const body = codecs.getO(type === BINARY).serialize(create(method.output, answer));
    response.writeHead(200, { "content-type": type, "content-length": body.length }).end(body);
  };
  return [`/${method.parent.typeName}/${method.name}`, route];
}

class PlainContext implements CallContext {
  readonly requestHeader: CallContext["requestHeader"];

  constructor(
    { headers }: IncomingMessage,
    private readonly response: ServerResponse,
  ) {
    this.requestHeader = { get: (name) => headers[name] };
  }

  /** The signal is made on demand. It covers timeouts too, because a caller hangs up when its time runs out. */
  get signal(): AbortSignal {
    const closing = new AbortController();
    if (this.response.closed) closing.abort();
    this.response.once("close", () => closing.abort());
    return closing.signal;
  }
}

/** Reads the body of a request. The promise never settles if the caller hangs up first. */
function bodyOf(request: IncomingMessage, readMaxBytes: number): Promise<Uint8Array> {
  return new Promise((resolve, reject) => {
    const refuse = (): void =>
      reject(
        new ConnectError(`message size is larger than configured readMaxBytes ${readMaxBytes}`, Code.ResourceExhausted),
      );
    if (Number(request.headers["content-length"]) > readMaxBytes) return refuse();
    const chunks: Buffer[] = [];
    let size = 0;
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > readMaxBytes) refuse();
      else chunks.push(chunk);
    });
    request.on("end", () => resolve(Buffer.concat(chunks.splice(0))));
  });
}
