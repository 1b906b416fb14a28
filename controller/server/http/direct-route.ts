import type { IncomingMessage, ServerResponse } from "node:http";
import type { DescMessage, DescMethodServerStreaming, DescMethodUnary } from "@bufbuild/protobuf";
import { create, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { createMethodSerializationLookup, encodeEnvelope } from "@connectrpc/connect/protocol";
import { createEndStreamSerialization, endStreamFlag } from "@connectrpc/connect/protocol-connect";
import { JSON_OPTIONS } from "./json-options.ts";

/*
 * A direct route serves a method straight from node:http. For each call and message, Connect's adapter makes Headers,
 * abort signals and a chain of iterators, which cost more than an Apply, a Report or an Assignment does. Bypassing it
 * for those raises the sustained rate of bindings by over half (see docs/scale.md).
 */

/** The part of Connect's HandlerContext that a direct route provides. */
export interface CallContext {
  readonly requestHeader: { get(name: "authorization"): string | null | undefined };
  readonly signal: AbortSignal;
}

/** The implementation of a method that needs only a CallContext, and so can have a direct route. */
export type DirectMethod<M extends DescMethodUnary | DescMethodServerStreaming> = (
  message: MessageShape<M["input"]>,
  context: CallContext,
) => M["methodKind"] extends "unary"
  ? Promise<MessageInitShape<M["output"]>>
  : AsyncIterable<MessageInitShape<M["output"]>>;

export interface DirectRoute {
  readonly path: string;
  /** Whether a request is uncompressed Connect. Any other, such as gRPC-Web, needs the adapter. */
  takes(request: IncomingMessage): boolean;
  /** Answers one call. If it rejects, nothing has been written. */
  serve(request: IncomingMessage, response: ServerResponse, translate: (error: unknown) => ConnectError): Promise<void>;
}

const [BINARY, JSON_TYPE, STREAM] = ["application/proto", "application/json", "application/connect+proto"];
const ENVELOPE_BYTES = 5;

function isPlainCall({ method, headers }: IncomingMessage, ...types: string[]): boolean {
  const isCompressed = headers["content-encoding"] || headers["connect-content-encoding"];
  return method === "POST" && types.includes(headers["content-type"] ?? "") && !isCompressed;
}

export function unaryRoute<I extends DescMessage, O extends DescMessage>(
  method: DescMethodUnary<I, O>,
  handle: DirectMethod<DescMethodUnary<I, O>>,
  readMaxBytes: number,
): DirectRoute {
  const codecs = createMethodSerializationLookup(method, {}, JSON_OPTIONS, { readMaxBytes, writeMaxBytes: 0xffffffff });
  return {
    path: `/${method.parent.typeName}/${method.name}`,
    takes: (request) => isPlainCall(request, BINARY, JSON_TYPE),
    async serve(request, response) {
      const type = request.headers["content-type"] ?? BINARY;
      const message = codecs.getI(type === BINARY).parse(await bodyOf(request, readMaxBytes));
      const answer = await handle(message, new PlainContext(request, response));
      const body = codecs.getO(type === BINARY).serialize(create(method.output, answer));
      response.writeHead(200, { "content-type": type, "content-length": body.length }).end(body);
    },
  };
}

export function streamRoute<I extends DescMessage, O extends DescMessage>(
  method: DescMethodServerStreaming<I, O>,
  handle: DirectMethod<DescMethodServerStreaming<I, O>>,
  readMaxBytes: number,
  encode: (answer: MessageInitShape<O>) => Uint8Array,
): DirectRoute {
  const codecs = createMethodSerializationLookup(method, {}, JSON_OPTIONS, { readMaxBytes, writeMaxBytes: 0xffffffff });
  return {
    path: `/${method.parent.typeName}/${method.name}`,
    takes: (request) => isPlainCall(request, STREAM),
    async serve(request, response, translate) {
      const body = await bodyOf(request, readMaxBytes);
      let error: ConnectError | undefined;
      response.writeHead(200, { "content-type": STREAM });
      try {
        const message = codecs.getI(true).parse(body.subarray(ENVELOPE_BYTES));
        for await (const answer of handle(message, new PlainContext(request, response))) {
          const bytes = encodeEnvelope(0, encode(answer));
          if (!response.write(bytes) && !response.destroyed) await drained(response);
        }
      } catch (cause) {
        error = translate(cause);
      }
      const trailer = createEndStreamSerialization(undefined).serialize({ error, metadata: new Headers() });
      response.end(encodeEnvelope(endStreamFlag, trailer));
    },
  };
}

function drained(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      response.off("drain", done).off("close", done);
      resolve();
    };
    response.on("drain", done).on("close", done);
  });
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
