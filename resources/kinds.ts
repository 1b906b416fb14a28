import { invalid } from "../base/fleet-error.ts";
import { suggest } from "../base/suggest.ts";
import { deployment } from "./deployment.ts";
import { endpoint } from "./endpoint.ts";
import { event } from "./event.ts";
import { flowRule } from "./flow-rule.ts";
import { graphRevision } from "./graph-revision.ts";
import type { Kind } from "./kind.ts";
import { lease } from "./lease.ts";
import { link } from "./link.ts";
import { networkFunction } from "./network-function.ts";
import { networkFunctionConfig } from "./network-function-config.ts";
import { p4Target } from "./p4-target.ts";
import { replicaSet } from "./replica-set.ts";
import { reservationPolicy } from "./reservation-policy.ts";
import { resourceQuota } from "./resource-quota.ts";
import { scalingPolicy } from "./scaling-policy.ts";
import { schedulingPolicy } from "./scheduling-policy.ts";
import { serviceGraph } from "./service-graph.ts";

export const KINDS = {
  P4Target: p4Target,
  Link: link,
  Endpoint: endpoint,
  NetworkFunction: networkFunction,
  NetworkFunctionConfig: networkFunctionConfig,
  NetworkFunctionDeployment: deployment,
  NetworkFunctionReplicaSet: replicaSet,
  FlowRule: flowRule,
  ServiceGraph: serviceGraph,
  ServiceGraphRevision: graphRevision,
  SchedulingPolicy: schedulingPolicy,
  Lease: lease,
  ScalingPolicy: scalingPolicy,
  ReservationPolicy: reservationPolicy,
  ResourceQuota: resourceQuota,
  Event: event,
};

export type KindName = keyof typeof KINDS;
export type ResourceOf<K extends KindName> = {
  [N in KindName]: (typeof KINDS)[N] extends Kind<infer R> ? R : never;
}[K];
export type AnyResource = ResourceOf<KindName>;

export const KIND_NAMES = Object.keys(KINDS) as KindName[];

const plural = (word: string): string => (word.endsWith("y") ? `${word.slice(0, -1)}ies` : `${word}s`);

const SPELLINGS = new Map(
  KIND_NAMES.flatMap((kind) =>
    [kind.toLowerCase(), ...KINDS[kind].aliases].flatMap((word) => [word, plural(word)]).map((word) => [word, kind]),
  ),
);

/** Finds a kind by its name or an alias, singular or plural, in any case. */
export function findKind(written: string): KindName {
  const found = SPELLINGS.get(written.normalize("NFKC").trim().toLowerCase());
  if (!found) throw invalid(`there is no kind called ${written}; ${suggest(written, KIND_NAMES)}`);
  return found;
}
