import type { ActionCall, KeyMatch, ResolvedTable, TableKey } from "../../json/program.ts";
import { identifyEntry, maskOf } from "../../json/resolve-table.ts";
import { isNarrow } from "./fields.ts";
import type { Meter } from "./meter.ts";
import type { Scalar } from "./packet.ts";
import { Slots } from "./slots.ts";

export interface Call extends ActionCall {
  /** The arguments as compiled code reads them. */
  values: Scalar[];
}

export interface Entry {
  readonly match: readonly KeyMatch[];
  /** The lowest wins. */
  readonly priority: number;
  /** A selector chooses among several. An action profile shares the array, and edits it in place. */
  calls: readonly Call[];
  packets: number;
  bytes: number;
  meter: Meter | undefined;
  /** Kept only in a table with idle timeouts. */
  hitAtUs: number;
}

interface Stored extends Entry {
  slot: number;
  /** The lowest wins, and then the lowest slot. */
  rank: number;
  group: MaskGroup;
  /** The key's words under the group's masks. */
  words: Int32Array;
  ranges: { at: number; low: Uint32Array; high: Uint32Array }[];
}

/** The entries that look at the same bits of the key, by a hash of those bits. */
interface MaskGroup {
  name: string;
  masks: Int32Array;
  /** Each bucket is in the order of winning. */
  buckets: Map<number, Stored[]>;
  /** No entry of the group has a lower rank. */
  bestRank: number;
}

export function prepareCall({ action, args }: ActionCall): Call {
  const values = action.parameters.map((range, at) => (isNarrow(range) ? Number(args[at]) : (args[at] ?? 0n)));
  return { action, args, values };
}

/** How many 32-bit words a key takes. The most significant comes first. */
export const wordsIn = (key: TableKey): number => Math.ceil(key.width / 32);

/**
 * A table of any match kind, searched by tuple space: one hash lookup for each distinct mask, in
 * the order of the best entry that each might hold. Ranges are checked within a bucket.
 */
export class MatchTable {
  /** Compiled code puts the packet's key here before `lookup`. */
  readonly key: Int32Array;
  defaultCall: Call | undefined;
  private readonly byIdentity = new Map<string, Stored>();
  private readonly slots = new Slots<Stored>();
  private readonly groupsByName = new Map<string, MaskGroup>();
  private searchOrder: MaskGroup[] | undefined;

  constructor(readonly definition: ResolvedTable) {
    this.key = new Int32Array(definition.keys.reduce((sum, key) => sum + wordsIn(key), 0));
    this.resetDefault();
    for (const { match, priority, call } of definition.entries ?? []) this.add(match, priority, [prepareCall(call)]);
  }

  get size(): number {
    return this.byIdentity.size;
  }

  resetDefault(): void {
    this.defaultCall = this.definition.defaultCall && prepareCall(this.definition.defaultCall);
  }

  entries(): Entry[] {
    return this.slots.all();
  }

  find(match: readonly KeyMatch[], priority: number): Entry | undefined {
    return this.byIdentity.get(identifyEntry(this.definition.keys, match, priority));
  }

  /** The table must not hold such an entry already. */
  add(match: readonly KeyMatch[], priority: number, calls: readonly Call[]): Entry {
    const { keys, prioritised } = this.definition;
    const [masks, words] = [new Int32Array(this.key.length), new Int32Array(this.key.length)];
    const ranges: Stored["ranges"] = [];
    let rank = priority;
    let at = 0;
    for (const [position, key] of keys.entries()) {
      const own = match[position];
      if (own?.kind === "range") {
        ranges.push({ at, low: split(own.low & key.mask, key), high: split(own.high, key) });
      } else if (own) {
        const mask = maskOf(key, own) & key.mask;
        masks.set(split(mask, key), at);
        words.set(split(own.value & mask, key), at);
        if (own.kind === "lpm" && !prioritised) rank = -own.prefixLength;
      }
      at += wordsIn(key);
    }
    const group = this.groupFor(masks, rank);
    const entry = this.slots.add((slot) => {
      return {
        match,
        priority,
        calls,
        packets: 0,
        bytes: 0,
        meter: undefined,
        hitAtUs: 0,
        slot,
        rank,
        group,
        words,
        ranges,
      };
    });
    const hash = hashOf(words, masks);
    const bucket = group.buckets.get(hash) ?? [];
    bucket.splice(bucket.findLastIndex((other) => beats(other, entry)) + 1, 0, entry);
    group.buckets.set(hash, bucket);
    this.byIdentity.set(identifyEntry(keys, match, priority), entry);
    return entry;
  }

  remove({ match, priority }: Entry): void {
    const identity = identifyEntry(this.definition.keys, match, priority);
    const entry = this.byIdentity.get(identity);
    if (!entry) return;
    this.byIdentity.delete(identity);
    this.slots.free(entry.slot);
    const { buckets, masks, name } = entry.group;
    const hash = hashOf(entry.words, masks);
    const bucket = buckets.get(hash) ?? [];
    bucket.splice(bucket.indexOf(entry), 1);
    if (bucket.length === 0) buckets.delete(hash);
    if (buckets.size > 0) return;
    this.groupsByName.delete(name);
    this.searchOrder = undefined;
  }

  lookup(): Entry | undefined {
    this.searchOrder ??= [...this.groupsByName.values()].sort((a, b) => a.bestRank - b.bestRank);
    let best: Stored | undefined;
    for (const { masks, buckets, bestRank } of this.searchOrder) {
      if (best !== undefined && best.rank < bestRank) break;
      const bucket = buckets.get(hashOf(this.key, masks));
      if (bucket === undefined) continue;
      for (const entry of bucket) {
        if (!matches(entry, this.key)) continue;
        if (best === undefined || beats(entry, best)) best = entry;
        break;
      }
    }
    return best;
  }

  private groupFor(masks: Int32Array, rank: number): MaskGroup {
    const name = masks.join();
    const group = this.groupsByName.get(name) ?? { name, masks, buckets: new Map(), bestRank: Infinity };
    this.groupsByName.set(name, group);
    if (rank < group.bestRank) {
      group.bestRank = rank;
      this.searchOrder = undefined;
    }
    return group;
  }
}

function split(value: bigint, key: TableKey): Uint32Array {
  const words = new Uint32Array(wordsIn(key));
  for (let at = words.length - 1, rest = value; at >= 0; at--, rest >>= 32n) words[at] = Number(rest & 0xffffffffn);
  return words;
}

/** Thirty bits, which V8 keeps unboxed. */
function hashOf(words: Int32Array, masks: Int32Array): number {
  let hash = 0;
  for (let at = 0; at < masks.length; at++) {
    hash = Math.imul(hash ^ ((words[at] ?? 0) & (masks[at] ?? 0)), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash & 0x3fffffff;
}

function beats(entry: Stored, other: Stored): boolean {
  return entry.rank < other.rank || (entry.rank === other.rank && entry.slot < other.slot);
}

function matches({ words, ranges, group: { masks } }: Stored, key: Int32Array): boolean {
  for (let at = 0; at < masks.length; at++) if (((key[at] ?? 0) & (masks[at] ?? 0)) !== words[at]) return false;
  for (const { at, low, high } of ranges) if (order(key, at, low) < 0 || order(key, at, high) > 0) return false;
  return true;
}

function order(key: Int32Array, start: number, bound: Uint32Array): number {
  for (let at = 0; at < bound.length; at++) {
    const difference = ((key[start + at] ?? 0) >>> 0) - (bound[at] ?? 0);
    if (difference !== 0) return difference;
  }
  return 0;
}
