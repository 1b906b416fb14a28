import { randomInt } from "node:crypto";
import { FleetError } from "../../base/fleet-error.ts";
import { type Command, decodePacket, encodeCommand, Op } from "../../bmv2/link/channel/protocol.ts";
import type { Session } from "../p4runtime/session.ts";

/** The CPU port's queue can drop a reply, so a command is sent again after each of these waits. Doing one twice is harmless. */
const RETRY_WAITS_MS = [100, 200, 400, 800, 1500];
/** A switch that has answered before is only slow, and is given these waits too. */
const MORE_WAITS_MS = [2000, 2500, 2500];
/** Gates bound what an honest pipeline sends. This bounds a program that runs alone and forges held packets. */
const MAX_HELD_BYTES = 2 ** 27;

export interface Reply {
  readonly fields: Command;
  readonly records: Buffer;
  /** For a GATE command, the packets that its gate had sent before this reply and since the last. */
  readonly held: Buffer[];
}

/** No reply came. If none ever has, the switch has no CPU port, or another one than the agent was told. */
export class NoReply extends FleetError {
  constructor(address: string) {
    super("unavailable", `switch ${address} does not answer on its CPU port`);
  }
}

/** The agent's end of the commands in bmv2/link/channel/protocol.ts. It lasts as long as its session. */
export class Channel {
  #hasAnswered = false;
  /** A program that runs alone can send any frame to the CPU port, so the id of a reply must not be easy to guess. */
  #lastId = randomInt(2 ** 32);
  #heldBytes = 0;
  readonly #waiting = new Map<number, (reply: Reply) => void>();
  /** By tag and slot. They are kept even before the agent knows the pipeline, as it does not after a restart. */
  readonly #held = new Map<string, Buffer[]>();

  constructor(
    readonly session: Session,
    private readonly onFirstAnswer: () => void,
  ) {}

  get hasAnswered(): boolean {
    return this.#hasAnswered;
  }

  /** Returns whether the packet was the channel's. */
  receive(bytes: Uint8Array): boolean {
    const packet = decodePacket(bytes);
    if (packet?.kind === "held" && this.#heldBytes < MAX_HELD_BYTES) {
      const key = `${packet.tag} ${packet.slot}`;
      const queue = this.#held.get(key) ?? [];
      this.#held.set(key, queue);
      queue.push(Buffer.from(packet.packet));
      this.#heldBytes += bytes.length;
    } else if (packet?.kind === "reply") {
      const { reply: fields, records } = packet;
      const resolve = this.#waiting.get(fields.id);
      this.#waiting.delete(fields.id);
      resolve?.({ fields, records, held: fields.op === Op.GATE ? this.takeHeld(fields.tag, fields.slot) : [] });
      if (this.#hasAnswered) return true;
      this.#hasAnswered = true;
      this.onFirstAnswer();
    }
    return packet !== undefined;
  }

  takeHeld(tag: number, slot: number): Buffer[] {
    const packets = this.#held.get(`${tag} ${slot}`) ?? [];
    this.#held.delete(`${tag} ${slot}`);
    for (const { length } of packets) this.#heldBytes -= length;
    return packets;
  }

  /** Drops what is held under any other tag. A program that runs alone can forge such packets, for its successor. */
  forgetAllBut(tag: number): void {
    for (const key of this.#held.keys()) {
      const [other = tag, slot = 0] = key.split(" ").map(Number);
      if (other !== tag) this.takeHeld(other, slot);
    }
  }

  /** Rejects if the pipeline with `command.tag` no longer forwards. */
  async run(command: Partial<Command> & Pick<Command, "tag">, records?: Uint8Array): Promise<Reply> {
    const reply = await this.#ask(command, records);
    if (reply.fields.tag === command.tag) return reply;
    throw new FleetError("unavailable", `the pipeline of switch ${this.session.address} has been replaced`);
  }

  /** The tag of the pipeline that forwards, which P4Runtime does not tell once another has been saved. */
  async forwardingTag(): Promise<number> {
    return (await this.#ask({})).fields.tag;
  }

  /** Sends a command once, and does not wait for its reply. */
  post(command: Partial<Command>): void {
    this.session.sendPacket(encodeCommand(command));
  }

  replay(tag: number, packet: Uint8Array): void {
    this.session.sendPacket(encodeCommand({ op: Op.REPLAY, tag }, packet));
  }

  #ask(command: Partial<Command>, records?: Uint8Array): Promise<Reply> {
    const { session } = this;
    const id = ++this.#lastId >>> 0;
    const packet = encodeCommand({ ...command, id }, records);
    const waitsMs = [...RETRY_WAITS_MS, ...(this.#hasAnswered ? MORE_WAITS_MS : [])];
    return new Promise((resolve, reject) => {
      session.ended.throwIfAborted();
      let timer: NodeJS.Timeout | undefined;
      const finish = (settle: () => void): void => {
        clearTimeout(timer);
        session.ended.removeEventListener("abort", onEnd);
        this.#waiting.delete(id);
        settle();
      };
      const onEnd = (): void => finish(() => reject(session.ended.reason));
      const send = (): void => {
        const waitMs = waitsMs.shift();
        if (waitMs === undefined) finish(() => reject(new NoReply(session.address)));
        else {
          session.sendPacket(packet);
          timer = setTimeout(send, waitMs);
        }
      };
      session.ended.addEventListener("abort", onEnd);
      this.#waiting.set(id, (reply) => finish(() => resolve(reply)));
      send();
    });
  }
}
