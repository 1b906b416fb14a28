/** Lowest first, by the first key and then the next. Equals keep their order. */
export function sortedBy<T>(items: readonly T[], keysOf: (item: T) => readonly number[]): T[] {
  return items
    .map((item) => ({ item, keys: keysOf(item) }))
    .sort((a, b) => a.keys.reduce((order, key, at) => order || key - (b.keys[at] ?? 0), 0))
    .map(({ item }) => item);
}
