import { int } from "./indexed.ts";
import type { Spread } from "./problem.ts";

export const NO_DOMAIN = -1;

/**
 * How many members each domain of a `Spread` holds as nodes come and go.
 *
 * Where the counts must end is known before any search. Pour the members into the domains like water, and they rise
 * to a level: every domain must reach it, and the few members that are left over may each raise one domain above it.
 */
export class SpreadCounter {
  readonly domains: number;
  readonly #domainOf: Int32Array;
  /** For each domain, how many more members bring it to the level. Negative for one that is above it. */
  readonly #shortfall: Int32Array;
  /** How many more domains may end one above the level. */
  #leftOver: number;

  constructor({ nodes, domains }: Spread, fleetSize: number) {
    this.domains = domains.length;
    this.#domainOf = new Int32Array(fleetSize).fill(NO_DOMAIN);
    domains.forEach(({ targets }, domain) => {
      for (const target of targets) this.#domainOf[target] = domain;
    });
    let level = domains.reduce((least, { placed }) => Math.min(least, placed), Infinity);
    this.#leftOver = nodes.length;
    while (domains.length > 0) {
      const toRise = domains.filter(({ placed }) => placed <= level).length;
      if (toRise > this.#leftOver) break;
      this.#leftOver -= toRise;
      level++;
    }
    this.#shortfall = Int32Array.from(domains, ({ placed }) => level - placed);
  }

  domainOf(target: number): number {
    return int(this.#domainOf, target);
  }

  /** How many more members a domain must take. */
  minMore(domain: number): number {
    return Math.max(int(this.#shortfall, domain), 0);
  }

  /** How many more members a domain may take. */
  maxMore(domain: number): number {
    if (domain === NO_DOMAIN) return 0;
    return Math.max(int(this.#shortfall, domain) + Math.min(this.#leftOver, 1), 0);
  }

  /** Counts a member that arrives on a target, or with a `count` of -1 one that leaves it. */
  book(target: number, count: 1 | -1): void {
    const domain = this.domainOf(target);
    const before = int(this.#shortfall, domain);
    this.#shortfall[domain] = before - count;
    if (Math.min(before, before - count) < 0) this.#leftOver -= count;
  }
}
