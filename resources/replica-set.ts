import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { same } from "../base/same.ts";
import { checked } from "./checked.ts";
import type { Kind } from "./kind.ts";
import { networkFunctionSpec, withStateSettings } from "./network-function.ts";
import { labels, type Resource } from "./resource.ts";
import { formatRequirement, meets, requirementsOf, selector } from "./selector.ts";
import { standbyFields } from "./standby.ts";

export const MAX_REPLICAS = 10_000;

export const replicaCount = z.int().min(0).max(MAX_REPLICAS);

const template = z.strictObject({
  metadata: z.strictObject({ labels: labels.optional(), annotations: labels.optional() }).optional(),
  spec: networkFunctionSpec,
});

/** The fields that a ReplicaSet and a Deployment both have. */
export const replicated = z.strictObject({
  /** Left out, it is 1 at first and then stays as it is. */
  replicas: replicaCount.optional(),
  /** Only checked against the template: a replica belongs to what made it, whatever its labels. */
  selector: selector.optional(),
  template,
  minReadySeconds: z.number().min(0).max(86_400).optional(),
  ...standbyFields,
});
export type Replicated = z.infer<typeof replicated>;

type Template = Replicated["template"];

/** Whether two templates make the same replicas, but for what can be changed in those that run. */
export function isSameVersion(a: Template, b: Template): boolean {
  return same(a.metadata, b.metadata) && same(withStateSettings(a.spec, b.spec), b.spec);
}

export function wantedReplicas({ spec }: { readonly spec: Pick<Replicated, "replicas"> }): number {
  return spec.replicas ?? 1;
}

export function checkSelector({ selector, template }: Replicated): void {
  const unmet = requirementsOf(selector).find((requirement) => !meets(template.metadata?.labels, requirement));
  if (!unmet) return;
  throw invalid(
    `the template's labels do not meet ${formatRequirement(unmet)}; change template.metadata.labels or the selector`,
    ["selector"],
  );
}

export interface ReplicaSetStatus {
  /** These leave out standbys, and replicas that are being retired. */
  readonly replicas: number;
  readonly readyReplicas: number;
  readonly availableReplicas: number;
  readonly observedGeneration?: number | undefined;
  /** Ends the name of the next replica, so that no name is used twice. */
  readonly nextOrdinal: number;
  /** Set from a replica's failure until one that was made later is available. */
  readonly backoff?: { readonly failures: number; readonly retryAt: string; readonly sinceVersion: number } | undefined;
}

export type ReplicaSet = Resource<"NetworkFunctionReplicaSet", Replicated, ReplicaSetStatus>;

export const replicaSet: Kind<ReplicaSet> = {
  aliases: ["replicaset", "rs", "nfrs"],
  namespaced: true,
  spec: checked(replicated, checkSelector),
  status: { replicas: 0, readyReplicas: 0, availableReplicas: 0, nextOrdinal: 0 },
  inIml: true,
};
