import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { suggest } from "../base/suggest.ts";
import { checked } from "./checked.ts";
import type { Kind } from "./kind.ts";
import { name, type Resource } from "./resource.ts";
import { parseWindow, UTC, zoneOffset } from "./time-window.ts";
import { parseWorkloadType } from "./workload-types.ts";

/** The `target` of a rule for every aggregate, and the `condition` of one that always holds. */
export const ALL = "all";

/** The `allocatable` key behind each word that Consolidation and LoadBalancing take. */
export const LOADS = { Ram: "memory", Cpu: "cpu", Slots: "slots", Tables: "tableEntries" } as const;

/** One of some words, in any case. */
function word<const W extends string>(words: readonly W[]): z.ZodType<W> {
  const spelt = (written: unknown): unknown =>
    words.find((each) => each.toLowerCase() === String(written).toLowerCase()) ?? written;
  return z.preprocess(spelt, z.enum(words));
}

const load = word(["Ram", "Cpu", "Slots", "Tables"]);
const labelValue = z.union([z.string().min(1), z.number().transform(String)]);

const effects = z.strictObject({
  service_class: labelValue.optional(),
  class_service: labelValue.optional(),
  availability_zone: labelValue.optional(),
  Consolidation: load.optional(),
  LoadBalancing: load.optional(),
  FirstFit: z.literal(true).optional(),
  TypeWeights: z.record(checked(z.string(), parseWorkloadType), z.number().min(0)).optional(),
  Filters: z.array(z.string()).optional(),
  Weighers: z.array(z.union([z.string(), z.strictObject({ name: z.string(), weight: z.number() })])).optional(),
});
export type Effect = z.infer<typeof effects>;

const BARE_EFFECTS: Record<string, Effect> = {
  Consolidation: { Consolidation: "Ram" },
  LoadBalancing: { LoadBalancing: "Ram" },
  FirstFit: { FirstFit: true },
};

function bareEffect(written: string): Effect {
  const found = Object.entries(BARE_EFFECTS).find(([each]) => each.toLowerCase() === written.toLowerCase());
  if (found) return found[1];
  throw invalid(`${written} is not an effect by itself; ${suggest(written, Object.keys(BARE_EFFECTS))}`);
}

const effect = checked(z.union([checked(z.string(), bareEffect).transform(bareEffect), effects]), (written) => {
  if (Object.keys(written).length === 0) throw invalid("this rule has no effect; give it one, or remove it");
});

const condition = z.union([
  word([ALL]),
  z.strictObject({
    time: checked(z.string(), parseWindow),
    timeZone: checked(z.string(), (zone) => zoneOffset(zone, 0)).default(UTC),
  }),
  z.strictObject({ flag: name }),
]);

const rule = z.strictObject({ target: name, effect, condition: condition.default(ALL) });
export type Rule = z.infer<typeof rule>;

const spec = z.strictObject({
  rules: z.array(rule).max(1000),
  /** The flags of this policy's rules that are raised: a list of them, or a map to true or false. */
  flags: z.union([z.array(name), z.record(name, z.boolean())]).optional(),
});

export type SchedulingPolicy = Resource<"SchedulingPolicy", z.infer<typeof spec>, undefined>;

export const schedulingPolicy: Kind<SchedulingPolicy> = {
  aliases: ["schedulingpolicy", "policy", "sp"],
  namespaced: false,
  spec,
  status: undefined,
};

export function raisedFlags({ spec: { flags = [] } }: SchedulingPolicy): string[] {
  return Array.isArray(flags) ? flags : Object.keys(flags).filter((flag) => flags[flag]);
}
