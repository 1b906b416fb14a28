// `spreadBy` keeps replicas even over domains: targets, or the sets of targets that have one value of a label.
import { z } from "zod";
import type { Labels } from "./resource.ts";

/** The `spreadBy` under which every target is a domain of its own. Any other is a label's key. */
export const BY_TARGET = "target";

const HINT = `write ${BY_TARGET}, or the key of a label that targets have, such as zone`;

export const spreadBy = z.string({ error: HINT }).regex(/^[^\s=,]+$/, { error: HINT });

/** Undefined for a target that lacks the label. */
export function domainOf(by: string, { name, labels }: { name: string; labels: Labels }): string | undefined {
  if (by === BY_TARGET) return name;
  return Object.hasOwn(labels, by) ? labels[by] : undefined;
}

export const formatDomain = (by: string, domain: string): string => (by === BY_TARGET ? domain : `${by} ${domain}`);
