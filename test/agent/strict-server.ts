import { create, toBinary } from "@bufbuild/protobuf";
import { Metadata, Server, ServerCredentials, status } from "@grpc/grpc-js";
import { grpcMethod } from "../../base/grpc-method.ts";
import { StatusSchema } from "../../proto/gen/google/rpc/status_pb.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  type Entity,
  ErrorSchema,
  type ForwardingPipelineConfig,
  P4Runtime,
  type PacketOut,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { createChip } from "./strict-chip.ts";
import { demand, STRATUM } from "./strict-profiles.ts";

export const DEVICE_ID = 1n;

/**
 * A P4Runtime server that forwards nothing, with the rules of one of strict-profiles.ts. It keeps to the specification
 * where BMv2 does not: it checks the device id, remembers the highest election id, and takes writes only for a
 * committed pipeline.
 */
export async function startStrictServer(credentials = ServerCredentials.createInsecure(), profile = STRATUM) {
  const state = {
    address: "",
    highestId: 0n,
    committed: undefined as ForwardingPipelineConfig | undefined,
    /** What the profile has unpacked from the committed device config. */
    loaded: undefined,
    /** The entities that have been written, as the chip keeps them. */
    entries: new Map<string, Entity>(),
    /** Pushes by their action, and writes. */
    calls: [] as string[],
    packetsOut: [] as PacketOut[],
    /** How often it was asked for its pipeline, which each check for drift does once. */
    checks: 0,
    /** Whether it would load a device config. */
    accepts: (_deviceConfig: Buffer): boolean => true,
    /** Why it refuses to write an entity, if it does. */
    objection: (_entity: Entity): string | undefined => undefined,
    /** The same for a query. */
    readFault: (_query: Entity): string | undefined => undefined,
    /** What it shows of its pipeline. */
    shown: (config: ForwardingPipelineConfig | undefined) => config,
    stop: () => server.forceShutdown(),
    /** Ends every connection, and keeps all else. */
    async hangUp() {
      server.forceShutdown();
      primary = undefined;
      await listen(state.address);
    },
    restart() {
      state.highestId = 0n;
      load(profile.keepsPipeline ? state.committed : undefined);
      return state.hangUp();
    },
  };
  let server: Server;
  let primary: unknown;
  let saved: ForwardingPipelineConfig | undefined;
  let chip: ReturnType<typeof createChip>;
  const numberOf = (id) => ((id?.high ?? 0n) << 64n) | (id?.low ?? 0n);

  const needDevice = ({ deviceId }) => demand(deviceId === DEVICE_ID, "no such device", status.NOT_FOUND);
  const needPipeline = () => demand(state.committed, "no pipeline", status.FAILED_PRECONDITION);
  const needPrimary = ({ electionId }) =>
    demand(primary && numberOf(electionId) === state.highestId, "not primary", status.PERMISSION_DENIED);

  const answering = (answer) => (call) => {
    try {
      needDevice(call.request);
      for (const response of answer(call.request)) call.write(response);
      call.end();
    } catch (error) {
      call.emit("error", error);
    }
  };

  function load(config: ForwardingPipelineConfig | undefined): void {
    state.loaded = config && profile.unpack(Buffer.from(config.p4DeviceConfig), config.p4info);
    state.committed = config;
    state.entries.clear();
    chip = config && createChip(profile, config.p4info, state.entries);
  }

  function update({ type, entity }) {
    try {
      const objection = state.objection(entity);
      demand(objection === undefined, objection);
      chip.write(type, entity.entity);
      return {};
    } catch ({ code = status.INTERNAL, details, message }) {
      return { canonicalCode: code, message: details ?? message };
    }
  }

  const handlers = {
    streamChannel(call) {
      call.on("data", ({ update: { case: kind, value } }) => {
        if (kind === "packet") return state.packetsOut.push(value);
        if (value.deviceId !== DEVICE_ID) return call.emit("error", { code: status.NOT_FOUND });
        const id = numberOf(value.electionId);
        try {
          profile.checkBid(id);
          // Stratum's sdn_controller_manager.cc and PI's pi_server.cpp both refuse a tie.
          demand(!primary || primary === call || id !== state.highestId, "Election ID is already used");
        } catch (error) {
          return call.emit("error", error);
        }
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
        demand(state.accepts(Buffer.from(request.config.p4DeviceConfig)), "cannot load it", status.INTERNAL);
        saved = request.config;
      }
      if (request.action === Action.VERIFY_AND_SAVE) return [{}];
      demand(saved, "nothing is saved");
      load(saved);
      saved = undefined;
      return [{}];
    }),
    getForwardingPipelineConfig: answering(() => {
      state.checks++;
      if (profile.refusesEmptyGet) needPipeline();
      return [{ config: state.shown(state.committed) }];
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
      const entities = queries.flatMap((query) => {
        const fault = state.readFault(query);
        demand(fault === undefined, fault, status.INTERNAL);
        return chip.read(query.entity);
      });
      return [{ entities }];
    }),
  };

  async function listen(address: string): Promise<void> {
    server = new Server({ "grpc.max_receive_message_length": -1 });
    for (const [name, handler] of Object.entries(handlers)) {
      const { path, responseSerialize, requestDeserialize, requestStream } = grpcMethod(P4Runtime.method[name]);
      server.register(path, handler, responseSerialize, requestDeserialize, requestStream ? "bidi" : "serverStream");
    }
    const port = await new Promise((resolve, reject) =>
      server.bindAsync(address, credentials, (error, bound) => (error ? reject(error) : resolve(bound))),
    );
    state.address = `127.0.0.1:${port}`;
  }

  await listen("127.0.0.1:0");
  return state;
}
