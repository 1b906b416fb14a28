import { same } from "../../base/same.ts";
import type { Reader, Tracker } from "./tracker.ts";

/** One remembered value. */
class Cell implements Reader {
  topics: string[] = [];
  value: unknown;
  /** A cell is `stale` when something that it read has changed, and `doubtful` when a cell that it read may have. */
  state: "fresh" | "doubtful" | "stale" = "fresh";

  constructor(
    readonly topic: string,
    readonly compute: () => unknown,
    private readonly onWake: (cell: Cell) => void,
  ) {}

  wake(): void {
    this.onWake(this);
  }
}

const MIN_SWEEP = 1000;

/**
 * Values that are computed from tracked reads. Their own readers wake only when a value comes out different.
 * A value is computed again only when it is asked for, or at `refresh`, so a run of writes costs it one computation.
 */
export class Memos {
  readonly #cells = new Map<string, Cell>();
  /** The cells that are not fresh. */
  readonly #outdated = new Set<Cell>();
  /** How many computations are under way, one inside another. */
  #depth = 0;
  #sweepAt = MIN_SWEEP;

  constructor(
    private readonly tracker: Tracker,
    private readonly onStale: () => void,
  ) {}

  get<T>(topic: string, compute: () => T): T {
    this.#sweep();
    let cell = this.#cells.get(topic);
    if (cell) {
      this.#update(cell);
    } else {
      cell = new Cell(topic, compute, this.#markStale);
      cell.value = this.#compute(cell);
      this.#cells.set(topic, cell);
    }
    this.tracker.read(topic);
    return cell.value as T;
  }

  /** Brings up to date each value that someone has read, and drops the other outdated ones. */
  refresh(): void {
    this.#sweep();
    for (const cell of this.#outdated) {
      if (this.tracker.isRead(cell.topic)) this.#update(cell);
      else this.#drop(cell);
    }
  }

  /** A value that is about something gone never goes stale. The newest go first, since they read the older. */
  #sweep(): void {
    if (this.#cells.size < this.#sweepAt || this.#depth > 0) return;
    for (const cell of [...this.#cells.values()].reverse()) if (!this.tracker.isRead(cell.topic)) this.#drop(cell);
    this.#sweepAt = Math.max(MIN_SWEEP, 2 * this.#cells.size);
  }

  readonly #markStale = (cell: Cell): void => {
    this.#doubt(cell);
    cell.state = "stale";
    this.onStale();
  };

  #doubt(cell: Cell): void {
    if (cell.state !== "fresh") return;
    cell.state = "doubtful";
    this.#outdated.add(cell);
    for (const reader of this.tracker.readersOf(cell.topic)) if (reader instanceof Cell) this.#doubt(reader);
  }

  #update(cell: Cell): void {
    // An input that comes out different makes the cell stale, and the inputs after it may no longer be wanted.
    for (const topic of cell.topics) {
      if (cell.state !== "doubtful") break;
      const input = this.#cells.get(topic);
      if (input) this.#update(input);
    }
    const { state } = cell;
    cell.state = "fresh";
    this.#outdated.delete(cell);
    if (state !== "stale") return;
    const value = this.#compute(cell);
    if (same(value, cell.value)) return;
    cell.value = value;
    this.tracker.touch(cell.topic);
  }

  #compute(cell: Cell): unknown {
    this.#depth++;
    try {
      return this.tracker.track(cell, cell.compute);
    } catch (error) {
      // Whoever asks next must meet the error too, and not an old value.
      this.tracker.touch(cell.topic);
      this.#drop(cell);
      throw error;
    } finally {
      this.#depth--;
    }
  }

  #drop(cell: Cell): void {
    this.#outdated.delete(cell);
    this.#cells.delete(cell.topic);
    this.tracker.forget(cell);
  }
}
