import { same } from "../../base/same.ts";
import { withStatus } from "../../resources/conditions.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import type { P4Target } from "../../resources/p4-target.ts";
import { byName } from "../../resources/resource.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { residents } from "../state/indexes.ts";
import { isStandby } from "../state/standbys.ts";
import type { Snapshot, TargetInfo } from "./framework.ts";
import { placedInfoOf } from "./nf-info.ts";
import { isLoaded, wantsStateKept } from "./nf-state.ts";
import { activePolicy } from "./policy.ts";
import { ScoreCache } from "./score-cache.ts";
import { factsOf, targetWith } from "./target-info.ts";

/** Keeps every target's TargetInfo, and builds again only those that a change has touched. */
export class TargetCache {
  readonly scoreCache = new ScoreCache();
  #targets: TargetInfo[] = [];
  #haveTargetsChanged = true;
  #places = new Map<string, number>();
  readonly #stale = new Set<string>();

  constructor(
    private readonly fleet: Fleet,
    /** Whether all NFs are taken to be loaded together, so that none has state to lose. */
    private readonly isOneBatch = false,
  ) {}

  /** Returns whether the change may let an NF fit that did not, or alter the reason why it does not. */
  notice({ before, after }: Change): boolean {
    if (before?.kind === "P4Target" || after?.kind === "P4Target") {
      if (!before || !after) this.#haveTargetsChanged = true;
      if (after) this.#stale.add(after.metadata.name);
      const settled = (target: unknown): unknown => target && { ...factsOf(target as P4Target), usage: undefined };
      const hasChanged = !same(settled(before), settled(after));
      if (hasChanged) this.scoreCache.clear();
      return hasChanged;
    }
    const [old, next] = [before, after].map((each) => (each?.kind === "NetworkFunction" ? each : undefined));
    if (old && next && differOnlyInConditions(old, next)) return false;
    if (next?.status.placement) this.#stale.add(next.status.placement.target);
    if (!old?.status.placement) return false;
    this.#stale.add(old.status.placement.target);
    if (!next || !same(old.status.placement, next.status.placement)) return true;
    const hasRetired = old.metadata.deletionTimestamp !== next.metadata.deletionTimestamp;
    const needsLess = old.status.portable !== next.status.portable || wantsStateKept(old) !== wantsStateKept(next);
    return hasRetired || (isLoaded(old) && (needsLess || !isLoaded(next)));
  }

  /** The fleet as it is now, with `nf` taken off its target. It is valid until the next write. */
  snapshot(nf?: NetworkFunction): Snapshot {
    const { fleet } = this;
    const targets = fleet.tracker.track(undefined, () => {
      const all = this.#refresh();
      const target = nf?.status.placement && fleet.get("P4Target", nf.status.placement.target);
      return target ? all.with(this.#places.get(target.metadata.name) ?? 0, this.#build(target, nf)) : all;
    });
    return { fleet, targets, policy: activePolicy(fleet) };
  }

  #refresh(): TargetInfo[] {
    if (this.#haveTargetsChanged) {
      this.#haveTargetsChanged = false;
      const targets = this.fleet.list("P4Target").sort(byName);
      this.#targets = targets.map(
        (target) => this.#targets[this.#places.get(target.metadata.name) ?? -1] ?? this.#build(target),
      );
      this.#places = new Map(this.#targets.map(({ name }, at) => [name, at]));
    }
    for (const name of this.#stale) {
      const [at, target] = [this.#places.get(name), this.fleet.get("P4Target", name)];
      if (at === undefined || !target) continue;
      this.#targets[at] = this.#build(target);
      this.scoreCache.touch(at);
    }
    this.#stale.clear();
    return this.#targets;
  }

  #build(target: P4Target, without?: NetworkFunction): TargetInfo {
    const nfInfos = this.fleet
      .lookup(residents, target.metadata.name)
      .filter(({ metadata }) => metadata.uid !== without?.metadata.uid)
      .map((nf) =>
        placedInfoOf(this.fleet, this.isOneBatch ? withStatus(nf, { phase: "Pending", conditions: [] }) : nf),
      );
    return targetWith(factsOf(target), nfInfos);
  }
}

/** An NF is written several times on its way to Running, and a TargetInfo shows little of that. */
function differOnlyInConditions(old: NetworkFunction, next: NetworkFunction): boolean {
  return (
    old.spec === next.spec &&
    old.status.placement === next.status.placement &&
    old.status.pinned === next.status.pinned &&
    old.status.portable === next.status.portable &&
    old.status.written === next.status.written &&
    isLoaded(old) === isLoaded(next) &&
    isStandby(old) === isStandby(next) &&
    same({ ...old.metadata, resourceVersion: next.metadata.resourceVersion }, next.metadata)
  );
}
