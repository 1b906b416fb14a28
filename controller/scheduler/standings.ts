import { cordon } from "./filters/cordon.ts";
import { ready } from "./filters/ready.ts";
import { selector } from "./filters/selector.ts";
import { taints } from "./filters/taints.ts";
import { tenant } from "./filters/tenant.ts";
import type { Check, Claim, Host, Scene } from "./framework.ts";
import type { Policy } from "./policy/active-policy.ts";
import { compareScores, criteriaFor, scoresEachAlone } from "./rank.ts";
import { Tournament } from "./tournament.ts";

const MOST_TABLES = 16;
/** Beyond this, a look at every target is cheaper than asking for the next best. */
const MOST_REFUSALS = 32;

/** The filters that read only the target, the policy and what `likenessOf` holds. */
const LASTING_FILTERS = [selector, tenant, ready, cordon, taints];

/** NFs that are alike in this put the targets in the same order. */
function likenessOf({ group, resource: { metadata, spec } }: Claim): string {
  return JSON.stringify([metadata.namespace, group, spec.targetSelector, spec.tolerations]);
}

interface Entrant {
  readonly at: number;
  readonly host: Host;
  readonly scores: readonly number[];
}

interface Table {
  readonly policy: Policy;
  readonly tournament: Tournament<Entrant>;
  /** The places of the hosts that have changed since it was used. */
  readonly stale: Set<number>;
  enter(host: Host | undefined, at: number): Entrant | undefined;
}

/**
 * Keeps the targets in order of merit from one NF to the next like it. A placement changes one target,
 * so only that is scored again, and the choice is the one that a look at every target would make.
 */
export class Standings {
  /** The least recently used comes first. */
  readonly #tables = new Map<string, Table>();

  /** The residents or the usage of the host at this place have changed. */
  touch(at: number): void {
    for (const { stale } of this.#tables.values()) stale.add(at);
  }

  /** Something else about the targets has. */
  clear(): void {
    this.#tables.clear();
  }

  /** The best target that passes `check`. Undefined says only that every target has to be looked at. */
  pick(nf: Claim, scene: Scene, check: Check): Host | undefined {
    if (nf.resource.status.placement || nf.pinnedTo !== undefined || !scoresEachAlone(nf, scene)) return undefined;
    const { tournament, stale, enter } = this.#tableFor(nf, scene);
    for (const at of stale) tournament.set(at, enter(scene.hosts[at], at));
    stale.clear();
    for (let next = tournament.winner; next && stale.size < MOST_REFUSALS; next = tournament.winner) {
      if (check(next.host) === undefined) return next.host;
      // It steps aside for this NF only.
      tournament.set(next.at, undefined);
      stale.add(next.at);
    }
    return undefined;
  }

  #tableFor(nf: Claim, scene: Scene): Table {
    const likeness = likenessOf(nf);
    const kept = this.#tables.get(likeness);
    const table = kept?.policy === scene.policy ? kept : tableOf(nf, scene);
    this.#tables.delete(likeness);
    const [oldest] = this.#tables.keys();
    if (oldest !== undefined && this.#tables.size >= MOST_TABLES) this.#tables.delete(oldest);
    this.#tables.set(likeness, table);
    return table;
  }
}

function tableOf(nf: Claim, scene: Scene): Table {
  const checks = LASTING_FILTERS.flatMap((filter) => filter(nf, scene) ?? []);
  const criteria = criteriaFor(nf, scene.hosts, scene);
  const enter: Table["enter"] = (host, at) =>
    host && host.free.get("slots") !== 0 && checks.every((check) => check(host) === undefined)
      ? { at, host, scores: criteria.map(({ score }) => score(host)) }
      : undefined;
  const tournament = new Tournament(scene.hosts.map(enter), (a, b) => compareScores(a.scores, b.scores) < 0);
  return { policy: scene.policy, tournament, stale: new Set(), enter };
}
