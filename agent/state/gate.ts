import { FleetError } from "../../base/fleet-error.ts";
import {
  GATE_BITS,
  GATE_CELLS,
  type GateCell,
  type GateCells,
  GateState,
  Op,
} from "../../bmv2/link/channel/protocol.ts";
import type { Channel } from "./channel.ts";

/** A shut gate opens by itself this long after the agent's last word. */
const DEADLINE_US = 1_500_000;
const RENEW_MS = 250;
/** One lap goes behind each of BMv2's egress threads. A packet that loops may need such a round for each of its passes. */
const LAPS = { plain: 4, looping: 4 * 41 };
/** BMv2's egress queues drop past 64 packets, so a replay waits for the switch after this many. */
const REPLAY_BURST = 16;
/** Traffic that leaves no gap in so many rounds may never leave one. The gate then opens, ahead of a few packets. */
const MAX_OPEN_ROUNDS = 1000;
const CLOCK_RANGE = 2 ** GATE_BITS;

interface Condition {
  /** `state` is set only if this cell has this value. */
  readonly when?: readonly [GateCell, number];
  readonly laps?: number;
}

/** One NF's gate in one pipeline, and the packets that it has diverted. Its calls must not overlap. */
export class Gate {
  /** In the order in which they must be replayed. */
  readonly #held: Buffer[] = [];
  /** How many of the gate's delivered packets have been received, or counted as lost. */
  #accounted: number | undefined;
  #lost = 0;
  #switchTime = { us: 0, atMs: 0 };
  #renewal: NodeJS.Timeout | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly tag: number,
    private readonly slot: number,
    private readonly loops: boolean,
  ) {}

  /** How many of the NF's packets have been dropped while it was held, in this pipeline and those before. */
  get lost(): number {
    return this.#lost;
  }

  /** Sets some cells, and returns them all. */
  async set(cells: Partial<GateCells> = {}, { when, laps = 0 }: Condition = {}): Promise<GateCells> {
    const mask = GATE_CELLS.reduce((bits, cell, bit) => bits | (Number(cell in cells) << bit), 0);
    const guard = when ? { guard: GATE_CELLS.indexOf(when[0]), expected: when[1] } : { guard: GATE_CELLS.length };
    const { fields, held } = await this.channel.run({
      op: Op.GATE,
      tag: this.tag,
      slot: this.slot,
      laps,
      mask,
      ...guard,
      ...cells,
    });
    this.#switchTime = { us: fields.now, atMs: performance.now() };
    this.#held.push(...held);
    if (this.#accounted === undefined) this.#lost += fields.lost;
    this.#lost += Math.max(0, fields.delivered - (this.#accounted ?? fields.released) - held.length);
    this.#accounted = fields.delivered;
    return fields;
  }

  /** Resolves once every packet that was in the switch has been through the NF or been diverted. */
  drain(): Promise<GateCells> {
    return this.set({}, { laps: this.loops ? LAPS.looping : LAPS.plain });
  }

  /** The NF's own clock, from cells that have just been read. */
  clockUs({ clock }: GateCells): number {
    return (this.#switchUs() + clock) % CLOCK_RANGE;
  }

  /** The value of the `clock` cell that makes the NF's clock read `clockUs` now. */
  offsetFor(clockUs: number): number {
    return (clockUs - this.#switchUs() + CLOCK_RANGE) % CLOCK_RANGE;
  }

  /** Stops the NF until `seal` or `open`, or until soon after the agent dies. The gate must have been read before. */
  async shut(): Promise<void> {
    const deadline = (): number => this.#switchUs() + DEADLINE_US;
    const mask = 1 << GATE_CELLS.indexOf("deadline");
    const renew = (): void =>
      this.channel.post({ op: Op.GATE, tag: this.tag, slot: this.slot, mask, deadline: deadline() });
    await this.set({ state: GateState.SHUT, deadline: deadline() });
    clearInterval(this.#renewal);
    this.#renewal = setInterval(renew, RENEW_MS);
    await this.drain();
  }

  /** Makes a shut gate stay so. It rejects if the gate has opened by itself, since what was read may be out of date. */
  async seal(): Promise<void> {
    await this.#expect(GateState.SEALED, { state: GateState.SEALED });
  }

  /** Rejects as `seal` does, and leaves the deadline in force. */
  async confirmShut(): Promise<void> {
    await this.#expect(GateState.SHUT, {});
  }

  /**
   * Replays the held packets and opens. The switch opens the gate only if it has diverted no packet that has not
   * been replayed, so none is overtaken. Under steady traffic that can take many rounds, so if it `isUrgent` it
   * opens after the first, ahead of the packets that are left.
   */
  async open({ isUrgent = false } = {}): Promise<void> {
    try {
      let [before, cells]: (GateCells | undefined)[] = [undefined, await this.set()];
      for (let round = 0; cells; round++) {
        for (const packet of this.#held.splice(0, REPLAY_BURST)) this.channel.replay(this.tag, packet);
        // A packet that was diverted and has not been delivered after a whole round was dropped on its way.
        const expected: number = cells.diverted === before?.diverted ? cells.diverted : cells.delivered;
        const isForced = isUrgent || round >= MAX_OPEN_ROUNDS;
        const notes = { released: Math.max(0, cells.delivered - this.#held.length), lost: this.#lost };
        const opening = isForced || this.#held.length === 0 ? { state: GateState.OPEN } : {};
        before = cells;
        cells = await this.set(
          { ...notes, ...opening },
          { when: isForced ? undefined : ["diverted", expected], laps: 1 },
        );
        if (cells.state === GateState.OPEN && cells.diverted === expected && this.#held.length === 0) return;
      }
    } finally {
      this.leave();
    }
  }

  /** Drops the held packets, and counts them. */
  async dropHeld(): Promise<void> {
    const { delivered } = await this.set();
    this.#lost += this.#held.splice(0).length;
    await this.set({ released: delivered, lost: this.#lost });
  }

  /** Takes the packets of the NF's gate in the pipeline before. That one has sent its last once this one has replied. */
  async succeed(earlier: Gate): Promise<void> {
    await this.set();
    this.#held.unshift(...earlier.#held.splice(0), ...earlier.channel.takeHeld(earlier.tag, earlier.slot));
    earlier.leave();
  }

  /** Adds the losses of the NF's gates in earlier pipelines. */
  addLost(count: number): void {
    this.#lost += count;
  }

  /** Stops renewing the deadline, so that a gate which is shut and not sealed opens by itself. */
  leave(): void {
    clearInterval(this.#renewal);
  }

  async #expect(state: number, cells: Partial<GateCells>): Promise<void> {
    if ((await this.set(cells, { when: ["state", GateState.SHUT] })).state === state) return;
    throw new FleetError(
      "unavailable",
      "the agent stalled while it held an NF's packets, and the NF went on without it",
    );
  }

  #switchUs(): number {
    return Math.round(this.#switchTime.us + 1000 * (performance.now() - this.#switchTime.atMs));
  }
}
