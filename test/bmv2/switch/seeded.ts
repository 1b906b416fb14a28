/** Repeatable random choices, by xorshift. */
export function seeded(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  const below = (limit: number): number => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * limit);
  };
  const pick = <T>(items: readonly T[]): T => items[below(items.length)];
  /** Leans towards the values at which arithmetic goes wrong. */
  const byte = (): number => (below(2) ? below(256) : pick([0, 0, 1, 0x7f, 0x80, 0xff, 0xff]));
  return { below, pick, bytes: (length: number) => Buffer.from(Array.from({ length }, byte)) };
}
