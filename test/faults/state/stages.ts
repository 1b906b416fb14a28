import { decodePacket, encodeCommand, GATE_CELLS, GateState, Op } from "../../../bmv2/link/channel/protocol.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { Relay } from "../cluster.ts";

export const TRANSFER_STAGES = ["transfer: Copying", "transfer: Flipping", "transfer: Flipped"] as const;
export const RELINK_STAGES = ["relink: shut", "relink: sealed"] as const;
const ORDER = ["not begun", ...TRANSFER_STAGES, ...RELINK_STAGES, "over"] as const;
export type Stage = (typeof ORDER)[number];

const GATE_COMMAND = encodeCommand({ op: Op.GATE });
/** The shim and the op, which every GATE command begins with. */
const GATE_PREFIX = GATE_COMMAND.subarray(0, GATE_COMMAND.lastIndexOf(Op.GATE) + 1);

/** How far the first transfer or relink of a round has got. Times are in ms since 1970. */
export class Stages {
  current: Stage = "not begun";
  /** When it first passed its commit point. */
  committedAtMs = Number.POSITIVE_INFINITY;
  /** The NF that takes over, as it was first seen. */
  heir: NetworkFunction | undefined;
  #onStage = (): void => {};

  constructor(private readonly note: (text: string) => void) {}

  /** Resolves at a stage, or at any later one, since a watch may skip some. */
  reached(stage: Stage): Promise<void> {
    return new Promise((resolve) => {
      this.#onStage = () => ORDER.indexOf(this.current) >= ORDER.indexOf(stage) && resolve();
      this.#onStage();
    });
  }

  /** Follows a transfer by the status of the subject's NFs. */
  see(nfs: readonly NetworkFunction[]): void {
    this.heir ??= nfs.find(({ status }) => status.transfer);
    if (!this.heir) return;
    const transfer = nfs.find(({ metadata }) => metadata.uid === this.heir?.metadata.uid)?.status.transfer;
    if (transfer?.committedAt) this.#commit(Date.parse(transfer.committedAt));
    this.enter(transfer ? `transfer: ${transfer.stage}` : "over");
  }

  /** Follows a relink, which no status shows, by the commands that an agent sends to the gate in a slot. */
  overhear(toSwitch: Relay, slot: number | undefined): void {
    toSwitch.onRequest = (bytes: Buffer) => {
      if (toSwitch.isCut) return;
      for (let at = bytes.indexOf(GATE_PREFIX); at >= 0; at = bytes.indexOf(GATE_PREFIX, at + 1)) {
        const packet = decodePacket(bytes.subarray(at));
        if (packet?.kind !== "reply" || packet.reply.slot !== slot) continue;
        if (packet.reply.mask & (1 << GATE_CELLS.indexOf("state"))) this.#seeGate(packet.reply.state);
      }
    };
  }

  enter(stage: Stage): void {
    if (stage === this.current || this.current === "over") return;
    this.current = stage;
    this.note(`STAGE ${stage}`);
    this.#onStage();
  }

  #seeGate(state: number): void {
    if (state === GateState.SHUT) this.enter("relink: shut");
    else if (this.current === "not begun") return;
    else if (state === GateState.OPEN) this.enter("over");
    else if (state === GateState.SEALED) {
      this.#commit(Date.now());
      this.enter("relink: sealed");
    }
  }

  #commit(atMs: number): void {
    this.committedAtMs = Math.min(this.committedAtMs, atMs);
  }
}
