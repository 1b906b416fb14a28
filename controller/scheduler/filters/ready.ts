import type { Filter } from "../framework.ts";

/** Keeps an NF off a target that is not known to work. */
export const ready: Filter = () => (target) => (target.isReady ? undefined : "is not Ready");
