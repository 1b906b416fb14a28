import { stringify } from "yaml";

export function formatData(value: unknown, format: "json" | "yaml"): string {
  if (format === "json") return JSON.stringify(value, undefined, 2);
  return stringify(value, { aliasDuplicateObjects: false, lineWidth: 0 }).trimEnd();
}
