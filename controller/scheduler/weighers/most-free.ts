import type { Weigher } from "../framework.ts";

/** Prefers the target with the most left of one resource, as Nova's weighers do. One with no limit has the most. */
export const mostFree =
  (key: string): Weigher =>
  (_nf, candidates) => {
    const most = candidates.reduce((max, { free }) => Math.max(max, free.get(key) ?? 0), 0);
    return (target) => target.free.get(key) ?? 2 * most + 1;
  };
