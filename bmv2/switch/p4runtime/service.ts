import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type Any, anyPack } from "@bufbuild/protobuf/wkt";
import {
  Metadata,
  type Server,
  type ServerDuplexStream,
  type ServerWritableStream,
  type StatusObject,
  type sendUnaryData,
  status,
} from "@grpc/grpc-js";
import { messageOf } from "../../../base/fleet-error.ts";
import { grpcMethod } from "../../../base/grpc-method.ts";
import { StatusSchema } from "../../../proto/gen/google/rpc/status_pb.ts";
import {
  EntitySchema,
  ErrorSchema,
  type GetForwardingPipelineConfigRequest,
  P4Runtime,
  type ReadRequest,
  type ReadResponseSchema,
  type SetForwardingPipelineConfigRequest,
  type StreamMessageRequest,
  type WriteRequest,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Arbitration, type Client, type StreamMessage } from "./arbitration.ts";
import type { Device } from "./device.ts";
import { type EntityInit, StatusError } from "./protocol.ts";

/** The version that BMv2 reports. */
const API_VERSION = "1.3.0";
/** Past this many unsent messages, a client that does not read loses packets and digests. BMv2 would stall. */
const MAX_UNSENT = 4096;

type Failure = Partial<StatusObject>;

/** The failure of a Write, with one verdict for each of its updates. */
class WriteError extends StatusError {
  constructor(readonly verdicts: (StatusError | undefined)[]) {
    super(status.UNKNOWN, "some updates were refused");
  }
}

/** Serves P4Runtime for `device`. */
export function addP4RuntimeService(server: Server, device: Device): void {
  const arbitration = new Arbitration();
  device.sendToPrimary = (message) => arbitration.primary(device.id)?.send(message);
  const { method } = P4Runtime;
  server.addService(
    {
      write: grpcMethod(method.write),
      read: grpcMethod(method.read),
      setConfig: grpcMethod(method.setForwardingPipelineConfig),
      getConfig: grpcMethod(method.getForwardingPipelineConfig),
      stream: grpcMethod(method.streamChannel),
      capabilities: grpcMethod(method.capabilities),
    },
    {
      write: unary((request: WriteRequest) => {
        arbitration.requirePrimary(request.deviceId, request.electionId);
        write(device, request);
        return {};
      }),
      read: (call: ReadCall) => read(device, call),
      setConfig: unary(({ deviceId, electionId, action, config }: SetForwardingPipelineConfigRequest) => {
        arbitration.requirePrimary(deviceId, electionId);
        device.setConfig(deviceId, action, config);
        return {};
      }),
      getConfig: unary(({ deviceId, responseType }: GetForwardingPipelineConfigRequest) => ({
        config: device.getConfig(deviceId, responseType),
      })),
      stream: (call: StreamCall) => serveStream(device, arbitration, call),
      capabilities: unary(() => ({ p4runtimeApiVersion: API_VERSION })),
    },
  );
}

function unary<Request>(answer: (request: Request) => object) {
  return (call: { request: Request }, reply: sendUnaryData<object>): void => {
    try {
      reply(null, answer(call.request));
    } catch (error) {
      reply(failureOf(error));
    }
  };
}

function write(device: Device, { deviceId, updates }: WriteRequest): void {
  const pipeline = device.pipeline(deviceId);
  const verdicts = updates.map(({ type, entity = create(EntitySchema) }) => {
    try {
      pipeline.write(type, entity);
      return undefined;
    } catch (error) {
      if (error instanceof StatusError) return error;
      throw error;
    }
  });
  if (verdicts.some(Boolean)) throw new WriteError(verdicts);
}

type ReadCall = ServerWritableStream<ReadRequest, MessageInitShape<typeof ReadResponseSchema>>;

/** As on BMv2, the answer is one message, and the first error ends it. */
function read(device: Device, call: ReadCall): void {
  const found: EntityInit[][] = [];
  try {
    const pipeline = device.pipeline(call.request.deviceId);
    for (const entity of call.request.entities) found.push(pipeline.read(entity));
    call.write({ entities: found.flat().map((entity) => ({ entity })) });
    call.end();
  } catch (error) {
    call.emit("error", failureOf(error));
  }
}

type StreamCall = ServerDuplexStream<StreamMessageRequest, StreamMessage>;

function serveStream(device: Device, arbitration: Arbitration, call: StreamCall): void {
  let open = true;
  const client: Client = {
    send(message) {
      if (call.writableLength < MAX_UNSENT || message.update?.case === "arbitration") call.write(message);
    },
  };
  const leave = (): void => {
    open = false;
    arbitration.leave(client);
  };
  call.on("data", (request: StreamMessageRequest) => {
    if (!open) return;
    const { update } = request;
    try {
      if (update.case === "arbitration") arbitration.bid(client, update.value.deviceId, update.value.electionId);
      else if (arbitration.primary(device.id) === client) device.handle(request);
    } catch (error) {
      call.emit("error", failureOf(error));
    }
  });
  call.on("error", leave).on("cancelled", leave);
  call.on("end", () => {
    leave();
    call.end();
  });
}

function failureOf(error: unknown): Failure {
  if (!(error instanceof StatusError)) return { code: status.INTERNAL, details: messageOf(error) };
  const metadata = new Metadata();
  if (error instanceof WriteError) {
    const details = error.verdicts.map(packVerdict);
    const trailer = toBinary(StatusSchema, create(StatusSchema, { code: error.code, details }));
    metadata.set("grpc-status-details-bin", Buffer.from(trailer));
  }
  return { code: error.code, details: error.message, metadata };
}

function packVerdict(verdict: StatusError | undefined): Any {
  return anyPack(ErrorSchema, create(ErrorSchema, { canonicalCode: verdict?.code, message: verdict?.message }));
}
