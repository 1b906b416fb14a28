import type { Filter } from "../framework.ts";

/** Keeps an NF to the target that its user has named. */
export const namedTarget: Filter = ({ pinnedTo }) => {
  if (pinnedTo === undefined) return undefined;
  const refusal = `is not the named target ${pinnedTo}`;
  return (target) => (target.name === pinnedTo ? undefined : refusal);
};
