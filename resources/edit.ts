import { z } from "zod";
import { entryConfig } from "../p4/entries/config.ts";
import { taintEffect } from "./p4-target.ts";
import { replicaCount } from "./replica-set.ts";
import { labels } from "./resource.ts";

const key = z.string().min(1);

/** Zod would drop this one key, and leave an entry that matches more than was asked. */
const wholeMatch = z.unknown().refine((entry) => !Object.hasOwn(Object(Object(entry).match), "__proto__"), {
  error: "there is no match field called __proto__; correct it",
});

/** A table of that name could be stored, but no manifest could carry it. */
const table = key.refine((name) => name !== "__proto__", { error: "there is no table called __proto__; correct it" });

/** A change to part of a resource. The controller makes it to the version that it has, so no other write is lost. */
export const edit = z.discriminatedUnion("verb", [
  z.strictObject({
    verb: z.literal("scale"),
    /** A number, or one increment of a ScalingPolicy. */
    to: z.union([replicaCount, z.enum(["out", "in"])]),
    /** Refuse unless this is the count now. */
    from: replicaCount.optional(),
  }),
  z.strictObject({ verb: z.literal("undo"), revision: z.int().min(1).optional() }),
  z.strictObject({ verb: z.literal("cordon"), unschedulable: z.boolean() }),
  z.strictObject({ verb: z.literal("drain"), force: z.boolean() }),
  z.strictObject({ verb: z.literal("label"), set: labels, remove: z.array(key), overwrite: z.boolean() }),
  z.strictObject({
    verb: z.literal("taint"),
    add: z.array(z.strictObject({ key, value: z.string().optional(), effect: taintEffect })),
    remove: z.array(z.strictObject({ key, effect: taintEffect.optional() })),
    overwrite: z.boolean(),
  }),
  z.strictObject({ verb: z.literal("addEntry"), table, entry: wholeMatch.pipe(entryConfig) }),
  z.strictObject({
    verb: z.literal("deleteEntry"),
    table: key,
    entry: wholeMatch.pipe(entryConfig.pick({ match: true, matchFields: true, priority: true })),
  }),
]);

export type Edit = z.infer<typeof edit>;
export type EditOf<Verb extends Edit["verb"]> = Extract<Edit, { verb: Verb }>;
