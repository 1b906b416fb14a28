import { ok } from "node:assert/strict";
import { groupBy } from "../../../base/group-by.ts";
import { type Interfaces, openInterfaces } from "../../../bmv2/switch/linux/interfaces.ts";
import { stampable, stampOf } from "../../support/stamps.ts";
import type { Journal } from "../journal.ts";
import { STAMP_HOSTS } from "../wiring.ts";
import { STAMPER_NAMES, STAMPERS, type Stamper } from "./changes.ts";

const FLOWS = 16;
/** Between two frames to one stamper. */
const GAP_MS = 5;
const DST_PORT_AT = 36;
const [SENDER, RECEIVER] = [0, 1];

/** A frame that came out. `sent` is its number in its flow, and the counts are the NF's. Times are in ms since 1970. */
export type Arrival = ReturnType<typeof stampOf> & { readonly atMs: number };

/** Sends the flows of both stampers without a break, and keeps what comes out. */
export class StampTraffic {
  #arrivals: (Arrival & { readonly port: number })[] = [];
  #sent = 0;

  static async open(journal: Journal): Promise<StampTraffic> {
    const names = Object.keys(STAMP_HOSTS);
    const onLoss = (port: number, cause: string) => journal.note(names[port], `cannot send: ${cause}`);
    const hosts = await openInterfaces(new Map(names.entries()), onLoss);
    const traffic = new StampTraffic();
    void hosts.run((host, bytes) => {
      const frame = Buffer.from(bytes);
      if (host !== RECEIVER) journal.violate("a stamped frame came back to its sender");
      else traffic.#arrivals.push({ ...stampOf(frame), port: frame.readUInt16BE(DST_PORT_AT), atMs: Date.now() });
    }, new AbortController().signal);
    setInterval(() => traffic.#send(hosts), GAP_MS);
    return traffic;
  }

  /** A check that throws until every flow has delivered a frame that is sent from now on. */
  flowing(): () => void {
    const from = 2 + Math.floor(this.#sent / FLOWS);
    return () => {
      for (const stamper of STAMPER_NAMES) {
        const count = this.flowsOf(stamper).filter((flow) => flow.some(({ sent }) => sent >= from)).length;
        ok(count === FLOWS, `${count} of the ${FLOWS} flows of ${stamper} come out`);
      }
    };
  }

  /** What has come out since `forget`, by flow, in the order of arrival. */
  flowsOf(stamper: Stamper): Arrival[][] {
    const own = this.#arrivals.filter(({ port }) => port === STAMPERS[stamper]);
    return [...groupBy(own, ({ flow }) => flow).values()];
  }

  forget(): void {
    this.#arrivals = [];
  }

  #send(hosts: Interfaces): void {
    const frame = stampable(1 + 251 * (this.#sent % FLOWS), 1 + Math.floor(this.#sent++ / FLOWS));
    for (const port of Object.values(STAMPERS)) {
      frame.writeUInt16BE(port, DST_PORT_AT);
      hosts.transmit(SENDER, frame);
    }
  }
}

const pairsIn = (flows: readonly Arrival[][]): [Arrival, Arrival][] =>
  flows.flatMap((flow) => flow.slice(1).map((next, at): [Arrival, Arrival] => [flow[at], next]));

/**
 * Describes each place where a flow's count is not exact. From one frame to the next, both counts must rise, and by
 * more than 1 only as far as frames between the two were lost, which the NF may have seen.
 */
export function miscounts(flows: readonly Arrival[][]): string[] {
  return pairsIn(flows).flatMap(([last, next]) => {
    const steps = [next.inCount - last.inCount, next.outCount - last.outCount];
    if (steps.every((step) => step >= 1 && step <= next.sent - last.sent)) return [];
    const [a, b] = [last, next].map(({ sent, inCount, outCount }) => `frame ${sent} has ${inCount}/${outCount}`);
    return `in flow ${next.flow}, ${a}, and then at ${new Date(next.atMs).toISOString().slice(11, 23)} ${b}`;
  });
}

/** The longest time after `sinceMs` for which some flow delivered nothing. */
export function longestSilenceMs(flows: readonly Arrival[][], sinceMs: number): number {
  return pairsIn(flows).reduce((most, [last, next]) => Math.max(most, next.atMs - Math.max(last.atMs, sinceMs)), 0);
}
