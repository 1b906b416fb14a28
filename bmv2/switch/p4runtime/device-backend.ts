import { create } from "@bufbuild/protobuf";
import {
  type Entity,
  EntitySchema,
  ReadRequestSchema,
  ReadResponseSchema,
  StreamMessageRequestSchema,
  StreamMessageResponseSchema,
  type Update,
  WriteRequestSchema,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Arbitration, type Client } from "./arbitration.ts";
import type { Device } from "./device.ts";
import type { Pipeline } from "./pipeline.ts";
import { pack, StatusError, unpack, type Verdict } from "./protocol.ts";
import type { Backend } from "./service.ts";

/** Past this many unsent messages, a client that does not read loses packets and digests. BMv2 would stall. */
const MAX_UNSENT = 4096;

/** Answers P4Runtime from `device`, as BMv2 would. */
export function deviceBackend(device: Device): Backend {
  const arbitration = new Arbitration();
  device.sendToPrimary = (message) => arbitration.primary(device.id)?.send(message);
  return {
    write(request) {
      const { deviceId, electionId, updates } = unpack(WriteRequestSchema, request);
      arbitration.requirePrimary(deviceId, electionId);
      const pipeline = device.pipeline(deviceId);
      return updates.map((update) => writeUpdate(pipeline, update));
    },

    /** As on BMv2, the answer is one message, and the first error ends it. */
    read(request) {
      const { deviceId, entities } = unpack(ReadRequestSchema, request);
      return [readEntities(device.pipeline(deviceId), entities)];
    },

    setConfig({ deviceId, electionId, action, config }) {
      arbitration.requirePrimary(deviceId, electionId);
      device.setConfig(deviceId, action, config);
    },

    getConfig: (deviceId, parts) => device.getConfig(deviceId, parts),

    openStream(stream) {
      const client: Client = {
        send(message) {
          if (stream.unsent < MAX_UNSENT || message.update?.case === "arbitration")
            stream.send(pack(StreamMessageResponseSchema, message));
        },
      };
      return {
        receive(message) {
          const request = unpack(StreamMessageRequestSchema, message);
          const { update } = request;
          if (update.case === "arbitration") arbitration.bid(client, update.value.deviceId, update.value.electionId);
          else if (arbitration.primary(device.id) === client) device.handle(request);
        },
        finish: () => stream.end(),
        close: () => arbitration.leave(client),
      };
    },
  };
}

/** Gives a packed ReadResponse. */
export function readEntities(pipeline: Pipeline, queries: readonly Entity[]): Uint8Array {
  const entities = queries.flatMap((query) => pipeline.read(query)).map((entity) => ({ entity }));
  return pack(ReadResponseSchema, { entities });
}

export function writeUpdate(pipeline: Pipeline, { type, entity = create(EntitySchema) }: Update): Verdict {
  try {
    pipeline.write(type, entity);
    return undefined;
  } catch (error) {
    if (error instanceof StatusError) return error;
    throw error;
  }
}
