import { conditionOf, type Verdict, withCondition, withStatus } from "../resources/conditions.ts";
import type { ServiceGraph, ServiceGraphStatus } from "../resources/service-graph.ts";
import type { Pool } from "../scheduler/pool.ts";
import { recordEvent } from "../state/events.ts";
import type { Fleet } from "../state/fleet.ts";
import { same } from "../state/same.ts";
import { type Layout, layoutOf } from "./layout.ts";

/** One turn that the scheduler gives to a graph. The fleet may be written whenever the solver is awaited. */
export interface Errand {
  readonly fleet: Fleet;
  readonly pool: Pool;
  readonly namespace: string;
  readonly name: string;
  /** As it was when the turn began. If it changes, the graph gets another turn. */
  readonly layout: Layout;
  readonly signal: AbortSignal | undefined;
  /** Runs `work`, and gives the graph another turn when anything that it read changes. */
  watch<T>(work: () => T): T;
}

export function isOutdated({ fleet, namespace, name, layout }: Errand): boolean {
  return !same(layoutOf(fleet, namespace, name), layout);
}

export function graphOf({ fleet, namespace, name }: Errand): ServiceGraph | undefined {
  return fleet.get("ServiceGraph", name, namespace);
}

/** Writes what was found to the graph's status. A condition that begins to fail is also an Event. */
export function report(errand: Errand, type: string, verdict: Verdict, change: Partial<ServiceGraphStatus>): void {
  const { fleet } = errand;
  const graph = graphOf(errand);
  if (!graph) return;
  fleet.put(withCondition(withStatus(graph, change), type, verdict, fleet.now));
  const { status, reason = type, message = "" } = verdict;
  if (status === "False" && conditionOf(graph, type)?.reason !== reason) {
    recordEvent(fleet, graph, "Warning", reason, message);
  }
}
