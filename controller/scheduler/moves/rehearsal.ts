import { groupBy } from "../../../base/group-by.ts";
import { withStatus } from "../../../resources/conditions.ts";
import type { Move, Nomination } from "../../../resources/move-plan.ts";
import type { NetworkFunction } from "../../../resources/network-function.ts";
import type { ServiceGraph } from "../../../resources/service-graph.ts";
import { costOf } from "../../routing/bookings.ts";
import type { Change, Fleet } from "../../state/fleet.ts";
import { lasting, membershipOf, pairsOf } from "../../state/graph-members.ts";
import { moverOf } from "../../state/move-plans.ts";
import type { Check, NfInfo, Snapshot } from "../framework.ts";
import { askSolver } from "../graphs/ask-solver.ts";
import { ROUTING_STEPS } from "../graphs/book-paths.ts";
import { destinationCheck, graphAbove, relocated, replacementInfoOf } from "../movable.ts";
import { nfInfoOf } from "../nf-info.ts";
import { checkFor, passing } from "../screen.ts";
import { standbysInTheWay, standInsOn, workloadOf } from "../standby-room.ts";
import { TargetCache } from "../target-cache.ts";
import { targetWith, withResident } from "../target-info.ts";
import { skewAround } from "./skew.ts";

/** Waiting NFs of one namespace, with their targets. */
export interface Arrivals {
  readonly namespace: string;
  readonly nominations: readonly Nomination[];
}

/**
 * Plays moves on a copy of the fleet, so that none is started unless all can be made. The solver knows only amounts and
 * the end state. Here each step meets every filter, with the movers still in their old places, and every graph's limits.
 */
export class Rehearsal {
  readonly fleet: Fleet;
  /** The steps that have been taken. */
  readonly steps: Move[][] = [];
  readonly #targetCache: TargetCache;
  readonly #displaced: NetworkFunction[] = [];
  #changes: Change[] = [];

  constructor(
    live: Fleet,
    private readonly signal: AbortSignal | undefined,
    /** The uid of the Deployment or graph whose standbys give way to its replicas. */
    private readonly workload: string | undefined,
  ) {
    this.fleet = live.fork();
    this.#targetCache = new TargetCache(this.fleet);
    this.fleet.onChange = (change) => {
      this.#targetCache.notice(change);
      this.#changes.push(change);
    };
  }

  snapshot(): Snapshot {
    return this.#targetCache.snapshot();
  }

  /** Makes as many of the moves as it can, in the smallest steps that are safe. Returns those that are left. */
  async sequence(moves: readonly Move[]): Promise<Move[]> {
    for (const step of this.#stepsAmong(moves)) {
      if (await this.take(step)) return this.sequence(moves.filter((move) => !step.includes(move)));
    }
    return [...moves];
  }

