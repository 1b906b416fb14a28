/* The numbers that the agent picks for things on its switch. They are stored, so a restart changes none. */

export const REPLICATION_IDS = 32767;
export const ECMP_GROUPS = 65536;

/** Numbers from 0, by key. */
export interface Allocation {
  readonly next: number;
  readonly ids: Readonly<Record<string, number>>;
}

/** The numbers that an agent has given out. The field names are keys in its stored state, so they cannot change. */
export interface Numbering {
  /** Pairs of counter cells, by the keys of rule-cells.ts. */
  readonly tallies: Allocation;
  /** ECMP groups, by `ecmpKey`. */
  readonly spreads: Allocation;
  /** The switch's multicast groups and clone sessions, by the keys of replication.ts. */
  readonly replication: Allocation;
  /** How many of them each resident has been given, by its uid. */
  readonly grants?: Readonly<Record<string, { readonly groups: number; readonly sessions: number }>> | undefined;
}

const UNUSED: Allocation = { next: 0, ids: {} };
export const NO_NUMBERS: Numbering = { tallies: UNUSED, spreads: UNUSED, replication: UNUSED };

/**
 * Numbers `keys` below `size`, keeping the numbers that they have, and returns `previous` itself if
 * nothing changes. It cycles through the range, and never hands out a number in the step that frees it,
 * when the switch still uses it. Keys for which there is no room get none.
 */
export function allocate(previous: Allocation, keys: Iterable<string>, size: number): Allocation {
  const taken = new Set(Object.values(previous.ids));
  const before = taken.size;
  const ids = new Map<string, number>();
  let { next } = previous;
  for (const key of new Set(keys)) {
    const kept = idIn(previous, key);
    if (kept !== undefined) ids.set(key, kept);
    else if (taken.size < size) {
      while (taken.has(next)) next = (next + 1) % size;
      ids.set(key, next);
      taken.add(next);
      next = (next + 1) % size;
    }
  }
  return taken.size === before && ids.size === before ? previous : { next, ids: Object.fromEntries(ids) };
}

export function idIn({ ids }: Allocation, key: string): number | undefined {
  return Object.hasOwn(ids, key) ? ids[key] : undefined;
}
