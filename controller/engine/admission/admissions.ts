import type { KindName } from "../../../resources/kinds.ts";
import type { Admission } from "./admission.ts";
import { admitDeployment } from "./deployment.ts";
import { admitEndpoint } from "./endpoint.ts";
import { admitFlowRule } from "./flow-rule.ts";
import { admitLease } from "./lease.ts";
import { admitLink } from "./link.ts";
import { admitNetworkFunction } from "./network-function.ts";
import { admitConfig } from "./network-function-config.ts";
import { admitTarget } from "./p4-target.ts";
import { admitReplicaSet } from "./replica-set.ts";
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
  SchedulingPolicy: admitSchedulingPolicy,
  Lease: admitLease,
  ScalingPolicy: admitScalingPolicy,
  ReservationPolicy: admitReservationPolicy,
};

export function admissionOf<K extends KindName>(kind: K): Admission<K> {
  return ADMISSIONS[kind] ?? {};
}
