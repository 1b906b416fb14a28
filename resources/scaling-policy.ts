import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import type { Condition } from "./conditions.ts";
import type { Kind } from "./kind.ts";
import { bandwidth, packetRate, seconds } from "./quantity.ts";
import { replicaCount } from "./replica-set.ts";
import { name, type Resource } from "./resource.ts";

const spec = checked(
  z.strictObject({
    /** Deployments. Each of them has the policy's number of replicas. */
    targets: z.array(name).min(1),
    increment: replicaCount.min(1).default(1),
    minInstances: replicaCount.default(0),
    maxInstances: replicaCount,
    /** Left out, it is `minInstances`. A policy that follows traffic then starts with what its targets have. */
    defaultInstances: replicaCount.optional(),
    /** How long after a change a user's next request is refused, and how long traffic must stay low before it shrinks. */
    cooldown: seconds.default(120),
    /** The traffic that each replica should get. With both, the one that needs more replicas decides. */
    packetsPerSecond: packetRate.optional(),
    bandwidth: bandwidth.optional(),
  }),
  ({ minInstances: least, maxInstances: most, defaultInstances: first = least, ...rest }) => {
    if (most < least) {
      throw invalid(`maxInstances is ${most}, which is below minInstances ${least}; raise it`, ["maxInstances"]);
    }
    if (first < least || first > most) {
      const range = `from minInstances ${least} to maxInstances ${most}`;
      throw invalid(`defaultInstances is ${first}; it must be ${range}`, ["defaultInstances"]);
    }
    if (most === 0 && followsTraffic({ spec: rest })) {
      throw invalid("maxInstances is 0, so no replica could take the traffic; raise it", ["maxInstances"]);
    }
  },
);

export interface ScalingPolicyStatus {
  /** Absent while it has its default count. */
  readonly instances?: number | undefined;
  readonly lastScaleTime?: string | undefined;
  /** While traffic needs fewer instances: since when, and the most that it has needed in that time. */
  readonly surplus?: { readonly since: string; readonly needed: number } | undefined;
  /** Only while it follows traffic: SCALING_ACTIVE and SCALING_LIMITED. */
  readonly conditions?: readonly Condition[];
}

/** As a HorizontalPodAutoscaler's: whether it has the rates to act on, and whether something holds the count back. */
export const SCALING_ACTIVE = "ScalingActive";
export const SCALING_LIMITED = "ScalingLimited";

export type ScalingPolicy = Resource<"ScalingPolicy", z.infer<typeof spec>, ScalingPolicyStatus>;

export const scalingPolicy: Kind<ScalingPolicy> = {
  aliases: ["scalingpolicy", "scp"],
  namespaced: true,
  spec,
  status: {},
};

export function followsTraffic({
  spec,
}: {
  readonly spec: { packetsPerSecond?: unknown; bandwidth?: unknown };
}): boolean {
  return spec.packetsPerSecond !== undefined || spec.bandwidth !== undefined;
}

export function withinRange({ spec }: ScalingPolicy, instances: number): number {
  return Math.min(spec.maxInstances, Math.max(spec.minInstances, instances));
}

/** The count that it has when nothing has scaled it. */
export function defaultInstancesOf(policy: ScalingPolicy): number {
  return withinRange(policy, policy.spec.defaultInstances ?? 0);
}

/** How many replicas each of its targets is to have. */
export function instancesOf(policy: ScalingPolicy): number {
  return withinRange(policy, policy.status.instances ?? defaultInstancesOf(policy));
}
