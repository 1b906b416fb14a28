import { same } from "../../../base/same.ts";
import { conditionOf, type Verdict, withCondition, withStatus } from "../../../resources/conditions.ts";
import type { ServiceGraph, ServiceGraphStatus } from "../../../resources/service-graph.ts";
import { recordEvent } from "../../state/events.ts";
import type { Fleet } from "../../state/fleet.ts";
import { type Membership, membershipOf } from "../../state/graph-members.ts";
import type { TargetCache } from "../target-cache.ts";

/** One turn that the scheduler gives to a graph. The fleet may be written whenever the solver is awaited. */
export interface CycleState {
  readonly fleet: Fleet;
  readonly targetCache: TargetCache;
  readonly namespace: string;
  readonly name: string;
  /** The graph's members when the turn began. If they change, the graph gets another turn. */
  readonly membership: Membership;
  readonly signal: AbortSignal | undefined;
  /** Runs `work`, and gives the graph another turn when anything that it read changes. */
  watch<T>(work: () => T): T;
}

export function isOutdated({ fleet, namespace, name, membership }: CycleState): boolean {
  return !same(membershipOf(fleet, namespace, name), membership);
}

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
  if (status === "False" && conditionOf(graph, type)?.reason !== reason) {
    recordEvent(fleet, graph, "Warning", reason, message);
  }
}
