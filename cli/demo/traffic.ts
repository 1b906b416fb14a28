import { setTimeout as sleep } from "node:timers/promises";
import { failedPrecondition } from "../../base/fleet-error.ts";
import { parseValue } from "../../p4/entries/value.ts";
import { ETHERNET_HEADER_BYTES } from "../../p4/fabric/constants.ts";
import { buildFrame, IPV4, macFor, TCP } from "../trace/frame.ts";

const TIMEOUT_MS = 5000;
const POLL_MS = 5;

export interface Burst {
  readonly from: string;
  /** The port at which the frames must come out. Undefined if they must not come out at all. */
  readonly to: string | undefined;
  readonly flow: TcpFlow;
  readonly count: number;
}

/** Sends numbered frames, and checks that each comes out where it should. */
export class Traffic {
  readonly #sent = new Map<string, { frame: Buffer; to: string | undefined; arrivals: number }>();
  readonly #faults: string[] = [];

  receive(port: string, frame: Uint8Array): void {
    // Agents probe every port that may be a link, and those frames are not IP.
    if (frame[12] !== 0x08 || frame[13] !== 0x00) return;
    const name = payloadOf(frame);
    const sent = this.#sent.get(name);
    if (!sent?.frame.equals(frame)) this.#faults.push(`a frame came out of ${port} changed`);
    else if (sent.to !== port) this.#faults.push(`${name} came out of ${port}, where it should not`);
    else if (++sent.arrivals > 1) this.#faults.push(`${name} came out twice`);
  }

  /** Sends a burst, and returns a way to ask how many of its frames have come out. */
  send({ from, to, flow, count }: Burst, inject: (port: string, frame: Uint8Array) => void): () => number {
    const records = Array.from({ length: count }, () => {
      const name = `packet ${this.#sent.size + 1} to port ${flow.dstPort}`;
      const record = { frame: tcpFrame(flow, name), to, arrivals: 0 };
      this.#sent.set(name, record);
      inject(from, Buffer.from(record.frame));
      return record;
    });
    return () => records.filter(({ arrivals }) => arrivals > 0).length;
  }

  /** Waits for a condition. Fails on a timeout, or if any frame has gone wrong. */
  async expect(what: string, isSo: () => boolean | Promise<boolean>): Promise<void> {
    for (let waitedMs = 0; this.#faults.length === 0 && !(await isSo()); waitedMs += POLL_MS) {
      if (waitedMs >= TIMEOUT_MS) this.#faults.push(`it expected ${what}, and that did not happen`);
      await sleep(POLL_MS);
    }
    if (this.#faults.length > 0) throw failedPrecondition(`the demo failed: ${this.#faults[0]}`);
  }
}

export interface TcpFlow {
  readonly src: string;
  readonly dst: string;
  readonly srcPort: number;
  readonly dstPort: number;
}

const IP_BYTES = 20;
const TCP_BYTES = 20;
const SYN = 2;

/** A TCP SYN over IPv4, with valid checksums. Each MAC is made from its IP address. */
export function tcpFrame({ src, dst, srcPort, dstPort }: TcpFlow, payload: string): Buffer {
  const [nwSrc, nwDst] = [parseValue(src, 32, "src"), parseValue(dst, 32, "dst")];
  const ethernet = { dlSrc: macFor(nwSrc), dlDst: macFor(nwDst), etherType: IPV4 };
  const ip = { nwSrc, nwDst, tosBits: 0, ttl: 64, protocol: TCP };
  const tcp = { tpSrc: srcPort, tpDst: dstPort, tcpFlags: SYN };
  return buildFrame({ ...ethernet, ...ip, ...tcp, payload: Buffer.from(payload) });
}

/** The reverse of `tcpFrame`, for the payload alone. */
export function payloadOf(frame: Uint8Array): string {
  return Buffer.from(frame.subarray(ETHERNET_HEADER_BYTES + IP_BYTES + TCP_BYTES)).toString();
}
