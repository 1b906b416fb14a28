import type { Check, Score, TargetInfo } from "./framework.ts";
import { compareScores } from "./rank.ts";
import { Tournament } from "./tournament.ts";

/** Beyond this, a look at every target is cheaper than asking for the next best. */
const MAX_REFUSALS = 32;

interface Entrant {
  readonly at: number;
  readonly target: TargetInfo;
  readonly scores: readonly number[];
}

/** The hosts that pass some checks, in order of some scores. Both must depend on nothing but the host. */
export class Ranking {
  readonly #tournament: Tournament<Entrant>;
  /** The places of the hosts that are to be entered again. */
  readonly #stale = new Set<number>();

  constructor(
    targets: readonly TargetInfo[],
    private readonly checks: readonly Check[],
    private readonly scores: readonly Score[],
  ) {
    const entrants = targets.map((target, at) => this.#enter(target, at));
    this.#tournament = new Tournament(entrants, (a, b) => compareScores(a.scores, b.scores) < 0);
  }

  /** The host at this place has changed. */
  touch(at: number): void {
    this.#stale.add(at);
  }

  /** The best host that also passes `check`, if it is near the top. */
  best(targets: readonly TargetInfo[], check: Check): TargetInfo | undefined {
    const [tournament, stale] = [this.#tournament, this.#stale];
    for (const at of stale) tournament.set(at, this.#enter(targets[at], at));
    stale.clear();
    for (let next = tournament.winner; next && stale.size < MAX_REFUSALS; next = tournament.winner) {
      if (check(next.target) === undefined) return next.target;
      // It steps aside for this call only.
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
