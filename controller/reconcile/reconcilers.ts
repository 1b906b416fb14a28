import { expandGraph } from "../graphs/expand.ts";
import { evict } from "../health/evict.ts";
import { judgeSilence } from "../health/target.ts";
import { takeActions } from "../leases/actions.ts";
import { handOver } from "../leases/handover.ts";
import { runLease } from "../leases/lease.ts";
import { followScalingPolicy } from "../leases/scaling.ts";
import { observeQuota } from "../quotas/quota.ts";
import { markServing } from "../steering/serving.ts";
import { steer } from "../steering/steer.ts";
import { rollOut } from "../workloads/deployment.ts";
import { keepReplicas } from "../workloads/replica-set.ts";
import { observeEndpoint } from "./endpoint.ts";
import { expireEvent } from "./event.ts";
import { observeFunction } from "./network-function.ts";
import { observeConfig } from "./network-function-config.ts";
import type { Reconciler } from "./reconciler.ts";

export const RECONCILERS: readonly Reconciler[] = [
  expireEvent,
  observeQuota,
  judgeSilence,
  observeEndpoint,
  evict,
  observeFunction,
  observeConfig,
  steer,
  markServing,
  runLease,
  handOver,
  takeActions,
  followScalingPolicy,
  expandGraph,
  rollOut,
  keepReplicas,
];
