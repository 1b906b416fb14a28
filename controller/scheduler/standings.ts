import { cordon } from "./filters/cordon.ts";
import { ready } from "./filters/ready.ts";
import { resources } from "./filters/resources.ts";
import { selector } from "./filters/selector.ts";
import { taints } from "./filters/taints.ts";
import { tenant } from "./filters/tenant.ts";
import type { Check, Claim, Filter, Host, Scene, Score } from "./framework.ts";
import type { Policy } from "./policy/active-policy.ts";
import { comparesTargets, criteriaFor } from "./rank.ts";
import { Ranking } from "./ranking.ts";
import { countOfType } from "./weighers/balanced.ts";

const MOST_RANKINGS = 32;

/** The filters that read only the target, the policy and what `likenessOf` holds. */
const LASTING_FILTERS = [selector, tenant, ready, cordon, taints];

/** NFs that are alike in this put the targets in the same order. */
function likenessOf({ group, resource: { metadata, spec } }: Claim): string {
  return JSON.stringify([metadata.namespace, group, spec.targetSelector, spec.tolerations]);
}

/**
 * Keeps the targets in order of merit from one NF to the next like it. A placement changes one target,
 * so only that is scored again, and the choice is the one that a look at every target would make.
 */
export class Standings {
  /** The least recently used comes first. */
  readonly #rankings = new Map<string, Ranking>();
  #policy: Policy | undefined;

  /** The residents or the usage of the host at this place have changed. */
  touch(at: number): void {
    for (const ranking of this.#rankings.values()) ranking.touch(at);
  }

  /** Something else about the targets has. */
  clear(): void {
    this.#rankings.clear();
  }

  /** The best target that passes `check`. Undefined says only that every target has to be looked at. */
  pick(nf: Claim, scene: Scene, check: Check): Host | undefined {
    if (nf.resource.status.placement || nf.pinnedTo !== undefined || comparesTargets(scene.policy)) return undefined;
    if (scene.policy !== this.#policy) this.clear();
    this.#policy = scene.policy;

    const { hosts } = scene;
    const likeness = likenessOf(nf);
    const bestBy = (order: string, scoresOf: () => Score[]): Host | undefined => {
      const among = (key: string, filters: readonly Filter[]): Host | undefined => {
        const checksOf = (): Check[] => filters.flatMap((filter) => filter(nf, scene) ?? []);
        return this.#ranking(key, () => new Ranking(hosts, checksOf(), scoresOf())).best(hosts, check);
      };
      // NFs of every size share a ranking, until its top is taken by targets that are too full for this one.
      const key = `${likeness} ${order}`;
      return among(key, LASTING_FILTERS) ?? among(`${key} ${[...nf.needs]}`, [...LASTING_FILTERS, resources]);
    };

    // Crowding is relative to the most crowded candidate, so an order of merit holds for as long as that count does.
    const mostCrowded = nf.types.map((type) => {
      const host = bestBy(`count of ${type}`, () => [(each) => countOfType(each, type)]);
      return { type, most: host && countOfType(host, type) };
    });
    if (mostCrowded.some(({ most }) => most === undefined)) return undefined;
    return bestBy(JSON.stringify(mostCrowded), () => {
      const isWithin = (host: Host): boolean =>
        mostCrowded.every(({ type, most = 0 }) => countOfType(host, type) <= most);
      // One that is more crowded is no candidate now, and must not count. It may become one as it empties.
      const peers = hosts.map((host) => (isWithin(host) ? host : { ...host, residents: [] }));
      return criteriaFor(nf, peers, scene).map(({ score }) => score);
    });
  }

  #ranking(key: string, make: () => Ranking): Ranking {
    const ranking = this.#rankings.get(key) ?? make();
    this.#rankings.delete(key);
    const [oldest] = this.#rankings.keys();
    if (oldest !== undefined && this.#rankings.size >= MOST_RANKINGS) this.#rankings.delete(oldest);
    this.#rankings.set(key, ranking);
    return ranking;
  }
}
