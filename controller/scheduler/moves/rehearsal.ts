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
import { nfInfoOf } from "../nf-info.ts";
import { checkFor } from "../screen.ts";
import { TargetCache } from "../target-cache.ts";
import { withResident } from "../target-info.ts";
import { destinationCheck, graphAbove, replacementInfoOf } from "./movable.ts";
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
  #changes: Change[] = [];

  constructor(
    live: Fleet,
    private readonly signal: AbortSignal | undefined,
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
    const admits = (nfInfo: NfInfo, check: Check, name: string): boolean => {
      const target = snapshot.targets.find((each) => each.name === name);
      if (!target || check(target) !== undefined) return false;
      snapshot = withResident(snapshot, target, nfInfo);
      return true;
    };
    const fit =
      movers.every(({ nf, target }) => admits(replacementInfoOf(fleet, nf), destinationCheck(nf, snapshot), target)) &&
      newcomers.every(({ nf, target }) => admits(nfInfoOf(fleet, nf), checkFor(nfInfoOf(fleet, nf), snapshot), target));
    if (!fit) return false;

    const skews = (): number[] => movers.map(({ nf }) => skewAround(nf, this.snapshot()));
    const before = skews();
    this.#changes = [];
    for (const { nf, target } of [...movers, ...newcomers]) this.#relocate(nf, target);
    let isSafe = skews().every((skew, at) => skew <= (before[at] ?? 0));
    for (const graph of new Set([...movers, ...newcomers].flatMap(({ nf }) => graphAbove(fleet, nf) ?? []))) {
      isSafe &&= await this.#reroute(graph, newcomers);
    }
    if (!isSafe) fleet.revert(this.#changes.splice(0));
    else if (step.length > 0) this.steps.push([...step]);
    return isSafe;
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

  /** In the copy a replica simply changes its target, where the fleet will replace it. Slots' numbers do not matter here. */
  #relocate(nf: NetworkFunction, target: string): void {
    const program = nfInfoOf(this.fleet, nf).program.digest;
    const placement = { target, slot: 0, program, generation: nf.metadata.generation };
    this.fleet.put(withStatus(nf, { placement, loaded: nf.status.loaded && placement }));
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
