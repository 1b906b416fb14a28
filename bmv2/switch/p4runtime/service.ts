import { create, type DescMethod, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type Any, anyPack } from "@bufbuild/protobuf/wkt";
import {
  Metadata,
  type MethodDefinition,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type ServerWritableStream,
  type StatusObject,
  type sendUnaryData,
  status,
} from "@grpc/grpc-js";
import { FleetError, invalid, messageOf } from "../../../base/fleet-error.ts";
import { grpcMethod } from "../../../base/grpc-method.ts";
import { StatusSchema } from "../../../proto/gen/google/rpc/status_pb.ts";
import {
  CapabilitiesResponseSchema,
  ErrorSchema,
  type ForwardingPipelineConfig,
  GetForwardingPipelineConfigRequestSchema,
  GetForwardingPipelineConfigResponseSchema,
  P4Runtime,
  GetForwardingPipelineConfigRequest_ResponseType as Parts,
  type SetForwardingPipelineConfigRequest,
  SetForwardingPipelineConfigRequestSchema,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { EMBEDDED_HEADER } from "../server-header.ts";
import { pack, StatusError, unpack, type Verdict } from "./protocol.ts";

/*
 * The P4Runtime server of the embedded switch and of `port-forward`. It does what gRPC needs, and leaves the rest to a
 * Backend. Writes, reads and stream messages reach that still packed, because `port-forward` only passes them on.
 */

/** The version that BMv2 reports. */
const API_VERSION = "1.3.0";
/** BMv2's limit on a gRPC message. */
export const MAX_MESSAGE_BYTES = 256 << 20;
/** A client's further calls wait on its own side of the connection. */
const MAX_CALLS_PER_CONNECTION = 100;
/** A trailer that is much larger hangs clients on Node, so the updates' messages get only the room that their codes leave. */
const TRAILER_BYTES = 40_000;
const BYTES_PER_VERDICT = 44;
const MIN_MESSAGES_BYTES = 1000;

type Awaitable<T> = T | Promise<T>;

/** What answers a server's calls. A call fails by throwing a StatusError. Its signal aborts if the client gives up. */
export interface Backend {
  /** Takes a WriteRequest, and gives a verdict for each of its updates. */
  write(request: Uint8Array, signal: AbortSignal): Awaitable<Verdict[]>;
  /** Takes a ReadRequest, and gives ReadResponses. */
  read(request: Uint8Array, signal: AbortSignal): Awaitable<Uint8Array[]>;
  setConfig(request: SetForwardingPipelineConfigRequest, signal: AbortSignal): Awaitable<void>;
  getConfig(
    deviceId: bigint,
    parts: Parts,
    signal: AbortSignal,
  ): Awaitable<MessageInitShape<typeof GetForwardingPipelineConfigResponseSchema>["config"]>;
  openStream(client: StreamClient): StreamHandler;
}

/** The way to the client of one StreamChannel. */
export interface StreamClient {
  /** How many messages wait for the client to read them. */
  readonly unsent: number;
  /** Takes a StreamMessageResponse. */
  send(message: Uint8Array, onSent?: () => void): void;
  /** Stops taking the client's messages, which in the end makes it wait. */
  pause(): void;
  resume(): void;
  end(error?: StatusError): void;
}

export interface StreamHandler {
  /** Takes a StreamMessageRequest. A StatusError ends the stream. */
  receive(message: Uint8Array): void;
  /** The client will send no more, and waits for the stream to end. */
  finish(): void;
  /** The stream is over, for whatever reason. */
  close(): void;
}

export interface P4RuntimeServer {
  /** `HOST:PORT`. */
  readonly address: string;
  /** Lets the statuses that are on their way reach the clients, for at most `graceMs`, and then stops. */
  drain(graceMs: number): Promise<void>;
  stop(): void;
}

/** `address` is `HOST:PORT`, where port 0 takes a free one. */
export async function serveP4Runtime(
  backend: Backend,
  address: string,
  credentials = ServerCredentials.createInsecure(),
): Promise<P4RuntimeServer> {
  const [, host, port] = /^(.+):(\d{1,5})$/.exec(address) ?? [];
  if (host === undefined || Number(port) > 65535) throw invalid(`${address} is not an address; write it as HOST:PORT`);
  // Channelz must stay on: without it, grpc-js does not know its connections, and cannot close them.
  const server = new Server({
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_concurrent_streams": MAX_CALLS_PER_CONNECTION,
  });
  addService(server, backend);
  const boundPort = await new Promise<number>((resolve, reject) => {
    server.bindAsync(address, credentials, (error, bound) => {
      if (!error) return resolve(bound);
      server.forceShutdown();
      const cause = /E[A-Z]{4,}/.exec(error.message)?.[0] ?? messageOf(error);
      reject(new FleetError("unavailable", `cannot listen on ${address} (${cause}); choose another`));
    });
  });
  return {
    address: `${host}:${boundPort}`,
    async drain(graceMs) {
      await new Promise((resolve) => {
        setTimeout(resolve, graceMs).unref();
        server.tryShutdown(resolve);
      });
      server.forceShutdown();
    },
    stop: () => server.forceShutdown(),
  };
}

/** The parts of a config that a GetForwardingPipelineConfig asks for. */
export function partsOf(
  { cookie, p4info, p4DeviceConfig }: Partial<ForwardingPipelineConfig>,
  parts: Parts,
): Pick<Partial<ForwardingPipelineConfig>, "cookie" | "p4info" | "p4DeviceConfig"> {
  if (!(parts in Parts)) throw new StatusError(status.INVALID_ARGUMENT, "the response type is unknown");
  return {
    cookie,
    p4info: parts === Parts.ALL || parts === Parts.P4INFO_AND_COOKIE ? p4info : undefined,
    p4DeviceConfig: parts === Parts.ALL || parts === Parts.DEVICE_CONFIG_AND_COOKIE ? p4DeviceConfig : undefined,
  };
}

const EMPTY = new Uint8Array();

function addService(server: Server, backend: Backend): void {
  const methods = Object.entries(P4Runtime.method).map(([name, method]) => [name, packedMethod(method)]);
  server.addService(Object.fromEntries(methods), {
    write: unary(async (request, signal) => {
      const verdicts = await backend.write(request, signal);
      if (verdicts.some(Boolean)) throw new WriteError(verdicts);
      return EMPTY;
    }),
    read: (call: ServerWritableStream<Uint8Array, Uint8Array>) => void read(backend, call),
    setForwardingPipelineConfig: unary(async (request, signal) => {
      await backend.setConfig(unpack(SetForwardingPipelineConfigRequestSchema, request), signal);
      return EMPTY;
    }),
    getForwardingPipelineConfig: unary(async (request, signal) => {
      const { deviceId, responseType } = unpack(GetForwardingPipelineConfigRequestSchema, request);
      const config = await backend.getConfig(deviceId, responseType, signal);
      return pack(GetForwardingPipelineConfigResponseSchema, { config });
    }),
    streamChannel: (call: ServerDuplexStream<Uint8Array, Uint8Array>) => serveStream(backend, call),
    capabilities: unary(async () => pack(CapabilitiesResponseSchema, { p4runtimeApiVersion: API_VERSION })),
  });
}

function packedMethod(method: DescMethod): MethodDefinition<Uint8Array, Uint8Array> {
  const serialize = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  return {
    ...grpcMethod(method),
    requestSerialize: serialize,
    requestDeserialize: (bytes) => bytes,
    responseSerialize: serialize,
    responseDeserialize: (bytes) => bytes,
  };
}

function signalOf(call: NodeJS.EventEmitter): AbortSignal {
  const cancelled = new AbortController();
  call.once("cancelled", () => cancelled.abort(new StatusError(status.CANCELLED, "the client has given up")));
  return cancelled.signal;
}

function unary(answer: (request: Uint8Array, signal: AbortSignal) => Promise<Uint8Array>) {
  return (call: ServerUnaryCall<Uint8Array, Uint8Array>, reply: sendUnaryData<Uint8Array>): void => {
    answer(call.request, signalOf(call)).then(
      (response) => reply(null, response),
      (error: unknown) => reply(failureOf(error)),
    );
  };
}

async function read(backend: Backend, call: ServerWritableStream<Uint8Array, Uint8Array>): Promise<void> {
  try {
    for (const response of await backend.read(call.request, signalOf(call))) call.write(response);
    call.end();
  } catch (error) {
    call.emit("error", failureOf(error));
  }
}

function serveStream(backend: Backend, call: ServerDuplexStream<Uint8Array, Uint8Array>): void {
  const headers = new Metadata();
  headers.set(EMBEDDED_HEADER, "1");
  call.sendMetadata(headers);
  let handler: StreamHandler | undefined;
  let isOpen = true;
  function close(): void {
    if (!isOpen) return;
    isOpen = false;
    handler?.close();
  }
  function end(error?: unknown): void {
    if (!isOpen) return;
    close();
    if (error) call.emit("error", failureOf(error));
    else call.end();
  }
  function guarded(work: () => void): void {
    try {
      if (isOpen) work();
    } catch (error) {
      end(error);
    }
  }
  guarded(() => {
    handler = backend.openStream({
      get unsent() {
        return call.writableLength;
      },
      send: (message, onSent) => isOpen && call.write(message, onSent),
      pause: () => call.pause(),
      resume: () => call.resume(),
      end,
    });
  });
  call.on("data", (message: Uint8Array) => guarded(() => handler?.receive(message)));
  call.on("end", () => guarded(() => handler?.finish()));
  call.on("error", close).on("cancelled", close);
}

/** The failure of a Write, with one verdict for each of its updates. */
class WriteError extends StatusError {
  constructor(readonly verdicts: Verdict[]) {
    super(status.UNKNOWN, "some updates were refused");
  }
}

function failureOf(error: unknown): Partial<StatusObject> {
  if (!(error instanceof StatusError)) return { code: status.INTERNAL, details: messageOf(error) };
  const metadata = new Metadata();
  if (error instanceof WriteError) {
    const details = packVerdicts(error.verdicts);
    // Some clients refuse a trailer whose code or message differs from the call's.
    const trailer = toBinary(StatusSchema, create(StatusSchema, { code: error.code, message: error.message, details }));
    metadata.set("grpc-status-details-bin", Buffer.from(trailer));
  }
  return { code: error.code, details: error.message, metadata };
}

function packVerdicts(verdicts: readonly Verdict[]): Any[] {
  let room = Math.max(MIN_MESSAGES_BYTES, TRAILER_BYTES - BYTES_PER_VERDICT * verdicts.length);
  return verdicts.map((verdict) => {
    const message = room > 0 ? verdict?.message : undefined;
    room -= message?.length ?? 0;
    return anyPack(ErrorSchema, create(ErrorSchema, { canonicalCode: verdict?.code, message }));
  });
}
