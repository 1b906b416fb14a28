import { LRUCache } from "lru-cache";
import { isStandby } from "../state/standbys.ts";
import { cordon, ready, taints } from "./filters/availability.ts";
import { resources } from "./filters/resources.ts";
import { selector, tenant } from "./filters/selection.ts";
import type { Check, Filter, NfInfo, Score, Snapshot, TargetInfo } from "./framework.ts";
import { wantsCarrying } from "./nf-state.ts";
import type { Policy } from "./policy.ts";
import { comparesTargets, criteriaFor } from "./rank.ts";
import { Ranking } from "./ranking.ts";
import { countOfType } from "./weighers/balanced.ts";

const MAX_RANKINGS = 32;

/** The filters that read only the target, the policy and what `likenessOf` holds. */
const LASTING_FILTERS = [selector, tenant, ready, cordon, taints];

/** NFs with the same likeness put the targets in the same order. */
function likenessOf(nf: NfInfo): string {
  const { metadata, spec } = nf.resource;
  return JSON.stringify([metadata.namespace, nf.group, spec.targetSelector, spec.tolerations, wantsCarrying(nf)]);
}

/**
 * Keeps the targets in order of merit from one NF to the next like it. A placement changes one target,
 * so only that is scored again, and the choice is the one that a look at every target would make.
 */
export class ScoreCache {
  readonly #rankings = new LRUCache<string, Ranking>({ max: MAX_RANKINGS });
  #policy: Policy | undefined;

  /** Call this when the residents or the usage of the target at this index have changed. */
  touch(at: number): void {
    for (const ranking of this.#rankings.values()) ranking.touch(at);
  }

  /** Call this when anything else about the targets has changed. */
  clear(): void {
    this.#rankings.clear();
  }

  /** The best target that passes `check`. Undefined says only that every target has to be looked at. */
  pick(nf: NfInfo, snapshot: Snapshot, check: Check): TargetInfo | undefined {
    if (nf.resource.status.placement || nf.pinnedTo !== undefined || comparesTargets(snapshot.policy)) return undefined;
    // A standby's scores depend on where other NFs are.
    if (isStandby(nf.resource)) return undefined;
    if (snapshot.policy !== this.#policy) this.clear();
    this.#policy = snapshot.policy;

    const { targets } = snapshot;
    const likeness = likenessOf(nf);
    const bestBy = (order: string, scoresOf: () => Score[]): TargetInfo | undefined => {
      const among = (key: string, filters: readonly Filter[]): TargetInfo | undefined => {
        const checksOf = (): Check[] => filters.flatMap((filter) => filter(nf, snapshot) ?? []);
        const ranking = this.#rankings.get(key) ?? new Ranking(targets, checksOf(), scoresOf());
        this.#rankings.set(key, ranking);
        return ranking.best(targets, check);
      };
      // NFs of every size share a ranking, until its top is taken by targets that are too full for this one.
      const key = `${likeness} ${order}`;
      return among(key, LASTING_FILTERS) ?? among(`${key} ${[...nf.needs]}`, [...LASTING_FILTERS, resources]);
    };

    // Crowding is relative to the most crowded candidate, so an order of merit holds for as long as that count does.
    const mostCrowded = nf.types.map((type) => {
      const target = bestBy(`count of ${type}`, () => [(each) => countOfType(each, type)]);
      return { type, most: target && countOfType(target, type) };
    });
    if (mostCrowded.some(({ most }) => most === undefined)) return undefined;
    return bestBy(JSON.stringify(mostCrowded), () => {
      const isWithin = (target: TargetInfo): boolean =>
        mostCrowded.every(({ type, most = 0 }) => countOfType(target, type) <= most);
      // One that is more crowded is no candidate now, and must not count. It may become one as it empties.
      const peers = targets.map((target) => (isWithin(target) ? target : { ...target, residents: [] }));
      return criteriaFor(nf, peers, snapshot).map(({ score }) => score);
    });
  }
}
