import type { Weigher } from "../framework.ts";

/** Prefers the target with the least mean load. */
export const leastLoad: Weigher = () => (target) => 1 - target.load;

/** Prefers the target whose disks are measured to be least busy. */
export const idleDisk: Weigher = () => (target) => 1 - target.usage.diskIO;

/** Prefers the target with the most left of one resource, as Nova's weighers do. One with no limit has the most. */
export const mostFree =
  (key: string): Weigher =>
  (_nf, candidates) => {
    const most = candidates.reduce((max, { free }) => Math.max(max, free.get(key) ?? 0), 0);
    return (target) => target.free.get(key) ?? 2 * most + 1;
  };
