import type { AnyResource, KindName } from "../../resources/kinds.ts";
import { qualified } from "../../resources/resource.ts";
import type { Change } from "../state/fleet.ts";
import type { Programs } from "../state/programs.ts";
import { joinPages, type Page, pageWrites, splitPages } from "./pages.ts";
import { decodeUtf8, digestsIn, PROGRAMS, RESOURCES, under } from "./records.ts";
import { PAGED_FORMAT, type Store } from "./store.ts";

export type Watcher = (changes: readonly Change[]) => void;

/** The resources as they are on disk, for lists and watches, which must show nothing that a crash could undo. */
export class WatchCache {
  readonly #tables = new Map<KindName, Map<string, AnyResource>>();
  readonly #watchers = new Set<Watcher>();
  /** The programs that each resource names, and how many resources name each. */
  readonly #named = new Map<string, readonly string[]>();
  readonly #uses = new Map<string, number>();
  /** The pages of each resource that has any. */
  readonly #pages = new Map<string, readonly Page[]>();

  constructor(
    private readonly store: Pick<Store, "commit" | "lost">,
    public revision: number,
    records: ReadonlyMap<string, Uint8Array>,
  ) {
    for (const [key, record] of under(records, RESOURCES)) {
      const json = decodeUtf8(record);
      const { resource, pages } = joinPages(JSON.parse(json), records);
      if (pages.length > 0) this.#pages.set(key, pages);
      const digests = digestsIn(json).filter((digest) => records.has(PROGRAMS + digest));
      this.#table(resource.kind).set(qualified(resource.metadata), resource);
      if (digests.length > 0) this.#named.set(key, digests);
      for (const digest of digests) this.#uses.set(digest, (this.#uses.get(digest) ?? 0) + 1);
    }
  }

  /** Whether the fate of a commit that failed is unknown. */
  get isLost(): boolean {
    return this.store.lost.aborted;
  }

  everything(): AnyResource[] {
    return [...this.#tables.values()].flatMap((table) => [...table.values()]);
  }

  list(kind: KindName): AnyResource[] {
    return [...this.#table(kind).values()];
  }

  get(kind: KindName, name: string, namespace: string | undefined): AnyResource | undefined {
    return this.#table(kind).get(qualified({ name, namespace }));
  }

  /** The digests of the programs on disk. */
  programs(): Pick<ReadonlySet<string>, "has" | "size"> {
    return this.#uses;
  }

  /** Calls `watcher` after every commit, until the returned function is called. */
  watch(watcher: Watcher): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Writes the outcome of some changes, with the programs that they bring in and without those that they let go. */
  async commit(
    revision: number,
    changes: readonly Change[],
    programs: Programs,
    store: Pick<Store, "commit"> = this.store,
  ): Promise<void> {
    const latest = new Map<string, Change>();
    for (const change of changes) latest.set(change.key, change);
    const committed = [...latest.values()]
      .map(({ key, before, after }) => ({ key, before: this.#stored(after ?? before), after }))
      .filter(({ before, after }) => before !== after);

    const writes = new Map<string, Uint8Array | undefined>();
    const named = new Map<string, readonly string[]>();
    /** The use counts that this commit changes. */
    const uses = new Map<string, number>();
    const count = (digest: string, by: number): unknown =>
      uses.set(digest, (uses.get(digest) ?? this.#uses.get(digest) ?? 0) + by);
    const paged = new Map<string, readonly Page[]>();
    for (const { key, after } of committed) {
      const oldPages = this.#pages.get(key) ?? [];
      const { resource, pages = [] } = (after && splitPages(after, oldPages)) ?? {};
      if (oldPages.length + pages.length > 0) {
        paged.set(key, pages);
        for (const [pageKey, page] of pageWrites(key, oldPages, pages)) writes.set(pageKey, page);
      }
      const json = resource && JSON.stringify(resource);
      const digests = json ? digestsIn(json).filter((digest) => programs.packed.has(digest)) : [];
      writes.set(RESOURCES + key, json ? Buffer.from(json) : undefined);
      named.set(key, digests);
      for (const digest of this.#named.get(key) ?? []) count(digest, -1);
      for (const digest of digests) count(digest, 1);
    }
    for (const [digest, users] of uses) {
      if (users === 0 || !this.#uses.has(digest))
        writes.set(PROGRAMS + digest, users === 0 ? undefined : programs.packed.get(digest));
    }

    await store.commit(writes, paged.size > 0 ? { revision, format: PAGED_FORMAT } : { revision });

    this.revision = revision;
    for (const [digest, users] of uses) {
      if (users > 0) this.#uses.set(digest, users);
      else this.#uses.delete(digest);
    }
    for (const [key, pages] of paged) {
      if (pages.length > 0) this.#pages.set(key, pages);
      else this.#pages.delete(key);
    }
    for (const [key, digests] of named) {
      if (digests.length > 0) this.#named.set(key, digests);
      else this.#named.delete(key);
    }
    for (const { before, after } of committed) {
      if (after) this.#table(after.kind).set(qualified(after.metadata), after);
      else if (before) this.#table(before.kind).delete(qualified(before.metadata));
    }
    for (const watcher of this.#watchers) watcher(committed);
  }

  #stored(resource: AnyResource | undefined): AnyResource | undefined {
    return resource && this.get(resource.kind, resource.metadata.name, resource.metadata.namespace);
  }

  #table(kind: KindName): Map<string, AnyResource> {
    const table = this.#tables.get(kind) ?? new Map();
    this.#tables.set(kind, table);
    return table;
  }
}
