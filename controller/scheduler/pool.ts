import { withStatus } from "../resources/conditions.ts";
import type { NetworkFunction } from "../resources/network-function.ts";
import type { P4Target } from "../resources/p4-target.ts";
import { byName } from "../resources/resource.ts";
import type { Change, Fleet } from "../state/fleet.ts";
import { residents } from "../state/indexes.ts";
import { same } from "../state/same.ts";
import { heldClaimOf, isLoaded } from "./claim.ts";
import type { Host, Scene } from "./framework.ts";
import { factsOf, hostWith } from "./host.ts";
import { activePolicy } from "./policy/active-policy.ts";
import { Standings } from "./standings.ts";

/** Keeps every target's Host, and builds again only those that a change has touched. */
export class Pool {
  readonly standings = new Standings();
  #hosts: Host[] = [];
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
      if (hasChanged) this.standings.clear();
      return hasChanged;
    }
    const [old, next] = [before, after].map((each) => (each?.kind === "NetworkFunction" ? each : undefined));
    if (old && next && differOnlyInConditions(old, next)) return false;
    if (next?.status.placement) this.#stale.add(next.status.placement.target);
    if (!old?.status.placement) return false;
    this.#stale.add(old.status.placement.target);
    if (!next || !same(old.status.placement, next.status.placement)) return true;
    const hasRetired = old.metadata.deletionTimestamp !== next.metadata.deletionTimestamp;
    return hasRetired || (isLoaded(old) && !isLoaded(next));
  }

  /** The fleet as it is now, with `nf` taken off its target. It holds until the next write. */
  scene(nf?: NetworkFunction): Scene {
    const { fleet } = this;
    const hosts = fleet.tracker.track(undefined, () => {
      const all = this.#refresh();
      const target = nf?.status.placement && fleet.get("P4Target", nf.status.placement.target);
      return target ? all.with(this.#places.get(target.metadata.name) ?? 0, this.#build(target, nf)) : all;
    });
    return { fleet, hosts, policy: activePolicy(fleet) };
  }

  #refresh(): Host[] {
    if (this.#haveTargetsChanged) {
      this.#haveTargetsChanged = false;
      const targets = this.fleet.list("P4Target").sort(byName);
      this.#hosts = targets.map(
        (target) => this.#hosts[this.#places.get(target.metadata.name) ?? -1] ?? this.#build(target),
      );
      this.#places = new Map(this.#hosts.map(({ name }, at) => [name, at]));
    }
    for (const name of this.#stale) {
      const [at, target] = [this.#places.get(name), this.fleet.get("P4Target", name)];
      if (at === undefined || !target) continue;
      this.#hosts[at] = this.#build(target);
      this.standings.touch(at);
    }
    this.#stale.clear();
    return this.#hosts;
  }

  #build(target: P4Target, without?: NetworkFunction): Host {
    const claims = this.fleet
      .lookup(residents, target.metadata.name)
      .filter(({ metadata }) => metadata.uid !== without?.metadata.uid)
      .map((nf) =>
        heldClaimOf(this.fleet, this.isOneBatch ? withStatus(nf, { phase: "Pending", conditions: [] }) : nf),
      );
    return hostWith(factsOf(target), claims);
  }
}

/** An NF is written several times on its way to Running, and a Host shows little of that. */
function differOnlyInConditions(old: NetworkFunction, next: NetworkFunction): boolean {
  return (
    old.spec === next.spec &&
    old.status.placement === next.status.placement &&
    old.status.pinned === next.status.pinned &&
    isLoaded(old) === isLoaded(next) &&
    same({ ...old.metadata, resourceVersion: next.metadata.resourceVersion }, next.metadata)
  );
}
