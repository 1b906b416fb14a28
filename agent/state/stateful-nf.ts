import { FleetError } from "../../base/fleet-error.ts";
import type { StateShape } from "../../bmv2/link/channel/gate.ts";
import { type GateCells, GateState } from "../../bmv2/link/channel/protocol.ts";
import { copyImage, emptyImage, hasSameShape, type Image, setCells } from "../../p4/registers/image.ts";
import { MAX_CARRIED_BITS } from "../../p4/registers/limits.ts";
import { Gate } from "./gate.ts";
import type { Part } from "./register-log.ts";
import { type Address, ShadowRegisters } from "./shadow-registers.ts";
import type { Snapshot } from "./snapshot.ts";

/** A value for one cell of a register, or with no index for them all. With no name, it is for every register. */
export interface RegisterWrite {
  readonly name: string;
  readonly index?: number | undefined;
  readonly value: bigint;
}

/** One NF with registers, in one pipeline: what can be done with its gate and its registers together. Calls must not overlap. */
export class StatefulNf {
  readonly gate: Gate;
  readonly #registers: ShadowRegisters;
  /** Whether its gate is known to be as it should. After any failure it must be looked at again. */
  isSettled = false;

  constructor(
    address: Address,
    readonly shape: StateShape,
    /** Whether the pipeline was built with this gate shut. */
    readonly startsShut: boolean,
  ) {
    this.gate = new Gate(address.channel, address.tag, address.slot, shape.loops);
    this.#registers = new ShadowRegisters(address, shape.registers);
  }

  get isWithinLimit(): boolean {
    return this.shape.registers.reduce((bits, { width, size }) => bits + width * size, 0) <= MAX_CARRIED_BITS;
  }

  /** Whether the registers hold the NF's state, and not nothing yet or part of a copy. */
  hasState({ state }: GateCells): boolean {
    return state !== GateState.FILLING && !(state === GateState.INITIAL && this.startsShut);
  }

  /** Whether it has its state, and `start` was given this origin for that. */
  async hasStateFrom(origin: number): Promise<boolean> {
    const cells = await this.gate.set();
    return this.hasState(cells) && cells.origin === origin;
  }

  /** Reads what a stopped NF has been filled with, after `cursor`. */
  async readCopy(cursor: string): Promise<Part> {
    if (!this.#registers.log.isMidway(cursor)) await this.#registers.refresh();
    return this.#registers.log.partAfter(cursor);
  }

  /** Reads the state after `cursor`. An exact read holds the NF's packets for its last round. */
  async read(cursor: string, exact: boolean): Promise<Part & { clockUs: bigint }> {
    const registers = this.#registers;
    const cells = await this.#requireState(exact ? this.gate.drain() : this.gate.set());
    if (!registers.log.isMidway(cursor)) {
      if (!exact) await registers.refresh();
      else await this.#whileStopped(() => registers.refresh());
    }
    return { ...registers.log.partAfter(cursor), clockUs: BigInt(this.gate.clockUs(cells)) };
  }

  /** A copy of the registers, each page of which is as it was at some moment during the call. */
  async image(): Promise<Image> {
    await this.#requireState(this.gate.set());
    await this.#registers.refresh();
    return copyImage(this.#registers.log.image);
  }

  /** Writes between two packets, so that the NF sees all of the change or none of it. */
  async write(writes: readonly RegisterWrite[]): Promise<void> {
    await this.#requireState(this.gate.set());
    await this.#whileStopped(async () => {
      await this.#registers.refresh();
      await this.#registers.load(withWrites(copyImage(this.#registers.log.image), writes));
    });
  }

  /** The first half of `capture`, during which the NF runs on. */
  catchUp(): Promise<void> {
    return this.#registers.catchUp();
  }

  /** Stops the NF and takes its state, or null if it has none yet. The caller must then seal the gate or open it. */
  async capture(): Promise<Snapshot | null> {
    const cells = await this.gate.set();
    if (!this.hasState(cells)) return null;
    if (cells.state !== GateState.SEALED) await this.gate.shut();
    await this.#registers.refresh();
    return {
      image: copyImage(this.#registers.log.image),
      clock: cells.clock,
      origin: cells.origin,
      lost: this.gate.lost,
    };
  }

  /** Stops the NF for good, to be given another's state. */
  async vacate(): Promise<void> {
    await this.gate.set({ state: GateState.FILLING });
    await this.gate.drain();
  }

  /** Gives a stopped NF each register of `image` whose name, width and size it has. The others get their `initial` values. */
  async fill(image: Image, initial: readonly RegisterWrite[]): Promise<void> {
    const kept = [...image.values()].filter((each) => this.shape.registers.some((own) => hasSameShape(own, each)));
    const fresh = emptyImage(this.shape.registers.filter(({ name }) => !kept.some((each) => each.name === name)));
    await this.#registers.load(
      new Map([...withWrites(fresh, initial), ...kept.map((each) => [each.name, each] as const)]),
    );
  }

  /** The names of the registers of `image` that `fill` leaves out. */
  misfitsIn(image: Image): string[] {
    return [...image.values()].flatMap((each) =>
      this.shape.registers.some((own) => hasSameShape(own, each)) ? [] : each.name,
    );
  }

  /** Notes in the switch that the registers are now the NF's state, so that no restarted agent writes them again, and opens. */
  async start(cells: Partial<Pick<GateCells, "clock" | "origin">>, how?: { isUrgent: boolean }): Promise<void> {
    await this.gate.set({ ...cells, state: GateState.SEALED, lost: this.gate.lost });
    await this.gate.open(how);
  }

  async #requireState(reading: Promise<GateCells>): Promise<GateCells> {
    const cells = await reading;
    if (this.hasState(cells) && cells.state !== GateState.SEALED) return cells;
    throw new FleetError("unavailable", "the NF's state is being moved; try again");
  }

  async #whileStopped(work: () => Promise<unknown>): Promise<void> {
    await this.#registers.catchUp();
    try {
      await this.gate.shut();
      await work();
      await this.gate.confirmShut();
    } finally {
      await this.gate.open();
    }
  }
}

/** Applies writes to an image, in place and in order. Those for a register that it lacks do nothing. */
export function withWrites(image: Image, writes: readonly RegisterWrite[]): Image {
  for (const { name, index, value } of writes) {
    for (const register of image.values()) {
      if (name !== "" && name !== register.name) continue;
      if ((index ?? 0) >= register.size || value >> BigInt(register.width) !== 0n) {
        throw new FleetError(
          "invalid_argument",
          `register ${register.name} has ${register.size} cells of ${register.width} bits`,
        );
      }
      setCells(register, index, value);
    }
  }
  return image;
}
