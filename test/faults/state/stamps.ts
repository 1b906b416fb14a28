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

const pairsIn = (flows: readonly (readonly Arrival[])[]): [Arrival, Arrival][] =>
  flows.flatMap((flow) => flow.slice(1).map((next, at): [Arrival, Arrival] => [flow[at], next]));

/**
 * Describes each place where a flow's count is not exact. From one frame that comes out to the next, both counts must
 * rise, and by more than 1 only as far as frames that were sent around then were lost, which the NF may have seen.
 */
export function miscounts(flow: readonly Arrival[]): string[] {
  const numbers = flow.map(({ sent }) => sent);
  const arrived = new Set(numbers);
  const twice = arrived.size < flow.length ? [`a frame of flow ${flow[0].flow} came out twice`] : [];
  const wrong = pairsIn([flow]).flatMap(([last, next], at) => {
    // A path that changes can reorder frames on their way to the NF. If none did, these are the two frames' own numbers.
    const [from, to] = [Math.min(...numbers.slice(at)), Math.max(...numbers.slice(0, at + 2))];
    const lost = Array.from({ length: to - from }, (_, step) => from + step).filter((sent) => !arrived.has(sent));
    const steps = [next.inCount - last.inCount, next.outCount - last.outCount];
    if (steps.every((step) => step >= 1 && step <= 1 + lost.length)) return [];
    const [a, b] = [last, next].map(({ sent, inCount, outCount }) => `frame ${sent} has ${inCount}/${outCount}`);
    return `in flow ${next.flow}, ${a}, and then at ${new Date(next.atMs).toISOString().slice(11, 23)} ${b}`;
  });
  return [...twice, ...wrong];
}

/**
 * The order in which the NF saw frames that a change of path has reordered behind it. A frame moves only ahead of
 * those that were both sent and counted after it, so a count that has really gone back stays where it is.
 */
export function inOrderOfCounting(flow: readonly Arrival[]): Arrival[] {
  const ordered: Arrival[] = [];
  for (const frame of flow) {
    const before = ordered.findLastIndex(({ sent, inCount }) => sent <= frame.sent || inCount <= frame.inCount);
    ordered.splice(before + 1, 0, frame);
  }
  return ordered;
}

export const isReordered = (flows: readonly Arrival[][]): boolean =>
  pairsIn(flows).some(([last, next]) => next.sent < last.sent);

/** The longest time after `sinceMs` for which some flow delivered nothing. */
export function longestSilenceMs(flows: readonly Arrival[][], sinceMs: number): number {
  return pairsIn(flows).reduce((most, [last, next]) => Math.max(most, next.atMs - Math.max(last.atMs, sinceMs)), 0);
}
