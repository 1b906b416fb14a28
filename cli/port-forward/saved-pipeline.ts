import { status } from "@grpc/grpc-js";
import { Device } from "../../bmv2/switch/p4runtime/device.ts";
import { readEntities, writeUpdate } from "../../bmv2/switch/p4runtime/device-backend.ts";
import { demand, pack, unpack, type Verdict } from "../../bmv2/switch/p4runtime/protocol.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  type ForwardingPipelineConfig,
  ReadRequestSchema,
  WriteRequestSchema,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";

const MAX_KEPT_BYTES = 64 << 20;

/**
 * A pipeline between VERIFY_AND_SAVE and COMMIT, while the NF runs on as it was. An embedded switch that gets no packets
 * answers reads and writes, and the updates that it takes are kept for the COMMIT to replay.
 */
export class SavedPipeline {
  readonly #device = new Device({ deviceId: 0n, transmit() {} });
  /** Packed WriteRequests that have nothing but updates, so that together they are one. */
  readonly #kept: Uint8Array[] = [];
  #keptBytes = 0;

  constructor(readonly config: ForwardingPipelineConfig) {
    this.#device.setConfig(0n, Action.VERIFY_AND_COMMIT, config);
  }

  write(request: Uint8Array): Verdict[] {
    const hasRoom = this.#keptBytes + request.length <= MAX_KEPT_BYTES;
    demand(
      hasRoom,
      `a saved pipeline takes ${MAX_KEPT_BYTES >> 20} MiB of writes; COMMIT it first`,
      status.RESOURCE_EXHAUSTED,
    );
    const { updates } = unpack(WriteRequestSchema, request);
    const pipeline = this.#device.pipeline(0n);
    // The embedded switch has no registers over P4Runtime, so only the COMMIT checks those.
    const verdicts = updates.map((update) =>
      update.entity?.entity.case === "registerEntry" ? undefined : writeUpdate(pipeline, update),
    );
    const taken = pack(WriteRequestSchema, { updates: updates.filter((_, at) => !verdicts[at]) });
    if (taken.length > 0) this.#kept.push(taken);
    this.#keptBytes += taken.length;
    return verdicts;
  }

  read(request: Uint8Array): Uint8Array {
    return readEntities(this.#device.pipeline(0n), unpack(ReadRequestSchema, request).entities);
  }

  /** One WriteRequest that has all the updates, from the client that `writer` stands for. */
  replay(writer: Uint8Array): Uint8Array {
    return Buffer.concat([writer, ...this.#kept]);
  }

  close(): void {
    this.#device.close();
  }
}
