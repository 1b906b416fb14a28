import { setTimeout as sleep } from "node:timers/promises";
import { CAPTURE_RATE, MAX_HALVINGS } from "../../p4/fabric/constants.ts";
import type { CaptureBatch } from "../../proto/gen/p4fleet/v1/capture_pb.ts";
import type { Rate } from "../../resources/rate.ts";
import { type Dissection, dissect } from "../capture/dissect.ts";
import { type CaptureRequest, openCapture } from "../capture/listen.ts";

/** The switch is asked for about so many samples a second, which leaves a capture room for bursts. */
const SAMPLE_RATE = CAPTURE_RATE / 2;
/** A meter favours sparse flows, so a window in which it took more than this share of the samples is taken again. */
const MAX_MISSED = 0.05;

export interface FlowRate extends Omit<Dissection, "detail">, Rate {
  /** Whether it goes to the port, or comes from it. */
  readonly direction: "to" | "from";
}

/** The flows at a port over one interval, largest first. */
export interface PortFlows extends Rate {
  readonly port: string;
  /** How many frames each sample stands for. At 1 the rates are exact. */
  readonly oneIn: number;
  readonly flows: readonly FlowRate[];
}

/** The samples of one interval. */
class Window {
  readonly #startMs = performance.now();
  readonly #flows = new Map<string, { flow: Omit<FlowRate, keyof Rate>; packets: number; bytes: number }>();
  #samples = 0;
  #missed = 0;

  add({ frames, missed }: CaptureBatch): void {
    this.#samples += frames.length;
    this.#missed += Number(missed);
    for (const { frame, inbound } of frames) {
      const { source, destination, protocol } = dissect(frame);
      const flow = { direction: inbound ? "to" : "from", source, destination, protocol } as const;
      const key = Object.values(flow).join(" ");
      const { packets = 0, bytes = 0 } = this.#flows.get(key) ?? {};
      this.#flows.set(key, { flow, packets: packets + 1, bytes: bytes + frame.length });
    }
  }

  isBiased(): boolean {
    return this.#missed > MAX_MISSED * this.#samples;
  }

  estimate(port: string, halvings: number): PortFlows {
    const seconds = (performance.now() - this.#startMs) / 1000;
    const oneIn = 2 ** halvings * (1 + Math.max(0, this.#missed) / Math.max(1, this.#samples));
    const rateOf = (packets: number, bytes: number): Rate => ({
      packetsPerSecond: (oneIn * packets) / seconds,
      bitsPerSecond: (8 * oneIn * bytes) / seconds,
    });
    const counts = [...this.#flows.values()].sort((a, b) => b.bytes - a.bytes);
    const allBytes = counts.reduce((sum, { bytes }) => sum + bytes, 0);
    const flows = counts.map(({ flow, packets, bytes }) => ({ ...flow, ...rateOf(packets, bytes) }));
    return { port, ...rateOf(this.#samples, allBytes), oneIn, flows };
  }
}

/** Estimates a port's flows once each interval. The switch picks samples at random, and more sparsely as traffic grows. */
export async function* watchFlows(
  request: CaptureRequest,
  intervalMs: number,
  onNotice: (text: string) => void,
): AsyncGenerator<PortFlows> {
  for (let halvings = 0; ; ) {
    const capture = await openCapture({ ...request, halvings });
    let window = new Window();
    const ended = capture.listen({ onBatch: (batch) => window.add(batch), onNotice });
    // Its failure is met in the race below.
    ended.catch(() => {});
    try {
      for (const used = halvings; halvings === used; ) {
        await Promise.race([sleep(intervalMs, undefined, { ref: false }), ended]);
        const [flows, isBiased] = [window.estimate(request.port, used), window.isBiased()];
        window = new Window();
        const fitting = Math.min(MAX_HALVINGS, Math.max(0, Math.ceil(Math.log2(flows.packetsPerSecond / SAMPLE_RATE))));
        if (fitting > used || fitting < used - 1) halvings = fitting;
        if (!isBiased || halvings <= used) yield flows;
      }
    } finally {
      capture.stop();
    }
    // A port has few captures, and the next must not need one more.
    await ended;
  }
}
