import type { Check, Score, TargetInfo } from "./framework.ts";
import { compareScores } from "./rank.ts";

/** Once this many leaders have failed a check, a look at every target is cheaper than asking for the next best. */
const MAX_SKIPPED = 32;

interface Entrant {
  readonly at: number;
  readonly target: TargetInfo;
  readonly scores: readonly number[];
}

/** The targets that pass some checks, in order of some scores. Both must depend on nothing but the target. */
export class Ranking {
  readonly #tournament: Tournament<Entrant>;
  /** The indices of the targets that must be scored again. */
  readonly #stale = new Set<number>();

  constructor(
    targets: readonly TargetInfo[],
    private readonly checks: readonly Check[],
    private readonly scores: readonly Score[],
  ) {
    const entrants = targets.map((target, at) => this.#enter(target, at));
    this.#tournament = new Tournament(entrants, (a, b) => compareScores(a.scores, b.scores) < 0);
  }

  /** The target at this index has changed. */
  touch(at: number): void {
    this.#stale.add(at);
  }

  /** The best target that also passes `check`, if it is near the top. */
  best(targets: readonly TargetInfo[], check: Check): TargetInfo | undefined {
    const [tournament, stale] = [this.#tournament, this.#stale];
    for (const at of stale) tournament.set(at, this.#enter(targets[at], at));
    stale.clear();
    for (let next = tournament.winner; next && stale.size < MAX_SKIPPED; next = tournament.winner) {
      if (check(next.target) === undefined) return next.target;
      // The failed target is left out for this call only.
      tournament.set(next.at, undefined);
      stale.add(next.at);
    }
    return undefined;
  }

  #enter(target: TargetInfo | undefined, at: number): Entrant | undefined {
    const isIn = target && target.free.get("slots") !== 0 && this.checks.every((check) => check(target) === undefined);
    return isIn ? { at, target, scores: this.scores.map((score) => score(target)) } : undefined;
  }
}

/** Knows the best of a row of entrants, of which any one can be replaced in logarithmic time. The first wins a tie. */
class Tournament<T> {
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
