import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { FleetError } from "../../../base/fleet-error.ts";
import { P4InfoSchema } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  type ForwardingPipelineConfig,
  type ForwardingPipelineConfigSchema,
  type GetForwardingPipelineConfigRequest_ResponseType as Parts,
  type StreamMessageRequest,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { StreamMessage } from "./arbitration.ts";
import { createPacketIo, type PacketIo } from "./packet-io.ts";
import { loadPipeline, type Pipeline, type PipelineOptions } from "./pipeline.ts";
import { demand, refuse, StatusError } from "./protocol.ts";
import { Replication } from "./replication.ts";
import { partsOf } from "./service.ts";

export interface DeviceOptions extends Pick<PipelineOptions, "dropPort" | "priorityQueues" | "log" | "fault"> {
  deviceId: bigint;
  /** Without a CPU port, there is no packet I/O. */
  cpuPort?: number | undefined;
  /** Gets each frame that leaves a port. It must not call `receive` on this device before it returns. */
  transmit(port: number, frame: Uint8Array): void;
}

interface Loaded {
  config: ForwardingPipelineConfig;
  pipeline: Pipeline;
  packetIo: PacketIo;
}

const NO_PIPELINE = "the switch has no pipeline; push one first";

/** A switch's pipelines: the one that forwards, and the one that was saved last, which P4Runtime sees. */
export class Device {
  /** The server sets this, to reach its primary client. */
  sendToPrimary: (message: StreamMessage) => void = () => {};
  private readonly replication = new Replication();
  private readonly startedMs = performance.now();
  private forwarding: Loaded | undefined;
  private saved: Loaded | undefined;
  private everPushed = false;

  constructor(private readonly options: DeviceOptions) {}

  get id(): bigint {
    return this.options.deviceId;
  }

  /** Frames that arrive before the first commit are dropped. */
  receive(port: number, frame: Uint8Array): void {
    this.forwarding?.pipeline.engine.process(port, frame);
  }

  /** Takes a message from the primary client. Like BMv2, it says nothing about one that is wrong. */
  handle({ update }: StreamMessageRequest): void {
    const { cpuPort } = this.options;
    if (update.case === "digestAck") this.saved?.pipeline.acknowledgeDigest(update.value.digestId, update.value.listId);
    if (update.case !== "packet" || !this.saved || cpuPort === undefined) return;
    try {
      this.receive(cpuPort, this.saved.packetIo.toFrame(update.value));
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
    }
  }

  /** Where reads and writes go. */
  pipeline(deviceId: bigint): Pipeline {
    demand(this.saved && deviceId === this.id, NO_PIPELINE, status.FAILED_PRECONDITION);
    return this.saved.pipeline;
  }

  setConfig(deviceId: bigint, action: Action, config: ForwardingPipelineConfig | undefined): void {
    demand(deviceId === this.id, `this switch has device id ${this.id}, not ${deviceId}`, status.UNKNOWN);
    demand(action >= Action.VERIFY && action <= Action.RECONCILE_AND_COMMIT, "the push has no action");
    this.everPushed = true;
    const reconciles = action === Action.RECONCILE_AND_COMMIT;
    demand(!reconciles, "RECONCILE_AND_COMMIT is not supported; use SAVE, Write, COMMIT", status.UNIMPLEMENTED);
    if (action === Action.VERIFY) {
      demand(config?.p4info, "the push has no P4Info");
      if (config.p4DeviceConfig.length > 0) this.load(config).pipeline.close();
      return;
    }
    if (action !== Action.COMMIT) {
      demand(config?.p4info, "the push has no P4Info");
      demand(this.saved === this.forwarding, "a saved pipeline awaits its COMMIT", status.UNKNOWN);
      this.saved = this.load(config);
      this.replication.forget();
      this.forwarding?.pipeline.close();
    }
    if (action === Action.VERIFY_AND_SAVE) return;
    demand(this.saved !== this.forwarding, "no pipeline is saved", status.UNKNOWN);
    this.forwarding = this.saved;
  }

  getConfig(deviceId: bigint, parts: Parts): MessageInitShape<typeof ForwardingPipelineConfigSchema> {
    demand(this.everPushed && deviceId === this.id, NO_PIPELINE, status.FAILED_PRECONDITION);
    return partsOf(this.saved?.config ?? {}, parts);
  }

  close(): void {
    this.saved?.pipeline.close();
    this.forwarding = undefined;
  }

  private load(config: ForwardingPipelineConfig): Loaded {
    const { p4info = create(P4InfoSchema), p4DeviceConfig: deviceConfig } = config;
    const { cpuPort, transmit } = this.options;
    try {
      const pipeline = loadPipeline(
        { p4info, deviceConfig },
        {
          ...this.options,
          replication: this.replication,
          nowUs: () => 1000 * (performance.now() - this.startedMs),
          transmit: (port, frame) => (port === cpuPort ? this.sendPacketIn(frame) : transmit(port, frame)),
          // Between SAVE and COMMIT, BMv2 discards these.
          notify: (message) => void (this.saved === this.forwarding && this.sendToPrimary(message)),
        },
      );
      return { config, pipeline, packetIo: createPacketIo(p4info) };
    } catch (error) {
      if (error instanceof FleetError) refuse(status.INVALID_ARGUMENT, error.message);
      throw error;
    }
  }

  /** Until a COMMIT, BMv2 reads the old program's frames by the new P4Info, and so does this. */
  private sendPacketIn(frame: Uint8Array): void {
    const value = this.saved?.packetIo.toPacketIn(frame);
    if (value) this.sendToPrimary({ update: { case: "packet", value } });
  }
}
