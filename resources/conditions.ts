import { formatTime } from "./resource.ts";

export interface Condition {
  readonly type: string;
  readonly status: "True" | "False" | "Unknown";
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly lastTransitionTime?: string | undefined;
  /** The `metadata.generation` that this speaks of. */
  readonly observedGeneration?: number | undefined;
}

export interface Conditioned {
  readonly metadata: { readonly generation: number };
  readonly status: { readonly conditions: readonly Condition[] };
}

/** Whether a condition is true, and if not, why. */
export type Verdict = Pick<Condition, "status" | "reason" | "message">;

export const MET: Verdict = { status: "True" };
export const fails = (reason: string, message: string): Verdict => ({ status: "False", reason, message });

export function conditionOf({ status }: Conditioned, type: string): Condition | undefined {
  return status.conditions.find((condition) => condition.type === type);
}

export function isTrue(resource: Conditioned, type: string): boolean {
  return conditionOf(resource, type)?.status === "True";
}

/** Whether a condition is true of the spec as it is now, and not of an earlier one. */
export function isCurrentlyTrue(resource: Conditioned, type: string): boolean {
  const { status, observedGeneration = resource.metadata.generation } = conditionOf(resource, type) ?? {};
  return status === "True" && observedGeneration === resource.metadata.generation;
}

export function withCondition<R extends Conditioned>(resource: R, type: string, verdict: Verdict, nowMs: number): R {
  const before = conditionOf(resource, type);
  // Most runs of a reconciler change nothing, and then there is nothing to copy or to compare.
  const isSaid =
    before?.status === verdict.status && before.reason === verdict.reason && before.message === verdict.message;
  if (isSaid && before.observedGeneration === resource.metadata.generation) return resource;
  const condition: Condition = {
    type,
    status: verdict.status,
    reason: verdict.reason,
    message: verdict.message,
    lastTransitionTime: before?.status === verdict.status ? before.lastTransitionTime : formatTime(nowMs),
    observedGeneration: resource.metadata.generation,
  };
  const { conditions } = resource.status;
  return withStatus(resource, {
    conditions: before ? conditions.map((each) => (each === before ? condition : each)) : [...conditions, condition],
  });
}

export function withoutCondition<R extends Conditioned>(resource: R, type: string): R {
  const conditions = resource.status.conditions.filter((condition) => condition.type !== type);
  return conditionOf(resource, type) ? withStatus(resource, { conditions }) : resource;
}

export function withStatus<R extends { readonly status: object }>(resource: R, change: Partial<R["status"]>): R {
  const status: Partial<R["status"]> = resource.status;
  for (const key in change) {
    if (change[key] !== status[key]) return { ...resource, status: { ...status, ...change } };
  }
  return resource;
}

/** The reason of a Ready condition that will come true with no one's help. */
export const PROGRESSING = "Progressing";

/** The condition of an NF that has a target, or of a graph whose replicas all have one. */
export const SCHEDULED = "Scheduled";
