import { same } from "../../base/same.ts";
import type { Reader, Tracker } from "./tracker.ts";

interface Cell extends Reader {
  topic: string;
  value: unknown;
  compute(): unknown;
}

const MIN_SWEEP = 1000;

/** Values that are computed from tracked reads. Their own readers wake only when a value comes out different. */
export class Memos {
  readonly #cells = new Map<string, Cell>();
  readonly #stale = new Set<Cell>();
  #refreshing = false;
  #sweepAt = MIN_SWEEP;

  constructor(
    private readonly tracker: Tracker,
    private readonly onStale: () => void,
  ) {}

  get<T>(topic: string, compute: () => T): T {
    this.refresh();
    let cell = this.#cells.get(topic);
    if (!cell) {
      const made: Cell = { topic, compute, value: undefined, topics: [], wake: () => this.#markStale(made) };
      made.value = this.tracker.track(made, compute);
      this.#cells.set(topic, made);
      cell = made;
    } else if (this.#stale.has(cell)) {
      this.#recompute(cell);
    }
    this.tracker.read(topic);
    return cell.value as T;
  }

  /** Brings up to date each value that someone has read, and drops the other stale ones. */
  refresh(): void {
    if (this.#refreshing) return;
    if (this.#cells.size >= this.#sweepAt) this.#sweep();
    if (this.#stale.size === 0) return;
    this.#refreshing = true;
    try {
      for (const cell of this.#stale) {
        if (this.tracker.isRead(cell.topic)) this.#recompute(cell);
        else this.#drop(cell);
      }
    } finally {
      this.#refreshing = false;
    }
  }

  /** A value that is about something gone never goes stale. The newest go first, since they read the older. */
  #sweep(): void {
    for (const cell of [...this.#cells.values()].reverse()) if (!this.tracker.isRead(cell.topic)) this.#drop(cell);
    this.#sweepAt = Math.max(MIN_SWEEP, 2 * this.#cells.size);
  }

  #markStale(cell: Cell): void {
    this.#stale.add(cell);
    this.onStale();
  }

  #recompute(cell: Cell): void {
    this.#stale.delete(cell);
    const value = this.tracker.track(cell, cell.compute);
    if (same(value, cell.value)) return;
    cell.value = value;
    this.tracker.touch(cell.topic);
  }

  #drop(cell: Cell): void {
    this.#stale.delete(cell);
    this.#cells.delete(cell.topic);
    this.tracker.forget(cell);
  }
}
