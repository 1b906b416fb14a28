import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import type { Kind } from "./kind.ts";
import { seconds } from "./quantity.ts";
import { replicaCount } from "./replica-set.ts";
import { name, type Resource } from "./resource.ts";

const spec = checked(
  z.strictObject({
    /** Deployments. Each of them has the policy's number of replicas. */
    targets: z.array(name).min(1),
    increment: replicaCount.min(1).default(1),
    minInstances: replicaCount.default(0),
    maxInstances: replicaCount,
    /** Left out, it is `minInstances`. */
    defaultInstances: replicaCount.optional(),
    /** How long after a change a user's next request is refused. */
    cooldown: seconds.default(120),
  }),
  ({ minInstances: least, maxInstances: most, defaultInstances: first = least }) => {
    if (most < least) {
      throw invalid(`maxInstances is ${most}, which is below minInstances ${least}; raise it`, ["maxInstances"]);
    }
    if (first < least || first > most) {
      const range = `from minInstances ${least} to maxInstances ${most}`;
      throw invalid(`defaultInstances is ${first}; it must be ${range}`, ["defaultInstances"]);
    }
  },
);

export interface ScalingPolicyStatus {
  /** Absent until it first scales. */
  readonly instances?: number | undefined;
  readonly lastScaleTime?: string | undefined;
}

export type ScalingPolicy = Resource<"ScalingPolicy", z.infer<typeof spec>, ScalingPolicyStatus>;

export const scalingPolicy: Kind<ScalingPolicy> = {
  aliases: ["scalingpolicy", "scp"],
  namespaced: true,
  spec,
  status: {},
};

export function withinRange({ spec }: ScalingPolicy, instances: number): number {
  return Math.min(spec.maxInstances, Math.max(spec.minInstances, instances));
}

/** How many replicas each of its targets is to have. */
export function instancesOf(policy: ScalingPolicy): number {
  return withinRange(policy, policy.status.instances ?? policy.spec.defaultInstances ?? 0);
}
