import { randomUUID } from "node:crypto";
import { same } from "../../base/same.ts";
import type { AnyResource, KindName, ResourceOf } from "../../resources/kinds.ts";
import { API_VERSION, type Draft, formatTime, keyOf, type Metadata, qualified } from "../../resources/resource.ts";
import { Memos } from "./memos.ts";
import { Programs } from "./programs.ts";
import { Tracker } from "./tracker.ts";

/** A way to find the resources of one kind by something other than their name. */
export interface Index<K extends KindName> {
  readonly id: number;
  readonly kind: K;
  keysOf(resource: ResourceOf<K>): readonly string[];
}

/** A structure that follows the resources of one kind write by write, where an index would not do. It tracks its own reads. */
export interface View<K extends KindName> {
  notice(before: ResourceOf<K> | undefined, after: ResourceOf<K> | undefined): void;
}

export interface Change {
  /** The resource's `keyOf`. */
  readonly key: string;
  readonly before: AnyResource | undefined;
  readonly after: AnyResource | undefined;
}

/** Resources, by `qualified` name. */
type Table = Map<string, AnyResource>;
type Buckets = Map<string, Table>;

let lastId = 0;

export function defineIndex<K extends KindName>(kind: K, keysOf: Index<K>["keysOf"]): Index<K> {
  return { id: ++lastId, kind, keysOf };
}

/** Returns the way to get a fleet's view, which is built when it is first used. */
export function defineView<K extends KindName, V extends View<K>>(
  kind: K,
  create: (tracker: Tracker) => V,
): (fleet: Fleet) => V {
  const views = new WeakMap<Fleet, V>();
  return (fleet) => {
    const view = views.get(fleet) ?? fleet.follow(kind, create(fleet.tracker));
    views.set(fleet, view);
    return view;
  };
}

/**
 * Makes a pure function of the fleet remember its results until something that it read changes.
 * Its callers are woken only if the result then differs, so it also narrows what they depend on.
 */
export function derive<Keys extends string[], T>(
  compute: (fleet: Fleet, ...keys: Keys) => T,
): (fleet: Fleet, ...keys: Keys) => T {
  const id = ++lastId;
  return (fleet, ...keys) => fleet.memos.get(`=${id} ${keys.join(" ")}`, () => compute(fleet, ...keys));
}

function atVersion<R extends AnyResource>(resource: R, resourceVersion: number): R {
  if (resource.metadata.resourceVersion === resourceVersion) return resource;
  return { ...resource, metadata: { ...resource.metadata, resourceVersion } };
}

/** Every resource, in memory, with the time. Reads are tracked, and writes can be undone. It does no I/O. */
export class Fleet {
  readonly tracker = new Tracker();
  readonly memos = new Memos(this.tracker, () => this.onStale());
  /** Called after every write, and when a derived value may have changed. */
  onChange: (change: Change) => void = () => {};
  onStale: () => void = () => {};

  readonly #tables = new Map<KindName, Table>();
  readonly #indexes = new Map<KindName, Map<Index<KindName>, Buckets>>();
  readonly #views = new Map<KindName, View<KindName>[]>();
  readonly #alarms = new Set<number>();
  #nextAlarm = Infinity;
  #undo: Change[] | undefined;

  constructor(
    /** The time, in ms since 1970. Work that must be redone at some time asks `hasReached`. */
    public now: number,
    resources: Iterable<AnyResource> = [],
    /** Rises with every write. */
    public revision = 0,
    readonly programs = new Programs(),
  ) {
    for (const resource of resources) this.#table(resource.kind).set(qualified(resource.metadata), resource);
  }

  get<K extends KindName>(kind: K, name: string, namespace?: string): ResourceOf<K> | undefined {
    this.tracker.read(keyOf({ kind, name, namespace }));
    return this.#table(kind).get(qualified({ name, namespace })) as ResourceOf<K> | undefined;
  }

