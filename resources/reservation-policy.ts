import { z } from "zod";
import type { Kind } from "./kind.ts";
import type { LeaseEvent } from "./lease.ts";
import { name, type Resource } from "./resource.ts";

/** The actions that are not names of ScalingPolicies. */
export const PLAIN_ACTIONS: readonly string[] = ["log", "noop"];

const actions = z.union([z.array(name), name.transform((action) => [action])]).default([]);

const spec = z.strictObject({ lease: name, startActions: actions, beforeEndActions: actions, endActions: actions });

export interface ReservationPolicyStatus {
  /** The lease that `done` speaks of. One that is made again under the same name has its own events. */
  readonly leaseUid?: string | undefined;
  readonly done: readonly LeaseEvent[];
}

export type ReservationPolicy = Resource<"ReservationPolicy", z.infer<typeof spec>, ReservationPolicyStatus>;

export const reservationPolicy: Kind<ReservationPolicy> = {
  aliases: ["reservationpolicy", "rsp"],
  namespaced: true,
  spec,
  status: { done: [] },
};
