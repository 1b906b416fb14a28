import { type Chunk, type Entries, type Item, type Items, indexItems } from "./section.ts";

/** The edits are copied for each version, so past this many a new base is cheaper. */
const MAX_EDITS = 4096;

/**
 * One version of a config's items. Successive versions share one index and keep only their edits of it, so making the
 * next, and finding how two differ, costs as much as the chunks that changed.
 */
class ConfigItems implements Items {
  private constructor(
    private readonly chunks: ReadonlySet<Chunk>,
    private readonly base: ReadonlyMap<string, Item>,
    /** Undefined stands for a removal. */
    private readonly edits: ReadonlyMap<string, Item | undefined>,
    /** Whether some identity is there twice, so that removing one item may uncover another. */
    private readonly hasRepeats: boolean,
  ) {}

  static of(chunks: readonly Chunk[]): ConfigItems {
    const items = chunks.flatMap((chunk) => chunk.items);
    const base = indexItems(items);
    return new ConfigItems(new Set(chunks), base, new Map(), base.size < items.length);
  }

  /** The version that has `chunks`. */
  next(chunks: readonly Chunk[]): ConfigItems {
    const wanted = new Set(chunks);
    const come = chunks.filter((chunk) => !this.chunks.has(chunk)).flatMap(({ items }) => items);
    if (this.hasRepeats || wanted.size < chunks.length || 2 * come.length > this.base.size)
      return ConfigItems.of(chunks);
    const gone = indexItems([...this.chunks].filter((chunk) => !wanted.has(chunk)).flatMap(({ items }) => items));
    const edits = new Map(this.edits);
    for (const item of come) {
      const old = gone.get(item.identity);
      if (!old && (edits.has(item.identity) ? edits : this.base).get(item.identity)) return ConfigItems.of(chunks);
      gone.delete(item.identity);
      if (old?.content !== item.content) edits.set(item.identity, item);
    }
    for (const identity of gone.keys()) edits.set(identity, undefined);
    return edits.size > MAX_EDITS ? ConfigItems.of(chunks) : new ConfigItems(wanted, this.base, edits, false);
  }

  get(identity: string): Item | undefined {
    return (this.edits.has(identity) ? this.edits : this.base).get(identity);
  }

  has(identity: string): boolean {
    return this.get(identity) !== undefined;
  }

  *values(): Generator<Item> {
    for (const item of this.base.values()) if (!this.edits.has(item.identity)) yield item;
    for (const item of this.edits.values()) if (item) yield item;
  }

  changedSince(other: Items): string[] | undefined {
    if (!(other instanceof ConfigItems) || other.base !== this.base) return undefined;
    const edited = new Set([...other.edits.keys(), ...this.edits.keys()]);
    return [...edited].filter((identity) => other.get(identity) !== this.get(identity));
  }
}

/** A resident's entries. `earlier` is what this last returned for the resident, with which the result shares its index. */
export const joinChunks = (chunks: readonly Chunk[], earlier?: Entries): Entries => ({
  items: earlier?.items instanceof ConfigItems ? earlier.items.next(chunks) : ConfigItems.of(chunks),
  replications: chunks.flatMap(({ replications }) => replications),
  registers: chunks.flatMap(({ registers }) => registers),
});
