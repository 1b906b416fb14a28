import type { Check, Host, Score } from "./framework.ts";
import { compareScores } from "./rank.ts";
import { Tournament } from "./tournament.ts";

/** Beyond this, a look at every target is cheaper than asking for the next best. */
const MOST_REFUSALS = 32;

interface Entrant {
  readonly at: number;
  readonly host: Host;
  readonly scores: readonly number[];
}

/** The hosts that pass some checks, in order of some scores. Both must depend on nothing but the host. */
export class Ranking {
  readonly #tournament: Tournament<Entrant>;
  /** The places of the hosts that are to be entered again. */
  readonly #stale = new Set<number>();

  constructor(
    hosts: readonly Host[],
    private readonly checks: readonly Check[],
    private readonly scores: readonly Score[],
  ) {
    const entrants = hosts.map((host, at) => this.#enter(host, at));
    this.#tournament = new Tournament(entrants, (a, b) => compareScores(a.scores, b.scores) < 0);
  }

  /** The host at this place has changed. */
  touch(at: number): void {
    this.#stale.add(at);
  }

  /** The best host that also passes `check`, if it is near the top. */
  best(hosts: readonly Host[], check: Check): Host | undefined {
    const [tournament, stale] = [this.#tournament, this.#stale];
    for (const at of stale) tournament.set(at, this.#enter(hosts[at], at));
    stale.clear();
    for (let next = tournament.winner; next && stale.size < MOST_REFUSALS; next = tournament.winner) {
      if (check(next.host) === undefined) return next.host;
      // It steps aside for this call only.
      tournament.set(next.at, undefined);
      stale.add(next.at);
    }
    return undefined;
  }

  #enter(host: Host | undefined, at: number): Entrant | undefined {
    const isIn = host && host.free.get("slots") !== 0 && this.checks.every((check) => check(host) === undefined);
    return isIn ? { at, host, scores: this.scores.map((score) => score(host)) } : undefined;
  }
}
