import type { WebSocket } from "ws";
import { pack } from "../../bmv2/switch/p4runtime/protocol.ts";
import { CaptureBatchSchema } from "../../proto/gen/p4fleet/v1/capture_pb.ts";

/** A batch is sent this long after its first frame, or when it is this large. */
const [BATCH_MS, BATCH_BYTES] = [10, 256 << 10];
/** While this much waits for a slow reader, frames are missed. */
const CONGESTED_BYTES = 8 << 20;

interface Copy {
  readonly frame: Uint8Array;
  readonly inbound: boolean;
}

/**
 * Sends one capture's frames to its user. What it has missed is the difference from the switch's count of the frames
 * that it was offered, so it does not matter where on the way they were dropped.
 */
export class Feed {
  /** Aborted when the user asks for the end, or has gone. */
  readonly finishing = new AbortController();

  #socket: WebSocket | undefined;
  #batch: (Copy & { timeUs: bigint })[] = [];
  #batchBytes = 0;
  #timer: NodeJS.Timeout | undefined;
  /** The switch's counter as it was last read, and by how much that exceeds the frames that the user has heard of. */
  #counter = 0;
  #unaccounted = 0;
  #missed = 0;

  constructor(private readonly name: string) {}

  /** Any copies that came before this were made for an earlier capture with the same number. */
  startAt(counter: number): void {
    [this.#counter, this.#unaccounted, this.#batch, this.#batchBytes] = [counter, 0, [], 0];
  }

  connect(socket: WebSocket): void {
    const finish = (): void => this.finishing.abort();
    this.#socket = socket.once("message", finish).once("close", finish);
    socket.resume();
    this.#send();
  }

  add({ frame, inbound }: Copy): void {
    if (this.#batchBytes + (this.#socket?.bufferedAmount ?? 0) > CONGESTED_BYTES) return;
    const timeUs = BigInt(Math.round(1000 * (performance.timeOrigin + performance.now())));
    this.#batch.push({ frame, inbound, timeUs });
    this.#batchBytes += frame.length;
    this.#unaccounted--;
    if (this.#batchBytes >= BATCH_BYTES) this.#send();
    else this.#timer ??= setTimeout(() => this.#send(), BATCH_MS);
  }

  /** Takes a new reading of the counter. One that has fallen has started again, on a switch that restarted. */
  account(counter: number): void {
    this.#unaccounted += counter < this.#counter ? counter : counter - this.#counter;
    this.#counter = counter;
    const more = Math.max(this.#unaccounted, -this.#missed);
    this.#unaccounted -= more;
    this.#missed += more;
    this.#send(more);
  }

  close(): void {
    this.#send();
    this.#socket?.close();
  }

  #send(missed = 0): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!this.#socket || (this.#batch.length === 0 && missed === 0)) return;
    this.#socket.send(pack(CaptureBatchSchema, { name: this.name, frames: this.#batch, missed: BigInt(missed) }));
    [this.#batch, this.#batchBytes] = [[], 0];
  }
}
