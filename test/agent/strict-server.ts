import { create, toBinary } from "@bufbuild/protobuf";
import { Metadata, Server, ServerCredentials, status } from "@grpc/grpc-js";
import { grpcMethod } from "../../base/grpc-method.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { StatusSchema } from "../../proto/gen/google/rpc/status_pb.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  type Entity,
  ErrorSchema,
  type ForwardingPipelineConfig,
  P4Runtime,
  Update_Type,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";

export const DEVICE_ID = 1n;

/**
 * A P4Runtime server that forwards nothing and keeps to the specification where BMv2 does not: it
 * checks the device id, remembers the highest election id, and takes writes only for a committed
 * pipeline. Like older servers, it pads the numbers that it reads back.
 */
export async function startStrictServer(credentials = ServerCredentials.createInsecure()) {
  const state = {
    address: "",
    highestId: 0n,
    committed: undefined as ForwardingPipelineConfig | undefined,
    entries: new Map<string, Entity>(),
    /** The cells that have been written, by register id and index. */
    cells: new Map<string, Uint8Array>(),
    /** Pushes by their action, and writes. */
    calls: [] as string[],
    /** Whether it would load a device config. */
    accepts: (_deviceConfig: Buffer): boolean => true,
    /** Why it refuses an entity, if it does. */
    objection: (_entity: Entity): string | undefined => undefined,
    stop: () => server.forceShutdown(),
  };
  let primary: unknown;
  let saved: ForwardingPipelineConfig | undefined;
  const numberOf = (id) => ((id?.high ?? 0n) << 64n) | (id?.low ?? 0n);

  function demand(condition: unknown, code: status, details: string): void {
    if (!condition) throw { code, details };
  }
  const needDevice = ({ deviceId }) => demand(deviceId === DEVICE_ID, status.NOT_FOUND, "no such device");
  const needPipeline = () => demand(state.committed, status.FAILED_PRECONDITION, "no pipeline");
  const needPrimary = ({ electionId }) =>
    demand(primary && numberOf(electionId) === state.highestId, status.PERMISSION_DENIED, "not primary");

  const answering = (answer) => (call) => {
    try {
      needDevice(call.request);
      for (const response of answer(call.request)) call.write(response);
      call.end();
    } catch (error) {
      call.emit("error", error);
    }
  };

  /** With no index, a RegisterEntry stands for every cell. */
  function indexesOf({ registerId, index }) {
    const { size } = state.committed.p4info.registers.find(({ preamble }) => preamble.id === registerId);
    return index ? [index.index] : Array.from({ length: size }, (_, at) => BigInt(at));
  }

  function writeCells(type, entry) {
    if (type !== Update_Type.MODIFY) return { canonicalCode: status.INVALID_ARGUMENT };
    for (const index of indexesOf(entry)) state.cells.set(`${entry.registerId} ${index}`, entry.data.data.value);
    return {};
  }

  function readCells({ registerId, ...query }) {
    return indexesOf({ registerId, ...query }).map((index) => {
      const data = { data: { case: "bitstring", value: state.cells.get(`${registerId} ${index}`) ?? Buffer.alloc(1) } };
      return { entity: { case: "registerEntry", value: { registerId, index: { index }, data } } };
    });
  }

  function update({ type, entity }) {
    if (entity.entity.case === "registerEntry") return writeCells(type, entity.entity.value);
    const identity = identityOf(entity);
    const isDefault = entity.entity.value.isDefaultAction;
    const message = state.objection(entity);
    if (message) return { canonicalCode: status.INVALID_ARGUMENT, message };
    if (!isDefault && state.entries.has(identity) === (type === Update_Type.INSERT)) {
      return { canonicalCode: type === Update_Type.INSERT ? status.ALREADY_EXISTS : status.NOT_FOUND };
    }
    if (type === Update_Type.DELETE || (isDefault && !entity.entity.value.action)) state.entries.delete(identity);
    else state.entries.set(identity, entity);
    return {};
  }

  function padded({ entity }: Entity) {
    const copy = structuredClone(entity);
    for (const { fieldMatchType } of copy.value.match) {
      for (const [name, bytes] of Object.entries(fieldMatchType.value)) {
        if (bytes instanceof Uint8Array) fieldMatchType.value[name] = Buffer.concat([Buffer.alloc(1), bytes]);
      }
    }
    return { entity: copy };
  }

  const handlers = {
    streamChannel(call) {
      call.on("data", ({ update: { value } }) => {
        if (value.deviceId !== DEVICE_ID) return call.emit("error", { code: status.NOT_FOUND });
        const id = numberOf(value.electionId);
        if (id >= state.highestId) [state.highestId, primary] = [id, call];
        const code = primary === call ? status.OK : primary ? status.ALREADY_EXISTS : status.NOT_FOUND;
        const electionId = { high: state.highestId >> 64n, low: BigInt.asUintN(64, state.highestId) };
        call.write({ update: { case: "arbitration", value: { deviceId: DEVICE_ID, electionId, status: { code } } } });
      });
      call.on("cancelled", () => {
        if (primary === call) primary = undefined;
      });
    },
    setForwardingPipelineConfig: answering((request) => {
      needPrimary(request);
      state.calls.push(Action[request.action]);
      if (request.action !== Action.COMMIT) {
        demand(state.accepts(Buffer.from(request.config.p4DeviceConfig)), status.INTERNAL, "cannot load it");
        saved = request.config;
      }
      if (request.action === Action.VERIFY_AND_SAVE) return [{}];
      demand(saved, status.INVALID_ARGUMENT, "nothing is saved");
      [state.committed, saved] = [saved, undefined];
      state.entries.clear();
      state.cells.clear();
      return [{}];
    }),
    getForwardingPipelineConfig: answering(() => {
      needPipeline();
      return [{ config: state.committed }];
    }),
    write: answering((request) => {
      needPrimary(request);
      needPipeline();
      state.calls.push("Write");
      const errors = request.updates.map(update);
      if (errors.every(({ canonicalCode }) => !canonicalCode)) return [{}];
      const details = errors.map((error) => ({
        typeUrl: "type.googleapis.com/p4.v1.Error",
        value: toBinary(ErrorSchema, create(ErrorSchema, error)),
      }));
      const metadata = new Metadata();
      metadata.set("grpc-status-details-bin", Buffer.from(toBinary(StatusSchema, create(StatusSchema, { details }))));
      throw { code: status.UNKNOWN, metadata };
    }),
    read: answering(({ entities: queries }) => {
      needPipeline();
      if (queries[0]?.entity.case === "registerEntry") return [{ entities: readCells(queries[0].entity.value) }];
      const isAskedFor = ({ entity: { value } }) =>
        queries.some(
          ({ entity }) =>
            entity.value.tableId === value.tableId && entity.value.isDefaultAction === value.isDefaultAction,
        );
      return [...state.entries.values()].filter(isAskedFor).map((entity) => ({ entities: [padded(entity)] }));
    }),
  };

  const server = new Server({ "grpc.max_receive_message_length": -1 });
  for (const [name, handler] of Object.entries(handlers)) {
    const { path, responseSerialize, requestDeserialize, requestStream } = grpcMethod(P4Runtime.method[name]);
    server.register(path, handler, responseSerialize, requestDeserialize, requestStream ? "bidi" : "serverStream");
  }
  const port = await new Promise((resolve, reject) =>
    server.bindAsync("127.0.0.1:0", credentials, (error, bound) => (error ? reject(error) : resolve(bound))),
  );
  state.address = `127.0.0.1:${port}`;
  return state;
}
