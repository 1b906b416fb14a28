import type { Weigher } from "../framework.ts";

/** Prefers the target with the least mean load. */
export const leastLoad: Weigher = () => (target) => 1 - target.load;
