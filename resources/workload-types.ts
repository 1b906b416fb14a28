import { invalid } from "../base/fleet-error.ts";
import type { Usage } from "./p4-target.ts";
import type { Labels } from "./resource.ts";

export const TYPE_ANNOTATION = "business.workload/type";

/** What each type of workload presses on most. */
export const WORKLOAD_TYPES = {
  "io-intensive": "diskIO",
  "memory-sensitive": "memory",
  "compute-intensive": "cpu",
} as const satisfies Record<string, keyof Usage>;

export type WorkloadType = keyof typeof WORKLOAD_TYPES;

const NAMES = Object.keys(WORKLOAD_TYPES) as WorkloadType[];

function findType(written: string): WorkloadType | undefined {
  const plain = written.replace(/\s/g, "").toLowerCase();
  return NAMES.find((type) => type === plain);
}

export function parseWorkloadType(written: string): WorkloadType {
  const type = findType(written);
  if (type) return type;
  throw invalid(`${JSON.stringify(written.trim())} is not a workload type; use one of ${NAMES.join(", ")}`);
}

/** The entries of the annotation, as they were written. */
export function writtenTypes(annotations: Labels | undefined): string[] {
  return annotations?.[TYPE_ANNOTATION]?.split(",").filter((each) => each.trim() !== "") ?? [];
}

/** The types that annotations give an NF, each once. */
export function workloadTypesOf(annotations: Labels | undefined): WorkloadType[] {
  return [...new Set(writtenTypes(annotations).flatMap((written) => findType(written) ?? []))];
}
