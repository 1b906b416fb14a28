import { invalid } from "../base/fleet-error.ts";

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?$/i;

export const isNow = (written: string): boolean => written.trim().toLowerCase() === "now";

/** Reads `now`, RFC 3339 or Blazar's `YYYY-MM-DD HH:MM`, in ms since 1970. A time with no offset is in UTC. */
export function parseTime(written: string, nowMs: number): number {
  if (isNow(written)) return nowMs;
  const [, day, minute, second = ":00", offset = "Z"] = RFC_3339.exec(written.trim()) ?? [];
  const ms = Date.parse(`${day}T${minute}${second}${offset.toUpperCase()}`);
  // Date.parse would take February 30 for a day in March.
  if (day && !Number.isNaN(ms) && new Date(day).toISOString().startsWith(day)) return ms;
  throw invalid(
    `${JSON.stringify(written)} is not a time; write one like 2030-01-10T18:00:00Z, 2030-01-10 18:00 (in UTC) or now`,
  );
}
