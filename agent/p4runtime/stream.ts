import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, type ServiceError, status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";
import { grpcMethod } from "../../base/grpc-method.ts";
import { EMBEDDED_HEADER } from "../../bmv2/switch/server-header.ts";
import {
  type MasterArbitrationUpdate,
  P4Runtime,
  type StreamMessageRequestSchema,
  type StreamMessageResponse,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { failureOf } from "./channel.ts";

/** Messages for a switch that has stopped reading are dropped, once this many wait. */
const MAX_QUEUED = 1024;

/** A packet-out or a digest's ack. */
export type Outgoing = MessageInitShape<typeof StreamMessageRequestSchema>["update"];

/** The sending end of a StreamChannel. */
export interface Sender {
  send(update: Outgoing): void;
  /** How many messages wait to be sent. */
  backlog(): number;
}

export interface StreamOptions {
  address: string;
  deviceId: bigint;
  electionId: bigint;
  /** With the id that won, which is higher than the one asked for if the switch remembers a client that has gone. */
  onPrimary(electionId: bigint, isEmbedded: boolean): void;
  /** Another client is primary. The stream stays open, to take over when that one leaves. */
  onRival(electionId: bigint): void;
  /** Gets all but arbitration. */
  onMessage(update: StreamMessageResponse["update"]): void;
  onEnd(reason: FleetError): void;
}

export const toUint128 = (id: bigint): { high: bigint; low: bigint } => ({
  high: id >> 64n,
  low: BigInt.asUintN(64, id),
});

/** Opens the StreamChannel and asks to be primary. It never outbids a live client, and it ends if one outbids it. */
export function openStream(channel: Client, options: StreamOptions): Sender & { cancel(): void } {
  const { address, deviceId, onEnd } = options;
  const { path, requestSerialize, responseDeserialize } = grpcMethod(P4Runtime.method.streamChannel);
  const stream = channel.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
  let { electionId } = options;
  let isPrimary = false;
  let isEmbedded = false;

  function bid(): void {
    stream.write({ update: { case: "arbitration", value: { deviceId, electionId: toUint128(electionId) } } });
  }

  function onArbitration(update: MasterArbitrationUpdate): void {
    const code = update.status?.code ?? status.OK;
    const highest = ((update.electionId?.high ?? 0n) << 64n) | (update.electionId?.low ?? 0n);
    if (code === status.OK) {
      isPrimary = true;
      options.onPrimary(electionId, isEmbedded);
    } else if (isPrimary) {
      onEnd(new FleetError("permission_denied", `a client with election id ${highest} took over switch ${address}`));
    } else if (code !== status.NOT_FOUND) {
      options.onRival(highest);
    } else if (highest >= electionId) {
      // Nobody is primary, but by the specification the highest id ever seen still counts.
      electionId = highest + 1n;
      bid();
    }
  }

  function explain(error: ServiceError): FleetError {
    if (error.code === status.INVALID_ARGUMENT && !isPrimary) {
      return new FleetError("already_exists", `another client of switch ${address} uses election id ${electionId}`);
    }
    if (error.code === status.NOT_FOUND)
      return new FleetError("not_found", `switch ${address} has no device ${deviceId}`);
    return failureOf(address, "a P4Runtime stream", error);
  }

  stream.on("metadata", (headers) => {
    isEmbedded = headers.get(EMBEDDED_HEADER).length > 0;
  });
  stream.on("data", ({ update }: StreamMessageResponse) => {
    if (update.case === "arbitration") onArbitration(update.value);
    else options.onMessage(update);
  });
  stream.on("error", (error: ServiceError) => onEnd(explain(error)));
  stream.on("end", () => onEnd(new FleetError("unavailable", `switch ${address} closed the P4Runtime stream`)));
  bid();

  return {
    send(update) {
      if (stream.writable && stream.writableLength < MAX_QUEUED) stream.write({ update });
    },
    backlog: () => stream.writableLength,
    cancel: () => stream.cancel(),
  };
}
