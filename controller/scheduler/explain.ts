import { conditionOf, SCHEDULED } from "../../resources/conditions.ts";
import { isEditUnschedulable, type NetworkFunction } from "../../resources/network-function.ts";
import type { Fleet } from "../state/fleet.ts";
import { lineageOf } from "../state/owners.ts";
import { REQUIRED_FILTERS } from "./catalogue.ts";
import { nfInfoOf } from "./nf-info.ts";
import { criteriaFor, ranked } from "./rank.ts";
import { TargetCache } from "./target-cache.ts";

/** How every target stands for one NF. It is plain data. */
export interface Explanation {
  /** Where the NF is. */
  readonly target?: string | undefined;
  /** Why it is nowhere, or why its latest edit is. */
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
  const snapshot = new TargetCache(fleet).snapshot(nf);
  const nfInfo = nfInfoOf(fleet, nf);
  const checks = Object.entries(REQUIRED_FILTERS).map(([filter, prepare]) => ({
    filter,
    check: prepare(nfInfo, snapshot),
  }));
  const verdicts = snapshot.targets.map((target) => ({
    target,
    reasons: checks.flatMap(({ filter, check }) => {
      const reason = check?.(target);
      return reason === undefined ? [] : [{ filter, reason }];
    }),
  }));
  const fitting = verdicts.filter(({ reasons }) => reasons.length === 0).map(({ target }) => target);
  const criteria = fitting.length > 0 ? criteriaFor(nfInfo, fitting, snapshot) : [];
  return {
    target: nf.status.placement?.target,
    pending: nf.status.placement && !isEditUnschedulable(nf) ? undefined : conditionOf(nf, SCHEDULED)?.message,
    pinned: nfInfo.pinnedTo !== undefined,
    graph: nf.status.standby ? undefined : lineageOf(fleet, nf)[3]?.metadata.name,
    candidates: ranked(fitting, criteria).map(({ target }) => ({
      target: target.name,
      scores: criteria
        .filter(({ within }) => within?.has(target) ?? true)
        .flatMap((criterion) => [criterion, ...(criterion.parts ?? [])])
        .map(({ name, score }) => ({ weigher: name, score: Math.round(score(target) * 1e6) / 1e6 || 0 })),
    })),
    ruledOut: verdicts.flatMap(({ target, reasons }) => (reasons.length > 0 ? [{ target: target.name, reasons }] : [])),
  };
}
