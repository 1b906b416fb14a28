import { hash } from "node:crypto";
import { failedPrecondition } from "../../base/fleet-error.ts";
import type { EntryConfig } from "../../p4/entries/config.ts";
import type { AnyResource } from "../../resources/kinds.ts";
import { keyOf, referenceTo } from "../../resources/resource.ts";
import { decodeJson, encodeJson, PAGES, RESOURCES } from "./records.ts";
import type { Records } from "./store.ts";

/*
 * A config's large tables are stored in pages, each a record of its own, so that an edit writes one page and a change
 * of status none. In the config's own record such a table has `pages`, their hashes in order, in place of `entries`.
 */

const PAGE_ENTRIES = 512;
const MAX_UNPAGED_ENTRIES = 2048;

export interface Page {
  readonly hash: string;
  readonly entries: readonly EntryConfig[];
}

interface StoredTable {
  readonly entries?: EntryConfig[] | undefined;
  readonly pages?: readonly string[];
}

/** A resource, or its record, and the pages that go with that. */
export interface Paged {
  readonly resource: AnyResource;
  readonly pages: readonly Page[];
}

const pageKey = (key: string, hash: string): string => `${PAGES}${key}/${hash}`;

/** A config with each table changed. Anything else, and a config with no table that `applies`, is returned as it is. */
function mapTables(
  resource: AnyResource,
  applies: (table: StoredTable) => boolean,
  change: (table: StoredTable) => StoredTable,
): AnyResource {
  if (resource.kind !== "NetworkFunctionConfig") return resource;
  const tables = Object.entries(resource.spec.tables ?? {});
  if (!tables.some(([, table]) => applies(table))) return resource;
  const changed = tables.map(([name, table]) => [name, applies(table) ? change(table) : table]);
  return { ...resource, spec: { ...resource.spec, tables: Object.fromEntries(changed) } };
}

/** A resource as its record has it. Those of the `old` pages whose entries it still has, as the same objects, are kept. */
export function splitPages(resource: AnyResource, old: readonly Page[]): Paged {
  // Short pages are cut again with what is beside them, or each added entry would get a page of its own.
  const long = old.filter(({ entries }) => entries.length >= PAGE_ENTRIES / 2);
  const byFirstEntry = new Map(long.map((page) => [page.entries[0], page]));
  let pages: Page[] = [];
  const stored = mapTables(
    resource,
    ({ entries = [] }) => entries.length > MAX_UNPAGED_ENTRIES,
    ({ entries = [], ...table }) => {
      const own = paginate(entries, byFirstEntry);
      pages = pages.concat(own);
      return { pages: own.map(({ hash }) => hash), ...table };
    },
  );
  return { resource: stored, pages };
}

function paginate(entries: readonly EntryConfig[], byFirstEntry: ReadonlyMap<unknown, Page>): Page[] {
  const pages: Page[] = [];
  let [start, at] = [0, 0];
  function cutFresh(): void {
    const size = Math.ceil((at - start) / Math.ceil((at - start) / PAGE_ENTRIES));
    for (let from = start; from < at; from += size) {
      const fresh = entries.slice(from, Math.min(at, from + size));
      pages.push({ hash: hash("sha256", JSON.stringify(fresh), "hex"), entries: fresh });
    }
  }
  while (at < entries.length) {
    const kept = byFirstEntry.get(entries[at]);
    if (kept?.entries.every((entry, offset) => entry === entries[at + offset])) {
      cutFresh();
      pages.push(kept);
      start = at += kept.entries.length;
    } else {
      at++;
    }
  }
  cutFresh();
  return pages;
}

/** The writes that replace the `old` pages of the resource with this `keyOf`. */
export function pageWrites(
  key: string,
  old: readonly Page[],
  pages: readonly Page[],
): [string, Uint8Array | undefined][] {
  const missingFrom = (others: readonly Page[], some: readonly Page[]): Page[] => {
    const hashes = new Set(others.map(({ hash }) => hash));
    return some.filter(({ hash }) => !hashes.has(hash));
  };
  return [
    ...missingFrom(pages, old).map(({ hash }): [string, undefined] => [pageKey(key, hash), undefined]),
    ...missingFrom(old, pages).map(({ hash, entries }): [string, Uint8Array] => [
      pageKey(key, hash),
      encodeJson({ entries }),
    ]),
  ];
}

/** The reverse of `splitPages`. */
export function joinPages(stored: AnyResource, records: ReadonlyMap<string, Uint8Array>): Paged {
  const pages: Page[] = [];
  function read(hash: string): readonly EntryConfig[] {
    const key = pageKey(keyOf(referenceTo(stored)), hash);
    const record = records.get(key);
    if (!record) throw failedPrecondition(`the store has lost its record ${key}; restore it from a backup`);
    const { entries } = decodeJson<Pick<Page, "entries">>(record);
    pages.push({ hash, entries });
    return entries;
  }
  const resource = mapTables(
    stored,
    (table) => table.pages !== undefined,
    ({ pages: hashes = [], ...table }) => ({ entries: hashes.flatMap(read), ...table }),
  );
  return { resource, pages };
}

/** The same records in format 1, where each config is whole. */
export function withoutPages(records: Records): Records {
  const whole: Records = new Map();
  for (const [key, record] of records) {
    if (key.startsWith(PAGES)) continue;
    const isConfig = key.startsWith(`${RESOURCES}NetworkFunctionConfig/`);
    whole.set(key, isConfig ? encodeJson(joinPages(decodeJson(record), records).resource) : record);
  }
  return whole;
}
