import { type Effect, LOADS } from "../../../resources/scheduling-policy.ts";
import { parseWorkloadType, type WorkloadType } from "../../../resources/workload-types.ts";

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
