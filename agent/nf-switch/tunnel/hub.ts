import { randomUUID } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import { TokenBucket } from "../../../base/token-bucket.ts";
import type { StreamMessage } from "../../../bmv2/switch/p4runtime/arbitration.ts";
import { demand, pack, StatusError } from "../../../bmv2/switch/p4runtime/protocol.ts";
import { type StreamMessageRequest, StreamMessageResponseSchema } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Result } from "../../../proto/gen/p4fleet/v1/tunnel_pb.ts";
import type { DataFolder } from "../../data-folder.ts";
import type { Settings } from "../../options.ts";
import type { NfEntities } from "../entities.ts";
import type { NfStreams } from "../streams.ts";
import { type Bidder, Elections } from "./elections.ts";

const MAX_REMEMBERED_FORWARDERS = 64;
const LISTEN_RETRY_MS = 1000;
/** Windows keep a few clients far below this. It is reached only if many flood, leave and come back. */
const MAX_QUEUED_BYTES = 2 << 20;
/** The part of the agent's time that decoding may take, for one NF's writers and again for its viewers. */
const TIME_SHARE = 0.5;
const TIME_BURST_MS = 250;

export interface HubParts {
  readonly settings: Pick<Settings, "name" | "log" | "switch">;
  readonly folder: Pick<DataFolder, "state" | "blobs">;
  readonly entities: NfEntities;
  readonly streams: NfStreams;
}

export interface Recipient extends Bidder {
  /** Takes a packed StreamMessageResponse. False means that the client has no room for it. */
  deliver(message: Uint8Array): boolean;
  /** Says why the client will get no packets. */
  warn(error: StatusError): void;
}

/** The results of one forwarder's latest changes, so that a call which is sent again is not made again. */
export interface Memory {
  readonly id: string;
  readonly results: Map<bigint, Promise<Result>>;
}

/** What writers share, and viewers share apart from them, so that no viewer uses up what a writer needs. */
export interface Share {
  readonly reads: LimitFunction;
  readonly timeMs: TokenBucket;
}

interface Outgoing {
  readonly request: StreamMessageRequest;
  readonly bytes: number;
  done(error?: unknown): void;
}

const newShare = (): Share => ({ reads: pLimit(2), timeMs: new TokenBucket(TIME_SHARE, TIME_BURST_MS) });

/** What all the tunnels to one resident share, for one life of its state. */
export class Hub {
  readonly elections = new Elections<Recipient>(() => this.#listen());
  readonly changes = pLimit(4);
  /** Each open tunnel's way to end it, by its forwarder's id. */
  readonly forwarders = new Map<string, () => void>();
  /** Aborts when the resident has gone or has lost its state, or the agent stops. */
  readonly retired = new AbortController();

  readonly #shares = { writers: newShare(), viewers: newShare() };
  readonly #memories = new LRUCache<string, Memory>({ max: MAX_REMEMBERED_FORWARDERS });
  readonly #outgoing: Outgoing[] = [];
  #queuedBytes = 0;
  #sending: Promise<void> | undefined;
  #recipients: Recipient[] = [];
  #stopListening: (() => void) | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    readonly parts: HubParts,
    readonly uid: string,
    readonly life: string,
  ) {}

  shareOf(isViewer: boolean): Share {
    return isViewer ? this.#shares.viewers : this.#shares.writers;
  }

  /** Spends a share's time, and says for how many ms its tunnels should not be read. */
  charge({ timeMs }: Share, spentMs: number): number {
    timeMs.refill();
    timeMs.take(spentMs);
    return Math.max(0, -timeMs.refill() / TIME_SHARE);
  }

  memoryOf(forwarder: string): Memory {
    const memory = this.#memories.get(forwarder) ?? { id: randomUUID(), results: new Map() };
    this.#memories.set(forwarder, memory);
    return memory;
  }

  /** Queues a primary's packet-out or ack, which goes to the switch in order, as fast as the NF's share allows. */
  send(outgoing: Outgoing): void {
    demand(this.#queuedBytes < MAX_QUEUED_BYTES, "too many packets are waiting; send fewer", status.RESOURCE_EXHAUSTED);
    this.#queuedBytes += outgoing.bytes;
    this.#outgoing.push(outgoing);
    this.#sendQueued();
  }

  /** Resolves when all that is queued has been sent. */
  async flushed(): Promise<void> {
    while (this.#sending) await this.#sending;
  }

  /** What a tenant may be told of a failure. Whoever knows a switch's address could program it. */
  statusOf(error: unknown): StatusError {
    const { name, log, switch: device } = this.parts.settings;
    if (error instanceof StatusError)
      return new StatusError(error.code, error.message.replaceAll(device.address, name));
    log.error({ err: error }, "a P4Runtime call of an NF's own controller failed");
    return new StatusError(status.INTERNAL, `the agent of ${name} failed; its log says more`);
  }

  #sendQueued(): void {
    while (!this.#sending) {
      const next = this.#outgoing.shift();
      if (!next) return;
      this.#queuedBytes -= next.bytes;
      const proceed = (): void => {
        this.#sending = undefined;
        this.#sendQueued();
      };
      try {
        this.#sending = this.parts.streams.send(this.uid, next.request)?.then(proceed, proceed);
        next.done();
      } catch (error) {
        next.done(error);
      }
    }
  }

  /** Listens to the resident for as long as it has a primary. */
  #listen(): void {
    clearTimeout(this.#retry);
    this.#recipients = this.elections.recipients();
    if (this.#recipients.length === 0) {
      this.#stopListening?.();
      this.#stopListening = undefined;
    } else if (!this.retired.signal.aborted) {
      try {
        this.#stopListening ??= this.parts.streams.listen(this.uid, (message) => this.#deliver(message));
      } catch (error) {
        for (const recipient of this.#recipients) recipient.warn(this.statusOf(error));
        this.#retry = setTimeout(() => this.#listen(), LISTEN_RETRY_MS).unref();
      }
    }
  }

  #deliver(message: StreamMessage): boolean {
    const packed = pack(StreamMessageResponseSchema, message);
    return this.#recipients.map((recipient) => recipient.deliver(packed)).every(Boolean);
  }
}
