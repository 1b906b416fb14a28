import { conditionOf } from "../resources/conditions.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import type { Fleet } from "../state/fleet.ts";
import { SCHEDULED } from "./bind.ts";
import { REQUIRED_FILTERS } from "./catalogue.ts";
import { claimOf } from "./claim.ts";
import { lineageOf } from "./lineage.ts";
import { Pool } from "./pool.ts";
import { criteriaFor, ranked } from "./rank.ts";

/** How every target stands for one NF. It is plain data. */
export interface Explanation {
  /** Where the NF is. */
  readonly target?: string | undefined;
  /** Why it is nowhere. */
  readonly pending?: string | undefined;
  /** Whether its user named its target, so that scores do not count. */
  readonly pinned: boolean;
  /** The graph that it is placed with, for which scores only break ties in cost. */
  readonly graph?: string | undefined;
  /** The targets that fit, the best first. A later score only breaks the ties of those before it. */
  readonly candidates: readonly {
    readonly target: string;
    readonly scores: readonly { readonly weigher: string; readonly score: number }[];
  }[];
  readonly ruledOut: readonly {
    readonly target: string;
    readonly reasons: readonly { readonly filter: string; readonly reason: string }[];
  }[];
}

/** Judges the targets as they are now. A placed NF is taken off its own first, and may since have a better one. */
export function explain(fleet: Fleet, nf: NetworkFunction): Explanation {
  const scene = new Pool(fleet).scene(nf);
  const claim = claimOf(fleet, nf);
  const checks = Object.entries(REQUIRED_FILTERS).map(([filter, prepare]) => ({
    filter,
    check: prepare(claim, scene),
  }));
  const verdicts = scene.hosts.map((host) => ({
    host,
    reasons: checks.flatMap(({ filter, check }) => {
      const reason = check?.(host);
      return reason === undefined ? [] : [{ filter, reason }];
    }),
  }));
  const fitting = verdicts.filter(({ reasons }) => reasons.length === 0).map(({ host }) => host);
  const criteria = fitting.length > 0 ? criteriaFor(claim, fitting, scene) : [];
  return {
    target: nf.status.placement?.target,
    pending: nf.status.placement ? undefined : conditionOf(nf, SCHEDULED)?.message,
    pinned: claim.pinnedTo !== undefined,
    graph: lineageOf(fleet, nf)[3]?.metadata.name,
    candidates: ranked(fitting, criteria).map(({ host }) => ({
      target: host.name,
      scores: criteria
        .filter(({ within }) => within?.has(host) ?? true)
        .flatMap((criterion) => [criterion, ...(criterion.parts ?? [])])
        .map(({ name, score }) => ({ weigher: name, score: Math.round(score(host) * 1e6) / 1e6 || 0 })),
    })),
    ruledOut: verdicts.flatMap(({ host, reasons }) => (reasons.length > 0 ? [{ target: host.name, reasons }] : [])),
  };
}
