import { setImmediate as nextTurn } from "node:timers/promises";
import { fromBinary } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import type { WebSocket } from "ws";
import { demand, pack, StatusError } from "../../../bmv2/switch/p4runtime/protocol.ts";
import {
  AgentFrameSchema,
  type Call,
  type ForwarderFrame,
  ForwarderFrameSchema,
  type Hello,
} from "../../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import { answerCall } from "./calls.ts";
import { ClientStream, type FrameKind } from "./client-stream.ts";
import type { Hub, Memory } from "./hub.ts";
import { MAX_CALLS, MAX_SLICE_BYTES, MAX_STREAMS } from "./limits.ts";

/** While this much waits to be sent, packets and digests are dropped. At the limit, the forwarder is cut off. */
const CONGESTED_BYTES = 4 << 20;
const MAX_UNSENT_BYTES = 16 << 20;
const MAX_FRAME_BYTES = 2 * MAX_SLICE_BYTES;
const MAX_RECALLED_ROLES = 64;
/** How long a forwarder that is asked to leave has for its last calls. */
const LEAVING_MS = 3000;

/** The agent's end of one tunnel from `port-forward`. A forwarder that breaks the protocol's bounds is cut off. */
export class TunnelEnd {
  /** Resolves when the tunnel has closed. */
  readonly closed: Promise<void>;

  readonly #streams = new Map<bigint, ClientStream>();
  readonly #calls = new Set<Promise<void>>();
  #greeted: { readonly forwarder: string; readonly memory: Memory | undefined } | undefined;
  #isFinishing = false;
  #isOver = false;
  #deadline: NodeJS.Timeout | undefined;
  #debt: NodeJS.Timeout | undefined;

  constructor(
    private readonly socket: WebSocket,
    private readonly hub: Hub,
    private readonly isViewer: boolean,
  ) {
    this.closed = new Promise((resolve) => socket.once("close", () => resolve()));
    socket.once("close", this.#cut).on("message", (message: Buffer) => this.#onMessage(message));
    socket.resume();
    hub.retired.signal.addEventListener("abort", this.#askToLeave);
    if (hub.retired.signal.aborted) this.#askToLeave();
  }

  readonly #askToLeave = (): void => {
    this.#send(0n, { case: "leave", value: true });
    this.#deadline = setTimeout(this.#cut, LEAVING_MS);
  };

  readonly #cut = (): void => {
    if (this.#isOver) return;
    this.#isOver = true;
    clearTimeout(this.#deadline);
    clearTimeout(this.#debt);
    this.socket.terminate();
    this.hub.retired.signal.removeEventListener("abort", this.#askToLeave);
    if (this.#greeted) this.hub.forwarders.delete(this.#greeted.forwarder);
    for (const stream of this.#streams.values()) stream.close();
    this.#streams.clear();
  };

  #send(id: bigint, kind: FrameKind, onSent?: () => void): void {
    // This may be in the middle of an election, which a stream must not leave just then.
    if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) this.socket.terminate();
    this.socket.send(pack(AgentFrameSchema, { id, kind }), onSent);
  }

  #onMessage(message: Buffer): void {
    if (this.#isOver) return;
    const startMs = performance.now();
    try {
      demand(message.length <= MAX_FRAME_BYTES, "a frame is too large");
      this.#take(fromBinary(ForwarderFrameSchema, message));
    } catch (error) {
      this.hub.parts.settings.log.warn(
        `a tunnel was cut, because its user broke the protocol: ${Object(error).message}`,
      );
      this.#cut();
    }
    const waitMs = this.hub.charge(this.hub.shareOf(this.isViewer), performance.now() - startMs);
    if (waitMs === 0 || this.#debt || this.#isOver) return;
    this.socket.pause();
    this.#debt = setTimeout(() => {
      this.#debt = undefined;
      this.socket.resume();
    }, waitMs);
  }

  #take({ id, kind }: ForwarderFrame): void {
    demand((kind.case === "hello") === !this.#greeted, "a Hello must come first, and once");
    demand(!this.#isFinishing, "a frame came after the last");
    // The agent may have ended a stream whose frames were on their way.
    const stream = this.#streams.get(id);
    if (kind.case === "hello") this.#greet(kind.value);
    else if (kind.case === "bye") void this.#finish();
    else if (kind.case === "call") this.#call(this.#greeted?.memory, id, kind.value);
    else if (kind.case === "open") this.#open(id, kind.value);
    else if (kind.case === "close") this.#end(id);
    else if (kind.case === "credit" && stream) stream.roomBytes += kind.value;
    else if (kind.case === "message") this.#receive(id, kind.value);
  }

  #receive(id: bigint, message: Uint8Array): void {
    try {
      this.#streams.get(id)?.receive(message);
    } catch (error) {
      this.#end(id, this.hub.statusOf(error));
    }
  }

  #greet({ forwarder: name, life, highestElectionIds }: Hello): void {
    const { hub, isViewer } = this;
    demand(name.length <= 64, "the forwarder's id is too long");
    const forwarder = `${isViewer} ${name}`;
    // The earlier tunnel may be dead without the agent knowing, and still hold its clients' election ids.
    hub.forwarders.get(forwarder)?.();
    hub.forwarders.set(forwarder, this.#cut);
    const memory = isViewer ? undefined : hub.memoryOf(forwarder);
    this.#greeted = { forwarder, memory };
    const recalled = !isViewer && life === hub.life ? Object.entries(highestElectionIds) : [];
    for (const [role, id] of recalled.slice(-MAX_RECALLED_ROLES)) {
      demand(/^\d{1,39}$/.test(id) && BigInt(id) >> 128n === 0n, "an election id is not a number of 128 bits");
      hub.elections.recall(role, BigInt(id));
    }
    this.#send(0n, { case: "welcome", value: { life: hub.life, memory: memory?.id } });
  }

  #call(memory: Memory | undefined, id: bigint, call: Call): void {
    demand(this.#calls.size < MAX_CALLS && call.unanswered.length <= MAX_CALLS, "too many calls are open");
    const requireOpen = (): void => demand(!this.#isOver, "the tunnel has closed", status.UNAVAILABLE);
    const sendPart = async (value: Uint8Array): Promise<void> => {
      await new Promise<void>((resolve) => this.#send(id, { case: "part", value }, () => resolve()));
      await nextTurn();
      requireOpen();
    };
    const answered = answerCall(this.hub, { memory, sendPart, requireOpen }, id, call).then((value) => {
      this.#calls.delete(answered);
      this.#send(id, { case: "result", value });
    });
    this.#calls.add(answered);
  }

  #open(id: bigint, roomBytes: number): void {
    demand(!this.#streams.has(id), "a stream was opened twice");
    if (this.#streams.size >= MAX_STREAMS) {
      this.#end(id, new StatusError(status.RESOURCE_EXHAUSTED, `this port has ${MAX_STREAMS} streams already`));
      return;
    }
    const outlet = {
      isViewer: this.isViewer,
      isCongested: () => this.socket.bufferedAmount > CONGESTED_BYTES || this.socket.readyState !== this.socket.OPEN,
      send: (kind: FrameKind) => this.#send(id, kind),
    };
    this.#streams.set(id, new ClientStream(this.hub, outlet, roomBytes));
  }

  #end(id: bigint, error?: StatusError): void {
    this.#streams.get(id)?.close();
    this.#streams.delete(id);
    this.#send(id, { case: "end", value: { ...error } });
  }

  async #finish(): Promise<void> {
    this.#isFinishing = true;
    await Promise.all([...this.#calls, this.hub.flushed()]);
    this.socket.close();
  }
}
