import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import type { StreamMessage } from "../../../bmv2/switch/p4runtime/arbitration.ts";
import { demand, pack, type StatusError, unpack } from "../../../bmv2/switch/p4runtime/protocol.ts";
import {
  type StreamErrorSchema,
  type StreamMessageRequest,
  StreamMessageRequestSchema,
  StreamMessageResponseSchema,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { AgentFrame, AgentFrameSchema } from "../../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import type { Hub, Recipient } from "./hub.ts";
import { costOf, isWorthCrediting, MAX_SLICE_BYTES, TO_AGENT_WINDOW_BYTES } from "./limits.ts";

/** Bids and refused messages are credited this late, which slows a client that floods them. */
const LATE_CREDIT_MS = 1000;

export type FrameKind = NonNullable<Exclude<MessageInitShape<typeof AgentFrameSchema>, AgentFrame>["kind"]>;

/** One stream's part of a tunnel. */
export interface Outlet {
  readonly isViewer: boolean;
  /** Whether the tunnel as a whole is behind. */
  isCongested(): boolean;
  send(kind: FrameKind): void;
}

/** The agent's end of one client's StreamChannel. */
export class ClientStream implements Recipient {
  readonly isViewer: boolean;
  #owedBytes = 0;
  #lateBytes = 0;
  #lateCredit: NodeJS.Timeout | undefined;
  #warning = "";
  #isOpen = true;

  constructor(
    private readonly hub: Hub,
    private readonly outlet: Outlet,
    /** What is left of the window towards the client. */
    public roomBytes: number,
  ) {
    this.isViewer = outlet.isViewer;
  }

  /** Takes a packed StreamMessageRequest. An error ends the stream. */
  receive(message: Uint8Array): void {
    const [request, bytes] = [unpack(StreamMessageRequestSchema, message), costOf(message)];
    const { update } = request;
    if (update.case === "arbitration") {
      this.hub.elections.bid(this, update.value);
      this.#creditLate(bytes);
      return;
    }
    const done = (error?: unknown): void => {
      if (error) this.#report(this.hub.statusOf(error), detailsOf(request));
      if (error) this.#creditLate(bytes);
      else this.#credit(bytes);
    };
    try {
      const isKnown = update.case === "packet" || update.case === "digestAck";
      demand(isKnown, "send an arbitration update, a packet or a digest's ack");
      demand(!this.isViewer, "a viewer's token only reads", status.PERMISSION_DENIED);
      demand(this.hub.elections.isPrimary(this), "only the primary client may send this", status.PERMISSION_DENIED);
      this.hub.send({ request, bytes, done });
    } catch (error) {
      done(error);
    }
  }

  advise(message: StreamMessage): void {
    this.outlet.send({ case: "advisory", value: pack(StreamMessageResponseSchema, message) });
  }

  deliver(message: Uint8Array): boolean {
    if (!this.#isOpen || this.roomBytes <= 0 || message.length > 4 * MAX_SLICE_BYTES || this.outlet.isCongested())
      return false;
    this.roomBytes -= costOf(message);
    this.outlet.send({ case: "message", value: message });
    return true;
  }

  warn(error: StatusError): void {
    if (error.message === this.#warning) return;
    this.#warning = error.message;
    this.outlet.send({ case: "warning", value: error.message });
    this.#report(error, { case: "other", value: {} });
  }

  /** The packets that it has queued are still sent. */
  close(): void {
    this.#isOpen = false;
    clearTimeout(this.#lateCredit);
    this.hub.elections.leave(this);
  }

  #report({ code: canonicalCode, message }: StatusError, details: Details): void {
    const update = { case: "error" as const, value: { canonicalCode, message, details } };
    this.deliver(pack(StreamMessageResponseSchema, { update }));
  }

  #credit(bytes: number): void {
    this.#owedBytes += bytes;
    if (!this.#isOpen || !isWorthCrediting(this.#owedBytes, TO_AGENT_WINDOW_BYTES)) return;
    this.outlet.send({ case: "credit", value: this.#owedBytes });
    this.#owedBytes = 0;
  }

  #creditLate(bytes: number): void {
    this.#lateBytes += bytes;
    this.#lateCredit ??= setTimeout(() => {
      this.#credit(this.#lateBytes);
      [this.#lateBytes, this.#lateCredit] = [0, undefined];
    }, LATE_CREDIT_MS).unref();
  }
}

type Details = Extract<MessageInitShape<typeof StreamErrorSchema>, { $typeName?: undefined }>["details"];

function detailsOf({ update }: StreamMessageRequest): Details {
  if (update.case === "packet") return { case: "packetOut", value: { packetOut: update.value } };
  if (update.case === "digestAck") return { case: "digestListAck", value: { digestListAck: update.value } };
  return { case: "other", value: { other: update.case === "other" ? update.value : undefined } };
}
