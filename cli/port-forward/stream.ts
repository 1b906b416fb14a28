import { status } from "@grpc/grpc-js";
import {
  costOf,
  isWorthCrediting,
  MAX_SLICE_BYTES,
  TO_AGENT_WINDOW_BYTES,
  TO_CLIENT_WINDOW_BYTES,
} from "../../agent/nf-switch/tunnel/limits.ts";
import { eachField } from "../../agent/nf-switch/tunnel/slices.ts";
import { demand, type StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import type { StreamClient, StreamHandler } from "../../bmv2/switch/p4runtime/service.ts";
import { StreamMessageRequestSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Tunnel } from "./tunnel.ts";

/** After a redial, the primary has this long to come back before a backup is told that there is none. */
const PRIMARY_GRACE_MS = 3000;
/** A client that has this many advisories unread gets only the latest of any more. */
const MAX_UNREAD_ADVISORIES = 64;

/** One client's StreamChannel, which outlives tunnels. On each new one, it makes the client's last bid again. */
export class Stream implements StreamHandler {
  /** Whether it has ever been on a tunnel, so that its client may rely on the NF's state. */
  hasBeenAttached = false;

  #tunnel: Tunnel | undefined;
  /** The client's messages that wait for a tunnel or for credit. The client is paused while there are any. */
  readonly #waiting: Uint8Array[] = [];
  #roomBytes = 0;
  #isFinishing = false;
  #hasSentClose = false;

  /** What the client has yet to read, and what it has read that the agent has not been told of. */
  #unreadBytes = 0;
  #owedBytes = 0;

  #lastBid: Uint8Array | undefined;
  /** Undefined while the client awaits the answer to a bid. */
  #lastAdvisory: Uint8Array | undefined;
  #isResuming = false;
  #heldAdvisory: Uint8Array | undefined;
  #unreadAdvisories = 0;
  #grace: NodeJS.Timeout | undefined;

  constructor(
    private readonly id: bigint,
    private readonly client: StreamClient,
    private readonly onClose: () => void,
  ) {}

  receive(message: Uint8Array): void {
    const fits = message.length <= MAX_SLICE_BYTES;
    demand(fits, `a stream's message may have at most ${MAX_SLICE_BYTES >> 10} KiB`, status.RESOURCE_EXHAUSTED);
    this.#waiting.push(message);
    this.#sendWaiting();
  }

  finish(): void {
    this.#isFinishing = true;
    this.#sendWaiting();
  }

  close(): void {
    clearTimeout(this.#grace);
    this.#waiting.length = 0;
    this.finish();
    this.onClose();
  }

  end(error?: StatusError): void {
    this.client.end(error);
  }

  attach(tunnel: Tunnel): void {
    [this.#tunnel, this.hasBeenAttached, this.#hasSentClose] = [tunnel, true, false];
    [this.#roomBytes, this.#owedBytes] = [TO_AGENT_WINDOW_BYTES, 0];
    tunnel.send(this.id, { case: "open", value: TO_CLIENT_WINDOW_BYTES - this.#unreadBytes });
    if (this.#lastBid) {
      clearTimeout(this.#grace);
      [this.#isResuming, this.#heldAdvisory, this.#grace] = [true, undefined, undefined];
      tunnel.send(this.id, { case: "message", value: this.#lastBid });
    }
    this.#sendWaiting();
  }

  takeCredit(bytes: number): void {
    this.#roomBytes += bytes;
    this.#sendWaiting();
  }

  takeMessage(message: Uint8Array): void {
    const bytes = costOf(message);
    this.#unreadBytes += bytes;
    this.client.send(message, () => {
      this.#unreadBytes -= bytes;
      this.#owedBytes += bytes;
      if (!this.#tunnel?.isOpen || !isWorthCrediting(this.#owedBytes, TO_CLIENT_WINDOW_BYTES)) return;
      this.#tunnel.send(this.id, { case: "credit", value: this.#owedBytes });
      this.#owedBytes = 0;
    });
  }

  /** A redial must not look like an election, so the answer to a repeated bid is passed on only if it is news. */
  takeAdvisory(advisory: Uint8Array, hasPrimary: boolean): void {
    const isRepeat = this.#isResuming && this.#lastAdvisory !== undefined;
    const isSame = isRepeat && Buffer.compare(advisory, this.#lastAdvisory as Uint8Array) === 0;
    clearTimeout(this.#grace);
    this.#grace = undefined;
    this.#heldAdvisory = isSame ? undefined : advisory;
    if (isRepeat && !isSame && !hasPrimary) {
      this.#grace = setTimeout(() => {
        [this.#grace, this.#isResuming] = [undefined, false];
        if (this.#tunnel?.isOpen) this.#sendAdvisory();
      }, PRIMARY_GRACE_MS);
      return;
    }
    this.#isResuming = false;
    this.#sendAdvisory();
  }

  #sendAdvisory(): void {
    const advisory = this.#heldAdvisory;
    if (!advisory || this.#grace || this.#unreadAdvisories >= MAX_UNREAD_ADVISORIES) return;
    [this.#lastAdvisory, this.#heldAdvisory] = [advisory, undefined];
    this.#unreadAdvisories++;
    this.client.send(advisory, () => {
      this.#unreadAdvisories--;
      this.#sendAdvisory();
    });
  }

  #sendWaiting(): void {
    const tunnel = this.#tunnel?.isOpen ? this.#tunnel : undefined;
    while (tunnel && this.#roomBytes > 0) {
      const message = this.#waiting.shift();
      if (!message) break;
      if (isBid(message)) [this.#lastBid, this.#lastAdvisory] = [message, undefined];
      this.#roomBytes -= costOf(message);
      tunnel.send(this.id, { case: "message", value: message });
    }
    if (this.#waiting.length > 0) this.client.pause();
    else if (!this.#isFinishing) this.client.resume();
    else if (tunnel && !this.#hasSentClose) {
      this.#hasSentClose = true;
      tunnel.send(this.id, { case: "close", value: true });
    }
  }
}

/** A message that is malformed is left for the agent to refuse. */
function isBid(message: Uint8Array): boolean {
  let last = 0;
  try {
    eachField(message, (number) => {
      if (StreamMessageRequestSchema.fields.some((field) => field.number === number)) last = number;
    });
  } catch {
    return false;
  }
  return last === StreamMessageRequestSchema.field.arbitration.number;
}
