/** A span of time, in ms since 1970. The end is not included. */
export interface Window {
  readonly start: number;
  readonly end: number;
}

/** Bookings, kept so that finding those of one window does not take a look at the others. */
export class Calendar<B extends Window> {
  /** Each list is sorted by start. Its key is a power of two that none of its bookings outlasts. */
  readonly #byLength = new Map<number, B[]>();
  /** The answer to the last question, which a run of bookings for one window asks again and again. */
  #last: (Window & { readonly found: readonly B[] }) | undefined;

  get isEmpty(): boolean {
    return this.#byLength.size === 0;
  }

  add(booking: B): void {
    const list = this.#byLength.get(ceilingOf(booking)) ?? [];
    list.splice(firstAfter(list, booking.start), 0, booking);
    this.#byLength.set(ceilingOf(booking), list);
    this.#last = undefined;
  }

  /** `booking` must be the very object that was added. */
  remove(booking: B): void {
    const list = this.#byLength.get(ceilingOf(booking)) ?? [];
    list.splice(list.lastIndexOf(booking, firstAfter(list, booking.start) - 1), 1);
    if (list.length === 0) this.#byLength.delete(ceilingOf(booking));
    this.#last = undefined;
  }

  /** The bookings that overlap a window, in no fixed order. */
  during({ start, end }: Window): readonly B[] {
    if (this.#last?.start === start && this.#last.end === end) return this.#last.found;
    const found = [...this.#byLength].flatMap(([length, list]) =>
      list
        .slice(firstAfter(list, start - length), firstAfter(list, end))
        .filter((booking) => booking.start < end && start < booking.end),
    );
    this.#last = { start, end, found };
    return found;
  }

  /** The first start that is later than `timeMs`. Infinity if there is none. */
  startAfter(timeMs: number): number {
    return Math.min(...[...this.#byLength.values()].map((list) => list[firstAfter(list, timeMs)]?.start ?? Infinity));
  }
}

const ceilingOf = ({ start, end }: Window): number => 2 ** Math.ceil(Math.log2(Math.max(1, end - start)));

/** The place of the first booking that starts after `timeMs`, by binary search. */
function firstAfter(list: readonly Window[], timeMs: number): number {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((list[middle]?.start ?? Infinity) > timeMs) high = middle;
    else low = middle + 1;
  }
  return low;
}
