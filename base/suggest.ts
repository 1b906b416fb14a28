import { distance } from "fastest-levenshtein";

const MAX_LISTED = 12;

/** The remedy for an unknown name: the likely one if there is one, or else the choices. */
export function suggest(unknown: string, known: Iterable<string>): string {
  const names = [...new Set(known)];
  if (names.length === 0) return "there are none";
  const gap = (name: string): number => distance(unknown.toLowerCase(), name.toLowerCase());
  const nearest = names.reduce((best, name) => (gap(name) < gap(best) ? name : best));
  if (gap(nearest) <= Math.max(1, Math.floor(unknown.length / 3))) return `did you mean ${nearest}?`;
  return `use one of ${names.slice(0, MAX_LISTED).join(", ")}${names.length > MAX_LISTED ? ", ..." : ""}`;
}
