import type { IncomingMessage, ServerResponse } from "node:http";
import type {
  DescMessage,
  DescMethodServerStreaming,
  DescMethodUnary,
  DescService,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import { create } from "@bufbuild/protobuf";
import { Code, ConnectError, type ServiceImpl } from "@connectrpc/connect";
import { createMethodSerializationLookup, encodeEnvelope } from "@connectrpc/connect/protocol";
import { createEndStreamSerialization, endStreamFlag } from "@connectrpc/connect/protocol-connect";

/** As much of Connect's HandlerContext as a shortcut gives. */
export interface CallContext {
  readonly requestHeader: { get(name: "authorization"): string | null | undefined };
  readonly signal: AbortSignal;
}

type Handle<I extends DescMessage, O extends DescMessage> = (
  message: MessageShape<I>,
  context: CallContext,
) => Promise<MessageInitShape<O>>;

type HandleStream<I extends DescMessage, O extends DescMessage> = (
  message: MessageShape<I>,
  context: CallContext,
) => AsyncIterable<MessageInitShape<O>>;

type HandlerOf<M> =
  M extends DescMethodUnary<infer I, infer O>
    ? Handle<I, O>
    : M extends DescMethodServerStreaming<infer I, infer O>
      ? HandleStream<I, O>
      : never;

/** A service, some of whose methods need no more than a CallContext. */
export type WithShortcuts<S extends DescService, K extends keyof S["method"]> = Omit<ServiceImpl<S>, K> & {
  [Name in K]: HandlerOf<S["method"][Name]>;
};

/**
 * A method that is served straight from node:http. Connect's adapter makes Headers, abort signals and a
 * chain of iterators for each call, which cost more than a small Apply or a Report does.
 */
export interface Shortcut {
  readonly path: string;
  takes(request: IncomingMessage): boolean;
  /** If it rejects, nothing has been written. */
  serve(request: IncomingMessage, response: ServerResponse, explain: (error: unknown) => ConnectError): Promise<void>;
}

const [BINARY, JSON_TYPE, STREAM] = ["application/proto", "application/json", "application/connect+proto"];
const ENVELOPE_BYTES = 5;

/** Whether a request is uncompressed Connect. All else, gRPC-Web for one, is for the adapter. */
function isPlainCall({ method, headers }: IncomingMessage, ...types: string[]): boolean {
  const isCompressed = headers["content-encoding"] || headers["connect-content-encoding"];
  return method === "POST" && types.includes(headers["content-type"] ?? "") && !isCompressed;
}

export function unaryShortcut<I extends DescMessage, O extends DescMessage>(
  method: DescMethodUnary<I, O>,
  handle: Handle<I, O>,
  readMaxBytes: number,
): Shortcut {
  const codecs = createMethodSerializationLookup(method, {}, {}, { readMaxBytes, writeMaxBytes: 0xffffffff });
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

export function streamShortcut<I extends DescMessage, O extends DescMessage>(
  method: DescMethodServerStreaming<I, O>,
  handle: HandleStream<I, O>,
  readMaxBytes: number,
): Shortcut {
  const codecs = createMethodSerializationLookup(method, {}, {}, { readMaxBytes, writeMaxBytes: 0xffffffff });
  return {
    path: `/${method.parent.typeName}/${method.name}`,
    takes: (request) => isPlainCall(request, STREAM),
    async serve(request, response, explain) {
      const body = await bodyOf(request, readMaxBytes);
      let error: ConnectError | undefined;
      response.writeHead(200, { "content-type": STREAM });
      try {
        const message = codecs.getI(true).parse(body.subarray(ENVELOPE_BYTES));
        for await (const answer of handle(message, new PlainContext(request, response))) {
          const bytes = encodeEnvelope(0, codecs.getO(true).serialize(create(method.output, answer)));
          if (!response.write(bytes) && !response.destroyed) await drained(response);
        }
      } catch (cause) {
        error = explain(cause);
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

  /** Made on demand. A caller whose time has run out hangs up, so this covers its timeout too. */
  get signal(): AbortSignal {
    const closing = new AbortController();
    if (this.response.closed) closing.abort();
    this.response.once("close", () => closing.abort());
    return closing.signal;
  }
}

/** It never settles if the caller hangs up first. */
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
