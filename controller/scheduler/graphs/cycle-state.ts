import { same } from "../../../base/same.ts";
import { conditionOf, type Verdict, withCondition, withStatus } from "../../../resources/conditions.ts";
import { MAKING_ROOM } from "../../../resources/move-plan.ts";
import type { ServiceGraph, ServiceGraphStatus } from "../../../resources/service-graph.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { type Membership, membershipOf } from "../../state/graph-members.ts";
import type { TargetCache } from "../target-cache.ts";

/** One turn that the scheduler gives to a graph. The fleet may be written whenever the solver is awaited. */
export interface CycleState {
  readonly fleet: Fleet;
  readonly targetCache: Pick<TargetCache, "snapshot">;
  readonly namespace: string;
  readonly name: string;
  /** The graph's members when the turn began. If they change, the graph gets another turn. */
  readonly membership: Membership;
  /** Set while the turn is about the version that does not run yet. `membership` is then that version's. */
  readonly isNext?: boolean;
  readonly signal: AbortSignal | undefined;
  /** Runs `work`, and gives the graph another turn when anything that it read changes. */
  watch<T>(work: () => T): T;
}

/** What the cycle's `membership` would be now. */
export function latestMembership({ fleet, namespace, name, isNext }: CycleState): Membership | undefined {
  const membership = membershipOf(fleet, namespace, name);
  return isNext ? membership?.next : membership;
}

export const isOutdated = (cycle: CycleState): boolean => !same(latestMembership(cycle), cycle.membership);

export function graphOf({ fleet, namespace, name }: CycleState): ServiceGraph | undefined {
  return fleet.get("ServiceGraph", name, namespace);
}

/** Writes what was found to the graph's status. A condition that begins to fail is also an Event. */
export function report(cycle: CycleState, type: string, verdict: Verdict, change: Partial<ServiceGraphStatus>): void {
  const { fleet } = cycle;
  const graph = graphOf(cycle);
  if (!graph) return;
  fleet.put(withCondition(withStatus(graph, change), type, verdict, fleet.now));
  const { status, reason = type, message = "" } = verdict;
  if (status === "False" && reason !== MAKING_ROOM && conditionOf(graph, type)?.reason !== reason) {
    recordEvent(fleet, graph, "Warning", reason, message);
  }
}
