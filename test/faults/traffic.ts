import { setTimeout as sleep } from "node:timers/promises";
import { type Interfaces, openInterfaces } from "../../bmv2/switch/linux/interfaces.ts";
import { frame } from "../support/frames.ts";
import type { Journal } from "./journal.ts";
import { HOSTS, type Host } from "./wiring.ts";
import { CHAINS } from "./workload.ts";

const NAMES = Object.keys(HOSTS) as Host[];
const MAX_FRAMES = 200_000;
/** A frame that is this late counts as lost, unless it comes before the last volley has ended. */
const VOLLEY_TIMEOUT_MS = 20_000;
const VOLLEY_POLL_MS = 2;
export const OPEN_PORT = 80;

export interface Flow {
  readonly from: Host;
  readonly to: Host;
  readonly dstPort: number;
  /** Other arguments of `frame`. By default it is TCP, from a port that changes with every frame. */
  readonly headers?: Parameters<typeof frame>[0];
  /** Whether a firewall or a rule of its chain always denies it. */
  readonly isDenied?: boolean;
}

export interface Packet extends Flow {
  hasArrived: boolean;
}

/** Every chain, both ways, to the open port and to each denied one. */
export const FLOWS: readonly Flow[] = CHAINS.flatMap(({ ends, denied }) =>
  [ends, ends.toReversed()].flatMap(([from, to]) =>
    [OPEN_PORT, ...denied].map((dstPort) => ({ from, to, dstPort, isDenied: dstPort !== OPEN_PORT })),
  ),
);

/** Plays the hosts. A frame may be lost, but may not come out changed, twice, elsewhere, or past a denial. */
export class Traffic {
  readonly #sent = new Map<string, Packet>();

  private constructor(
    private readonly hosts: Interfaces,
    private readonly journal: Journal,
  ) {}

  static async open(journal: Journal): Promise<Traffic> {
    const onLoss = (port: number, cause: string) => journal.note(NAMES[port], `cannot send: ${cause}`);
    const traffic = new Traffic(await openInterfaces(new Map(NAMES.entries()), onLoss), journal);
    void traffic.hosts.run((port, bytes) => traffic.#receive(NAMES[port], bytes), new AbortController().signal);
    return traffic;
  }

  send(flow: Flow): Packet {
    const bytes = frame({ dstPort: flow.dstPort, srcPort: 2000 + (this.#sent.size % 997), ...flow.headers });
    const packet = { ...flow, hasArrived: false };
    this.#sent.set(bytes.toString("latin1"), packet);
    this.hosts.transmit(NAMES.indexOf(flow.from), bytes);
    return packet;
  }

  /** Sends a frame of each flow in turn while `work` runs, and returns them all. */
  async during(gapMs: number, work: () => Promise<unknown>): Promise<Packet[]> {
    const packets: Packet[] = [];
    let isOver = false;
    const sending = async () => {
      while (!isOver && packets.length < MAX_FRAMES) {
        for (const flow of FLOWS) packets.push(this.send(flow));
        await sleep(gapMs);
      }
    };
    await Promise.all([sending(), work().finally(() => (isOver = true))]);
    return packets;
  }

  /**
   * As `during`, but each volley follows as soon as the frames of the last that may pass have arrived. So few are on
   * their way at once that no queue overflows, however slow the machine is.
   */
  async inVolleys(work: () => Promise<unknown>): Promise<Packet[]> {
    const packets: Packet[] = [];
    let isOver = false;
    const sending = async () => {
      while (!isOver && packets.length < MAX_FRAMES) {
        const volley = FLOWS.map((flow) => this.send(flow));
        packets.push(...volley);
        const isOut = (): boolean => volley.some(({ isDenied, hasArrived }) => !isDenied && !hasArrived);
        for (let ms = 0; ms < VOLLEY_TIMEOUT_MS && isOut(); ms += VOLLEY_POLL_MS) await sleep(VOLLEY_POLL_MS);
      }
    };
    await Promise.all([sending(), work().finally(() => (isOver = true))]);
    return packets;
  }

  #receive(host: Host, bytes: Uint8Array): void {
    const { journal } = this;
    const packet = this.#sent.get(Buffer.from(bytes).toString("latin1"));
    if (!packet) {
      journal.violate(`${host} got a frame that nobody sent: ${Buffer.from(bytes).toString("hex")}`);
      return;
    }
    const what = `a frame from ${packet.from} to port ${packet.dstPort} of ${packet.to}`;
    if (packet.isDenied) journal.violate(`${what} passed, though it is denied`);
    if (packet.to !== host) journal.violate(`${what} came out at ${host}`);
    if (packet.hasArrived) journal.violate(`${what} came out twice`);
    packet.hasArrived = true;
  }
}
