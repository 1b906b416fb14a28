import type { KindName } from "../../../resources/kinds.ts";
import type { Admission } from "./admission.ts";
import { admitDeployment, admitReplicaSet } from "./deployment.ts";
import { admitFlowRule } from "./flow-rule.ts";
import { admitGraphRevision } from "./graph-history.ts";
import { admitLease } from "./lease.ts";
import { admitConfig, admitNetworkFunction } from "./network-function.ts";
import { admitTarget } from "./p4-target.ts";
import { admitEndpoint, admitLink } from "./ports.ts";
import { admitReservationPolicy } from "./reservation-policy.ts";
import { admitScalingPolicy } from "./scaling-policy.ts";
import { admitSchedulingPolicy } from "./scheduling-policy.ts";
import { admitServiceGraph } from "./service-graph.ts";

const ADMISSIONS: { [K in KindName]?: Admission<K> } = {
  P4Target: admitTarget,
  Link: admitLink,
  Endpoint: admitEndpoint,
  NetworkFunction: admitNetworkFunction,
  NetworkFunctionConfig: admitConfig,
  NetworkFunctionDeployment: admitDeployment,
  NetworkFunctionReplicaSet: admitReplicaSet,
  FlowRule: admitFlowRule,
  ServiceGraph: admitServiceGraph,
  ServiceGraphRevision: admitGraphRevision,
  SchedulingPolicy: admitSchedulingPolicy,
  Lease: admitLease,
  ScalingPolicy: admitScalingPolicy,
  ReservationPolicy: admitReservationPolicy,
};

export function admissionOf<K extends KindName>(kind: K): Admission<K> {
  return ADMISSIONS[kind] ?? {};
}
