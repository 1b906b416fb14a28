import { z } from "zod";
import type { Kind } from "./kind.ts";
import { bandwidth, quantity } from "./quantity.ts";
import type { Resource } from "./resource.ts";

const limit = quantity.optional();

const spec = z.strictObject({
  hard: z.strictObject({
    /* Over all the replicas that the namespace asks for, whether they run or not. */
    slots: limit,
    tableEntries: limit,
    registerBits: limit,
    cpu: limit,
    memory: limit,
    /** The highest that an NF or a graph's function may have. It is a ceiling, and nothing adds up to it. */
    priority: z.int().optional(),
    /** The sum over graphs' links, each counted once, however long its path. Its use is given in Mbps. */
    bandwidth: bandwidth.optional(),
    /** The FlowRules that users wrote, and the links of graphs. */
    flowRules: limit,
    /** Resources of every kind that users wrote. */
    objects: limit,
    /** Those resources and their programs, with the history of rollouts. */
    storedBytes: limit,
    /* Over the leases that have not ended. */
    leasedTargets: limit,
    leasedSlots: limit,
    leasedTableEntries: limit,
    leasedRegisterBits: limit,
    leasedCpu: limit,
    leasedMemory: limit,
  }),
});

export type QuotaKey = keyof z.infer<typeof spec>["hard"];

export type ResourceQuota = Resource<
  "ResourceQuota",
  z.infer<typeof spec>,
  { readonly used?: Readonly<Partial<Record<QuotaKey, number>>> | undefined }
>;

export const resourceQuota: Kind<ResourceQuota> = { aliases: ["quota"], namespaced: true, spec, status: {} };
