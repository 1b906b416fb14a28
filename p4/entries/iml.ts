import { invalid } from "../../base/fleet-error.ts";
import type { MatchFieldConfig, TypedValue } from "./config.ts";
import type { MatchKind } from "./field-match.ts";
import type { Written } from "./value.ts";

/* IML's long forms, turned into the short ones. */

export function untyped({ rawHex, ...others }: TypedValue): Written {
  const [value, ...more] = [rawHex?.replace(/^(0x)?/i, "0x"), ...Object.values(others)].filter(
    (each) => each !== undefined,
  );
  if (value === undefined || more.length > 0)
    throw invalid("give one of int, rawHex, ipv4Address, ipv6Address and macAddress");
  return value;
}

export function shortMatch(field: MatchFieldConfig, kind: MatchKind): Written[] {
  if (field.type === undefined || field.type.toLowerCase() === kind) {
    if (kind === "lpm" && field.lpm) return [untyped(field.lpm.value), field.lpm.prefixLen];
    if (kind === "ternary" && field.ternary) return [untyped(field.ternary.value), field.ternary.mask];
    if (kind === "range" && field.range) return [untyped(field.range.low), untyped(field.range.high)];
    const single = kind === "exact" || kind === "optional" ? field[kind] : undefined;
    if (single) return [untyped(single)];
  }
  throw invalid(`the program matches ${field.name} as ${kind}; give that type, and its value under ${kind}`);
}
