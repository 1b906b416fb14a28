import type { Weigher } from "../framework.ts";

/** Saves Dedicated targets for the NFs that fit nothing else. */
export const sharedFirst: Weigher = (_nf, candidates) =>
  candidates.some(({ mode }) => mode === "Dedicated") ? (target) => Number(target.mode !== "Dedicated") : undefined;
