import type { Weigher } from "../framework.ts";

/** Prefers the target whose disks are measured to be least busy. */
export const idleDisk: Weigher = () => (target) => 1 - target.usage.diskIO;
