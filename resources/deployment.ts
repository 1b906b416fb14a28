import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import type { Condition } from "./conditions.ts";
import type { Kind } from "./kind.ts";
import type { MovePlan } from "./move-plan.ts";
import { checkSelector, replicated, wantedReplicas } from "./replica-set.ts";
import { optionalOrEmpty, type Resource } from "./resource.ts";
import { spreadBy } from "./spread.ts";

/** On a ReplicaSet or a ServiceGraphRevision: its place in its owner's history. */
export const REVISION = "p4fleet/revision";
/** On a Deployment or a graph, and copied to the revision of that time: why it was changed. */
export const CHANGE_CAUSE = "kubernetes.io/change-cause";

export const revisionOf = ({ metadata }: Resource): number => Number(metadata.annotations?.[REVISION] ?? 0);

export const DEFAULT_HISTORY_LIMIT = 10;

const DEFAULT_BOUND = "25%";

const bound = checked(z.union([z.number(), z.string()]), (written) => {
  if (/^\d{1,9}%?$/.test(String(written))) return;
  throw invalid(`${JSON.stringify(written)} is not a number of replicas; write one like 1 or 25%`);
});

const strategy = checked(
  z.strictObject({
    type: optionalOrEmpty(z.enum(["RollingUpdate", "Recreate"])),
    rollingUpdate: z.strictObject({ maxSurge: bound.optional(), maxUnavailable: bound.optional() }).optional(),
  }),
  ({ type, rollingUpdate }) => {
    if (!rollingUpdate) return;
    if (type === "Recreate") throw invalid("Recreate has no rollingUpdate; remove one of them", ["rollingUpdate"]);
    const { maxSurge, maxUnavailable } = rollingUpdate;
    if ([maxSurge, maxUnavailable].every((each) => Number.parseInt(String(each), 10) === 0)) {
      throw invalid("with maxSurge and maxUnavailable both 0 no replica can be replaced; raise one", ["rollingUpdate"]);
    }
  },
);

const spec = checked(
  replicated.extend({
    strategy: strategy.optional(),
    /** It is no part of the template, so a change starts no rollout, and applies to later placements. */
    spreadBy: spreadBy.optional(),
    revisionHistoryLimit: z.int().min(0).optional(),
    progressDeadlineSeconds: z.number().positive().max(1e9).optional(),
  }),
  checkSelector,
);
export type DeploymentSpec = z.infer<typeof spec>;

export interface DeploymentStatus {
  /** The counts leave out standbys, and but for `terminatingReplicas`, replicas that are being retired. */
  readonly replicas: number;
  readonly updatedReplicas: number;
  readonly readyReplicas: number;
  readonly availableReplicas: number;
  readonly unavailableReplicas: number;
  readonly terminatingReplicas: number;
  /** How many standbys are in sync. Unset if it asks for none. */
  readonly readyStandbys?: number | undefined;
  readonly observedGeneration?: number | undefined;
  /** The `spec.replicas` and the revision that were last acted on. */
  readonly desiredReplicas?: number | undefined;
  readonly revision?: number | undefined;
  /** When an unfinished rollout last got further. */
  readonly progressedAt?: string | undefined;
  /** The ScalingPolicy that owns `spec.replicas`. */
  readonly scalingPolicy?: string | undefined;
  /** Available and Progressing as in Kubernetes, Ready: all replicas are up to date and available, and StandbysReady. */
  readonly conditions: readonly Condition[];
  /** While its spread is being evened out. */
  readonly moves?: MovePlan | undefined;
}

export type Deployment = Resource<"NetworkFunctionDeployment", DeploymentSpec, DeploymentStatus>;

export const deployment: Kind<Deployment> = {
  aliases: ["deployment", "deploy", "nfd", "nfdeployment"],
  namespaced: true,
  spec,
  status: {
    replicas: 0,
    updatedReplicas: 0,
    readyReplicas: 0,
    availableReplicas: 0,
    unavailableReplicas: 0,
    terminatingReplicas: 0,
    conditions: [],
  },
  inIml: true,
};

/** How far above and below `replicas` a rollout may go. */
export interface Bounds {
  readonly maxSurge: number;
  readonly maxUnavailable: number;
}

/** A surge rounds up and an unavailability down. If both come to 0, one replica may be unavailable. */
export function boundsOf(deployment: Pick<Deployment, "spec">): Bounds {
  const wanted = wantedReplicas(deployment);
  const { type, rollingUpdate } = deployment.spec.strategy ?? {};
  if (type === "Recreate") return { maxSurge: 0, maxUnavailable: 0 };
  const count = (written: string | number = DEFAULT_BOUND): number =>
    String(written).endsWith("%") ? (Number.parseInt(String(written), 10) * wanted) / 100 : Number(written);
  const maxSurge = Math.ceil(count(rollingUpdate?.maxSurge));
  const maxUnavailable = Math.floor(count(rollingUpdate?.maxUnavailable));
  return { maxSurge, maxUnavailable: Math.min(wanted, maxSurge === 0 ? Math.max(1, maxUnavailable) : maxUnavailable) };
}
