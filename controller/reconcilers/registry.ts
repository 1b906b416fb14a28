import { expandGraph } from "./graphs/expand.ts";
import { evict } from "./health/evict.ts";
import { judgeSilence } from "./health/target.ts";
import { takeActions } from "./leases/actions.ts";
import { handOver } from "./leases/handover.ts";
import { runLease } from "./leases/lease.ts";
import { followPlans } from "./moves/follow-plan.ts";
import { layDetour } from "./protection/detour.ts";
import { observeGraphProtection, observeRuleProtection } from "./protection/protected.ts";
import { observeQuota } from "./quotas/quota.ts";
import type { Reconciler } from "./reconciler.ts";
import { autoscale } from "./scaling/autoscale.ts";
import { followScalingPolicy } from "./scaling/instances.ts";
import { observeStandby } from "./standbys/observe.ts";
import { finishPromotion } from "./standbys/promote.ts";
import { observeConfig } from "./status/config.ts";
import { observeEndpoint } from "./status/endpoint.ts";
import { expireEvent } from "./status/event.ts";
import { observeFunction } from "./status/network-function.ts";
import { markServing } from "./steering/serving.ts";
import { steer } from "./steering/steer.ts";
import { assignBuckets } from "./transfers/owners.ts";
import { succeedPredecessor } from "./transfers/predecessor.ts";
import { rollOut } from "./workloads/deployment.ts";
import { keepReplicas } from "./workloads/replica-set.ts";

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
  ...followPlans,
  handOver,
  takeActions,
  autoscale,
  followScalingPolicy,
  expandGraph,
  rollOut,
  keepReplicas,
  assignBuckets,
  succeedPredecessor,
  observeStandby,
  finishPromotion,
  layDetour,
  observeRuleProtection,
  observeGraphProtection,
];
