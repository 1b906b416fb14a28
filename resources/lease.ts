import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { checked } from "./checked.ts";
import type { Condition } from "./conditions.ts";
import type { Kind } from "./kind.ts";
import { quantity } from "./quantity.ts";
import { MAX_REPLICAS } from "./replica-set.ts";
import { name, type Resource } from "./resource.ts";
import { selector } from "./selector.ts";
import { parseTime } from "./time.ts";

const time = checked(z.string(), (written) => parseTime(written, 0));
const count = z.int().min(1).max(MAX_REPLICAS);
const amounts = z.record(z.string(), quantity);

const hosts = z.strictObject({
  id: name,
  resourceType: z.literal("physical_host"),
  min: count.default(1),
  /** As many targets as are free are taken, up to this. Left out, it is `min`. */
  max: count.optional(),
  targetSelector: selector.optional(),
});

const instances = z.strictObject({
  id: name,
  resourceType: z.literal("virtual_instance"),
  amount: count,
  /** What each instance has besides its slot. It may be written under `requests`, as in an NF. */
  resources: z.union([z.strictObject({ requests: amounts }).transform(({ requests }) => requests), amounts]).optional(),
  /** True puts all instances on one target, and false each on its own. */
  affinity: z.boolean().nullish(),
  targetSelector: selector.optional(),
});

export type Reservation = z.infer<typeof hosts> | z.infer<typeof instances>;

const reservation = z.discriminatedUnion("resourceType", [hosts, instances], {
  error: ({ code }) =>
    code === "invalid_union" ? "resourceType must be physical_host or virtual_instance" : undefined,
});

const reservations = checked(z.array(reservation).max(100), (all) => {
  for (const [at, each] of all.entries()) {
    if (all.findIndex(({ id }) => id === each.id) < at) {
      throw invalid(`two reservations have the id ${each.id}; rename one`, [at, "id"]);
    }
    if (each.resourceType === "physical_host" && each.max !== undefined && each.max < each.min) {
      throw invalid(`max is ${each.max}, which is below min ${each.min}; raise it, or lower min`, [at, "max"]);
    }
  }
});

const spec = z.strictObject({
  start: time,
  end: time,
  beforeEnd: time.optional(),
  reservations: reservations.default([]),
});
export type LeaseSpec = z.infer<typeof spec>;

/** In the order in which one lease's events happen. */
export const LEASE_EVENTS = ["start", "beforeEnd", "end"] as const;
export type LeaseEvent = (typeof LEASE_EVENTS)[number];

/** What one reservation has of one target. */
export interface Allocation {
  readonly reservation: string;
  readonly target: string;
  /** Absent when it has the whole target. */
  readonly instances?: number | undefined;
}

export interface LeaseStatus {
  readonly phase: "Pending" | "Active" | "Terminated";
  /** The spec's times, as they were resolved at admission. */
  readonly times?: Readonly<Record<LeaseEvent, string>> | undefined;
  readonly allocations: readonly Allocation[];
  /** The end of which the lease's tenant has been warned. */
  readonly warnedOf?: string | undefined;
  /** Ready is False while a reserved target is out of use and none can replace it. An ended lease has none. */
  readonly conditions: readonly Condition[];
}

export type Lease = Resource<"Lease", LeaseSpec, LeaseStatus>;

export const lease: Kind<Lease> = {
  aliases: ["lease"],
  namespaced: true,
  spec,
  status: { phase: "Pending", allocations: [], conditions: [] },
};

/** A span of time, in ms since 1970. The end is not included. */
export type Times = Readonly<Record<LeaseEvent, number>>;

/** A lease that is still being admitted has no time at all. */
export function timesOf({ status: { times } }: Lease): Times {
  if (!times) return { start: 0, beforeEnd: 0, end: 0 };
  return { start: Date.parse(times.start), beforeEnd: Date.parse(times.beforeEnd), end: Date.parse(times.end) };
}