  /** Makes some moves together, and places some NFs with them. If that is not safe, nothing changes. */
  async take(step: readonly Move[], arrivals?: Arrivals): Promise<boolean> {
    const { fleet } = this;
    const movers = step.flatMap((move) => {
      const nf = moverOf(fleet, move);
      return nf && move.to !== undefined ? { nf, target: move.to } : [];
    });
    const newcomers = (arrivals?.nominations ?? []).flatMap(({ name, target }) => {
      const nf = fleet.get("NetworkFunction", name, arrivals?.namespace);
      return nf && !nf.status.placement ? { nf, target } : [];
    });
    if (movers.length < step.length || newcomers.length < (arrivals?.nominations.length ?? 0)) return false;

    let snapshot = this.snapshot();
    const displaced = new Set<NetworkFunction>();
    const admits = (nfInfo: NfInfo, check: Check, name: string): boolean => {
      const { resource } = nfInfo;
      const present = snapshot.targets.find((each) => each.name === name);
      if (!present) return false;
      const { standbys, target } =
        workloadOf(fleet, resource) === this.workload
          ? standbysInTheWay(fleet, resource, present, check)
          : { standbys: [], target: present };
      if (check(target) !== undefined) return false;
      for (const standby of [...standbys, ...standInsOn(target, resource)]) displaced.add(standby);
      const filled = targetWith(target, [...target.residents, nfInfo]);
      snapshot = { ...snapshot, targets: snapshot.targets.map((each) => (each === present ? filled : each)) };
      return true;
    };
    const fit =
      movers.every(({ nf, target }) => admits(replacementInfoOf(fleet, nf), destinationCheck(nf, snapshot), target)) &&
      newcomers.every(({ nf, target }) => admits(nfInfoOf(fleet, nf), checkFor(nfInfoOf(fleet, nf), snapshot), target));
    if (!fit) return false;

    const skews = (): number[] => movers.map(({ nf }) => skewAround(nf, this.snapshot()));
    const before = skews();
    this.#changes = [];
    for (const standby of displaced) fleet.delete(standby);
    for (const { nf, target } of [...movers, ...newcomers]) fleet.put(relocated(fleet, nf, target));
    let isSafe = skews().every((skew, at) => skew <= (before[at] ?? 0));
    for (const graph of new Set([...movers, ...newcomers].flatMap(({ nf }) => graphAbove(fleet, nf) ?? []))) {
      isSafe &&= await this.#reroute(graph, newcomers);
    }
    if (!isSafe) {
      fleet.revert(this.#changes.splice(0));
      return false;
    }
    if (step.length > 0) this.steps.push([...step]);
    this.#displaced.push(...displaced);
    return true;
  }

  /** Whether each standby that the steps have displaced would find another place. */
  keepsStandbys(): boolean {
    let snapshot = this.snapshot();
    return this.#displaced.every((standby) => {
      const status = { phase: "Pending", conditions: [], standby: { actives: [] } } as const;
      const nfInfo = nfInfoOf(this.fleet, { ...standby, status });
      const [target] = passing(snapshot.targets, checkFor(nfInfo, snapshot));
      if (target) snapshot = withResident(snapshot, target, nfInfo);
      return target !== undefined;
    });
  }

  /** Each move alone, and then longer and longer runs of one graph's, for functions that cannot be apart even briefly. */
  *#stepsAmong(moves: readonly Move[]): Generator<Move[]> {
    for (const move of moves) yield [move];
    const byGraph = groupBy(moves, (move) => {
      const nf = moverOf(this.fleet, move);
      return (nf && graphAbove(this.fleet, nf)) ?? move;
    });
    for (const own of byGraph.values()) {
      const sharing = [
        ...groupBy(own, ({ from, to }) => `${from} ${to}`).values(),
        ...groupBy(own, ({ to }) => to).values(),
      ];
      yield* sharing.filter(({ length }) => length > 1 && length < own.length);
      if (own.length > 1) yield own;
    }
  }

  /** Books new paths for a graph, if some keep its limits. */
  async #reroute(graph: ServiceGraph, newcomers: readonly { nf: NetworkFunction }[]): Promise<boolean> {
    const { fleet, signal } = this;
    const { uid, name, namespace = "" } = graph.metadata;
    const running = membershipOf(fleet, namespace, name);
    const isRunningVersion = newcomers.every(({ nf }) => running?.members.some((each) => each.uid === nf.metadata.uid));
    const membership = isRunningVersion ? running : (running?.next ?? running);
    if (!membership) return false;
    const placed = membership.members.filter(({ target }) => target !== undefined);
    const pairs = pairsOf(membership, lasting(membership, placed));
    const { targets } = this.snapshot();
    const answer = await askSolver(fleet, { uid, targets, unplaced: [], pairs, maxSteps: ROUTING_STEPS, signal });
    if (answer.kind !== "solved") return false;
    fleet.put(withStatus(graph, { paths: answer.paths, cost: costOf(fleet, uid, pairs, answer.paths) }));
    return true;
  }
}
