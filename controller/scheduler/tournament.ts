/** Knows the best of a row of entrants, of which any one can be replaced in logarithmic time. The first wins a tie. */
export class Tournament<T> {
  /** A binary tree in an array. The entrants are its leaves, and each other node holds the better of its children. */
  readonly #nodes: (T | undefined)[];
  readonly #firstLeaf: number;

  constructor(
    entrants: readonly (T | undefined)[],
    private readonly beats: (a: T, b: T) => boolean,
  ) {
    this.#firstLeaf = 2 ** Math.ceil(Math.log2(entrants.length || 1));
    this.#nodes = new Array<T | undefined>(this.#firstLeaf).fill(undefined).concat(entrants);
    for (let node = this.#firstLeaf - 1; node > 0; node--) this.#play(node);
  }

  get winner(): T | undefined {
    return this.#nodes[1];
  }

  set(at: number, entrant: T | undefined): void {
    this.#nodes[this.#firstLeaf + at] = entrant;
    for (let node = (this.#firstLeaf + at) >> 1; node > 0; node >>= 1) this.#play(node);
  }

  #play(node: number): void {
    const left = this.#nodes[2 * node];
    const right = this.#nodes[2 * node + 1];
    this.#nodes[node] = left === undefined || (right !== undefined && this.beats(right, left)) ? right : left;
  }
}