  /** The resources of a kind, in no fixed order. A change to any of them wakes the reader. */
  list<K extends KindName>(kind: K): ResourceOf<K>[] {
    this.tracker.read(kind);
    return [...this.#table(kind).values()] as ResourceOf<K>[];
  }

  /** In no fixed order. */
  lookup<K extends KindName>(index: Index<K>, key: string): ResourceOf<K>[] {
    this.tracker.read(`#${index.id} ${key}`);
    return [...(this.#buckets(index).get(key)?.values() ?? [])] as ResourceOf<K>[];
  }

  /** Whether `lookup` would find anything. The reader is woken only when that changes. */
  has(index: Index<KindName>, key: string): boolean {
    this.tracker.read(`?${index.id} ${key}`);
    return this.#buckets(index).has(key);
  }

  /** Tells a view of every resource of a kind, and from then on of every write to one. */
  follow<K extends KindName, V extends View<K>>(kind: K, view: V): V {
    for (const resource of this.#table(kind).values()) view.notice(undefined, resource as ResourceOf<K>);
    this.#views.set(kind, [...(this.#views.get(kind) ?? []), view]);
    return view;
  }

  /**
   * The resources that have a key in an index, in no fixed order. The reader is woken only when some resource's
   * keys change, so it must use nothing of them that their keys do not say.
   */
  survey<K extends KindName>(index: Index<K>): ResourceOf<K>[] {
    this.tracker.read(`#${index.id}`);
    return [...new Set([...this.#buckets(index).values()].flatMap((table) => [...table.values()]))] as ResourceOf<K>[];
  }

  everything(): AnyResource[] {
    return [...this.#tables.values()].flatMap((table) => [...table.values()]);
  }

  create<R extends AnyResource>(draft: Draft<R>): R {
    return this.put(this.identify(draft));
  }

  /** Gives a draft the identity that it has if it is the next to be put. */
  identify<R extends AnyResource>(draft: Draft<R>): R {
    const { changedBy, ...written } = draft.metadata;
    const metadata: Metadata = {
      ...written,
      uid: randomUUID(),
      generation: 1,
      resourceVersion: this.revision + 1,
      creationVersion: this.revision + 1,
      creationTimestamp: formatTime(this.now),
      changedBy,
    };
    return { apiVersion: API_VERSION, ...draft, metadata } as unknown as R;
  }

  /** Stores a new version of a resource and returns it. One that is no different is not a write. */
  put<R extends AnyResource>(resource: R): R {
    const name = qualified(resource.metadata);
    const before = this.#table(resource.kind).get(name);
    if (before === resource) return resource;
    if (before && same(before, atVersion(resource, before.metadata.resourceVersion))) return before as R;
    const after = atVersion(resource, ++this.revision);
    this.#write(resource.kind, name, before, after);
    return after;
  }

  delete(resource: AnyResource): void {
    const name = qualified(resource.metadata);
    const before = this.#table(resource.kind).get(name);
    if (!before) return;
    this.revision++;
    this.#write(resource.kind, name, before, undefined);
  }

  /** Runs `work`, and undoes its writes if it throws. */
  transact<T>(work: () => T): T {
    const [outer, undo] = [this.#undo, [] as Change[]];
    this.#undo = undo;
    try {
      const result = work();
      for (const change of undo) outer?.push(change);
      return result;
    } catch (error) {
      this.#undo = undefined;
      this.revert(undo);
      throw error;
    } finally {
      this.#undo = outer;
    }
  }

  /** Undoes the latest changes, which are given in the order in which they were made. */
  revert(changes: readonly Change[]): void {
    for (const { before, after } of changes.toReversed()) {
      const resource = after ?? before;
      if (resource) this.#write(resource.kind, qualified(resource.metadata), after, before);
    }
  }

  /** A copy to try things on. */
  fork(): Fleet {
    return new Fleet(this.now, this.everything(), this.revision, this.programs.fork());
  }

  /** Whether it is `timeMs` yet. If not, the reader is woken then. */
  hasReached(timeMs: number): boolean {
    if (this.now >= timeMs) return true;
    this.tracker.read(`@${timeMs}`);
    this.#alarms.add(timeMs);
    this.#nextAlarm = Math.min(this.#nextAlarm, timeMs);
    return false;
  }

  /** The earliest time that someone has asked about and that has not come. Infinity if there is none. */
  get nextAlarm(): number {
    return this.#nextAlarm;
  }

  advanceTo(nowMs: number): void {
    this.now = nowMs;
    if (nowMs < this.#nextAlarm) return;
    this.#nextAlarm = Infinity;
    for (const time of this.#alarms) {
      if (time <= nowMs) this.tracker.touch(`@${time}`);
      if (time <= nowMs || !this.tracker.isRead(`@${time}`)) this.#alarms.delete(time);
      else this.#nextAlarm = Math.min(this.#nextAlarm, time);
    }
  }

  #write(kind: KindName, name: string, before: AnyResource | undefined, after: AnyResource | undefined): void {
    if (after) this.#table(kind).set(name, after);
    else this.#table(kind).delete(name);
    this.#indexes.get(kind)?.forEach((buckets, index) => {
      const oldKeys = before ? index.keysOf(before) : [];
      const newKeys = after ? index.keysOf(after) : [];
      if (!same(oldKeys, newKeys)) {
        this.tracker.touch(`#${index.id}`);
        for (const key of oldKeys) {
          this.tracker.touch(`#${index.id} ${key}`);
          if (!buckets.get(key)?.delete(name) || buckets.get(key)?.size !== 0) continue;
          buckets.delete(key);
          this.tracker.touch(`?${index.id} ${key}`);
        }
      }
      for (const key of newKeys) {
        if (!buckets.has(key)) this.tracker.touch(`?${index.id} ${key}`);
        buckets.set(key, (buckets.get(key) ?? new Map()).set(name, after));
        this.tracker.touch(`#${index.id} ${key}`);
      }
    });
    for (const view of this.#views.get(kind) ?? []) view.notice(before, after);
    const change = { key: keyOf({ kind, name }), before, after };
    this.tracker.touch(kind);
    this.tracker.touch(change.key);
    this.#undo?.push(change);
    this.onChange(change);
  }

  #table(kind: KindName): Table {
    let table = this.#tables.get(kind);
    if (!table) {
      table = new Map();
      this.#tables.set(kind, table);
    }
    return table;
  }

  /** An index is built when it is first used. */
  #buckets(index: Index<KindName>): Buckets {
    const built = this.#indexes.get(index.kind)?.get(index);
    if (built) return built;
    const buckets: Buckets = new Map();
    for (const [name, resource] of this.#table(index.kind)) {
      for (const key of index.keysOf(resource)) buckets.set(key, (buckets.get(key) ?? new Map()).set(name, resource));
    }
    this.#indexes.set(index.kind, new Map(this.#indexes.get(index.kind)).set(index, buckets));
    return buckets;
  }
}
