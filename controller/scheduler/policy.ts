import { byName } from "../../resources/resource.ts";
import { ALL, type Effect, LOADS, type Rule, raisedFlags } from "../../resources/scheduling-policy.ts";
import { windowAt } from "../../resources/time-window.ts";
import { parseWorkloadType, type WorkloadType } from "../../resources/workload-types.ts";
import { derive, type Fleet } from "../state/fleet.ts";

/** The settings in force, by the tenant or aggregate that their rules name. `policy` is where each is written. */
export type Policy = ReadonlyMap<string, readonly (Setting & { readonly policy: string })[]>;

/** What all SchedulingPolicies say now. A rule whose flag is raised overrides the rules that have no flag. */
export const activePolicy = derive((fleet): Policy => {
  const active = fleet
    .list("SchedulingPolicy")
    .sort(byName)
    .flatMap((policy) => {
      const flags = raisedFlags(policy);
      return policy.spec.rules
        .filter(({ condition }) => isMet(fleet, condition, flags))
        .map((rule) => ({ ...rule, policy: policy.metadata.name }));
    })
    .sort((a, b) => Number(flagOf(a) !== undefined) - Number(flagOf(b) !== undefined));

  const scopes = new Map<string, Map<string, Setting & { policy: string }>>();
  for (const { target, effect, policy } of active) {
    const settings = scopes.get(target) ?? new Map();
    for (const setting of settingsOf(effect)) settings.set(setting.key, { ...setting, policy });
    scopes.set(target, settings);
  }
  return new Map([...scopes].map(([target, settings]) => [target, [...settings.values()]]));
});

/** The settings of one kind that are in force for one tenant or aggregate. */
export function settingsFor<K extends Setting["kind"]>(policy: Policy, target: string, kind: K) {
  type Found = Extract<Setting, { kind: K }> & { readonly policy: string };
  return (policy.get(target) ?? []).filter((setting): setting is Found => setting.kind === kind);
}

export function flagOf({ condition }: Rule): string | undefined {
  return condition !== ALL && "flag" in condition ? condition.flag : undefined;
}

function isMet(fleet: Fleet, condition: Rule["condition"], flags: readonly string[]): boolean {
  if (condition === ALL) return true;
  if ("flag" in condition) return flags.includes(condition.flag);
  const { isOpen, untilMs } = windowAt(condition, fleet.now);
  fleet.hasReached(untilMs);
  return isOpen;
}

export type Strategy =
  { readonly name: "FirstFit" } | { readonly name: "Consolidation" | "LoadBalancing"; readonly resource: string };

/** One thing that a rule sets. Two rules contradict each other when they give one `key` different values. */
export type Setting = { readonly key: string } & (
  | { readonly kind: "label"; readonly value: string }
  | { readonly kind: "strategy"; readonly value: Strategy }
  | { readonly kind: "typeWeight"; readonly type: WorkloadType; readonly value: number }
  | { readonly kind: "filter"; readonly value: string }
  | { readonly kind: "weigher"; readonly name: string; readonly value: number }
);

/** The form in which the catalogue compares names: `ram`, `ram_weigher` and `RAMWeigher` are one. */
export function plainName(written: string): string {
  return written
    .toLowerCase()
    .replace(/[\s_-]/g, "")
    .replace(/(?<=.)(filter|weigher)$/, "");
}

const label =
  (key: string) =>
  (value: string): Setting[] => [{ kind: "label", key, value }];

const strategy = (value: Strategy): Setting[] => [{ kind: "strategy", key: "the strategy", value }];

const READERS: { [E in keyof Effect]-?: (written: NonNullable<Effect[E]>) => Setting[] } = {
  service_class: label("service_class"),
  class_service: label("service_class"),
  availability_zone: label("availability_zone"),
  Consolidation: (load) => strategy({ name: "Consolidation", resource: LOADS[load] }),
  LoadBalancing: (load) => strategy({ name: "LoadBalancing", resource: LOADS[load] }),
  FirstFit: () => strategy({ name: "FirstFit" }),
  TypeWeights: (weights) =>
    Object.entries(weights).map(([written, value]) => {
      const type = parseWorkloadType(written);
      return { kind: "typeWeight", key: `the weight of ${type}`, type, value };
    }),
  Filters: (names) => names.map((value) => ({ kind: "filter", key: `filter ${value}`, value })),
  Weighers: (entries) =>
    entries.map((entry) => {
      const { name, weight } = typeof entry === "string" ? { name: entry, weight: 1 } : entry;
      return { kind: "weigher", key: `the weight of weigher ${plainName(name)}`, name, value: weight };
    }),
};

export function settingsOf(effect: Effect): Setting[] {
  return Object.entries(effect).flatMap(([name, written]) =>
    written === undefined ? [] : READERS[name as keyof Effect](written as never),
  );
}
