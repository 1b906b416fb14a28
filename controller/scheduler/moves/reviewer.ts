import { isTrue, withCondition, withoutCondition } from "../../../resources/conditions.ts";
import { CHEAPER_PLACEMENT, countOf, formatCost } from "../../../resources/move-plan.ts";
import { DEFAULT_NAMESPACE, keyOf, type Reference } from "../../../resources/resource.ts";
import type { ServiceGraph } from "../../../resources/service-graph.ts";
import { recordEvent } from "../../state/events.ts";
import { derive, type Fleet } from "../../state/fleet.ts";
import { liveLinks } from "../../state/topology.ts";
import { restEndOf } from "../movable.ts";
import { type Allowance, nextAllowedMs } from "./allowance.ts";
import type { MoveContext } from "./claimant.ts";
import {
  cheapestPlacement,
  lacksPath,
  movableUnder,
  planFor,
  planRebalance,
  startPlan,
  whyNotNow,
} from "./rebalance.ts";

/** A placement is much cheaper if it saves a fifth of the cost. */
const MUCH_CHEAPER = 0.8 + 1e-9;
const REVIEW_STEPS = 8_000_000;
/** A review waits this long, so that it follows a burst of changes and does not compete with the repair of a fault. */
const DELAY_MS = 2000;
const FOR_GRAPH: Allowance = { burst: 3, intervalMs: 15_000 };
const FOR_FLEET: Allowance = { burst: 8, intervalMs: 500 };

interface Review {
  dueAtMs?: number | undefined;
  allowedAtMs?: number | undefined;
  /** What the graph would cost if it had the fleet to itself, and what that figure holds for. */
  floor?: { readonly cost: number; readonly basis: string } | undefined;
}

/** What a review rests on in the graph itself. Undefined while there is nothing to review. */
const standingOf = derive((fleet, namespace: string, name: string) => {
  const graph = fleet.get("ServiceGraph", name, namespace);
  if (!graph?.status.cost || whyNotNow(graph) !== undefined || lacksPath(graph)) return undefined;
  return { cost: graph.status.cost, generation: graph.metadata.generation };
});

/**
 * The names of the replicas that could move, while a promotion has left a graph outside the limits of its links. There are
 * none while one rests, as it does after a move that has failed.
 */
const moversAfterPromotion = derive((fleet, namespace: string, name: string): string[] => {
  const graph = fleet.get("ServiceGraph", name, namespace);
  if (!graph?.status.hasUnbookedPromotion || !lacksPath(graph) || graph.status.moves) return [];
  const movers = movableUnder(fleet, graph);
  return movers.every((nf) => fleet.hasReached(restEndOf(nf))) ? movers.map(({ metadata }) => metadata.name) : [];
});

/**
 * Keeps the condition CheaperPlacement on graphs. A graph that costs about what it would in an empty fleet cannot gain
 * from room that comes free, so only a change in the network has it looked at again. All reviews are paced.
 *
 * A review also rebalances, unasked, a graph that a promotion has left outside its limits. Without the standby, the lost
 * replica would have been replaced within them.
 */
export class Reviewer {
  readonly #reviews = new Map<string, Review>();
  #allowedAtMs: number | undefined;
  #epoch = 0;

  /** Call this when a target, a Link, a lease or a policy has changed. */
  invalidate(): void {
    this.#epoch++;
  }

  forget(graph: Reference): void {
    this.#reviews.delete(keyOf(graph));
  }

  /** Returns whether room that comes free could change the answer. What is read in `watch` has this called again. */
  async review(context: MoveContext, reference: Reference, watch: <T>(work: () => T) => T): Promise<boolean> {
    const { fleet } = context;
    const { name, namespace = "" } = reference;
    const latest = (): ServiceGraph | undefined => fleet.get("ServiceGraph", name, namespace);
    const [graph, standing] = [latest(), watch(() => standingOf(fleet, namespace, name))];
    const mayRestore = watch(() => moversAfterPromotion(fleet, namespace, name)).length > 0;
    if (graph && !standing) fleet.put(withoutCondition(graph, CHEAPER_PLACEMENT));
    if (!graph || !(standing || mayRestore)) return false;
    watch(() => liveLinks(fleet));

    const review = this.#reviews.get(keyOf(reference)) ?? {};
    this.#reviews.set(keyOf(reference), review);
    review.dueAtMs ??= Math.max(fleet.now + DELAY_MS, review.allowedAtMs ?? 0, this.#takeTurn(fleet.now + DELAY_MS));
    const { dueAtMs } = review;
    if (!watch(() => fleet.hasReached(dueAtMs))) return false;
    review.dueAtMs = undefined;
    review.allowedAtMs = nextAllowedMs(FOR_GRAPH, review.allowedAtMs, fleet.now);
    if (!standing) return restoreLimits(context, graph);

    const basis = `${this.#epoch} ${standing.generation} ${standing.cost}`;
    if (review.floor?.basis !== basis) {
      review.floor = { basis, cost: (await cheapestPlacement(context, graph, "all", REVIEW_STEPS))?.cost ?? Infinity };
    }
    const isCramped = review.floor.cost < MUCH_CHEAPER * standing.cost;
    const plan = isCramped
      ? await planRebalance(context, graph, { maxSteps: REVIEW_STEPS, below: MUCH_CHEAPER })
      : undefined;
    const reviewed = latest();
    // If the graph has changed meanwhile, it is due again.
    if (!reviewed || standingOf(fleet, namespace, name)?.cost !== standing.cost) return isCramped;
    if (plan?.cost !== undefined && plan.cost < MUCH_CHEAPER * standing.cost) {
      advise(
        fleet,
        reviewed,
        `${countOf(plan.steps.flat())} would lower its cost from ${formatCost(standing.cost)} to ${formatCost(plan.cost)}`,
      );
    } else {
      fleet.put(withoutCondition(reviewed, CHEAPER_PLACEMENT));
    }
    return isCramped;
  }

  /** Books the fleet's next turn for a review, at `earliestMs` or later. */
  #takeTurn(earliestMs: number): number {
    const turnMs = Math.max(earliestMs, this.#allowedAtMs ?? 0);
    this.#allowedAtMs = nextAllowedMs(FOR_FLEET, this.#allowedAtMs, earliestMs);
    return turnMs;
  }
}

/** Returns whether the graph has to go on waiting for room. */
async function restoreLimits(context: MoveContext, graph: ServiceGraph): Promise<boolean> {
  const { fleet } = context;
  const plan = planFor(fleet, graph, await planRebalance(context, graph));
  return !plan || !startPlan(fleet, graph, plan, "to keep the limits of its links after a promotion");
}

function advise(fleet: Fleet, graph: ServiceGraph, saving: string): void {
  const { name, namespace } = graph.metadata;
  const command = `p4fleet rebalance ${name}${namespace === DEFAULT_NAMESPACE ? "" : ` -n ${namespace}`}`;
  const message = `a cheaper placement exists: ${saving}; run ${command}`;
  fleet.put(withCondition(graph, CHEAPER_PLACEMENT, { status: "True", reason: "CanRebalance", message }, fleet.now));
  if (!isTrue(graph, CHEAPER_PLACEMENT)) recordEvent(fleet, graph, "Normal", CHEAPER_PLACEMENT, message);
}
