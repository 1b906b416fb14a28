import { same } from "../../base/same.ts";
import type { EntriesConfig, EntryConfig } from "./config.ts";

/** `next`, with each entry that `previous` has too as the very same object, by which later work knows it. */
export function sharingEntries(next: EntriesConfig, previous: EntriesConfig): EntriesConfig {
  if (!next.tables || !previous.tables) return next;
  const earlier = new Map(Object.entries(previous.tables));
  const tables = Object.entries(next.tables).map(([name, table]) => {
    const old = earlier.get(name)?.entries;
    return [name, old && table.entries ? { ...table, entries: sharing(table.entries, old) } : table];
  });
  return { ...next, tables: Object.fromEntries(tables) };
}

/** How many entries two lists have in common at their start, and how many others at their end. */
export function commonEnds(next: readonly unknown[], old: readonly EntryConfig[]): { start: number; end: number } {
  const shorter = Math.min(next.length, old.length);
  let [start, end] = [0, 0];
  while (start < shorter && same(next[start], old[start])) start++;
  while (start + end < shorter && same(next.at(-1 - end), old.at(-1 - end))) end++;
  return { start, end };
}

/** Most edits are in one place, so only what lies between the common ends is searched. */
function sharing(next: EntryConfig[], old: EntryConfig[]): EntryConfig[] {
  const { start, end } = commonEnds(next, old);
  if (start === next.length && start === old.length) return old;
  const byText = new Map(old.slice(start, old.length - end).map((entry) => [JSON.stringify(entry), entry]));
  const middle = next.slice(start, next.length - end).map((entry) => byText.get(JSON.stringify(entry)) ?? entry);
  return old.slice(0, start).concat(middle, old.slice(old.length - end));
}
