import type { AnyResource } from "../../resources/kinds.ts";
import { defineIndex, type Fleet } from "./fleet.ts";
import { lineageOf } from "./owners.ts";

export const quotasOf = defineIndex("ResourceQuota", ({ metadata }) => [metadata.namespace ?? ""]);

/**
 * The highest priority with which an NF or a graph may evict in other namespaces. A quota's `priority` grants that. Without
 * one it is -Infinity, except for what only admins have written in a namespace with no quota.
 */
export function preemptionCeilingOf(fleet: Fleet, resource: AnyResource): number {
  const quotas = fleet.lookup(quotasOf, resource.metadata.namespace ?? "");
  const granted = quotas.flatMap(({ spec }) => spec.hard.priority ?? []);
  if (granted.length > 0) return Math.min(...granted);
  const isTenants = quotas.length > 0 || lineageOf(fleet, resource).some(({ metadata }) => metadata.changedByTenant);
  return isTenants ? -Infinity : Infinity;
}
