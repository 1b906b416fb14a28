import type { Filter } from "../framework.ts";

const BUSY = 0.9;

/** Keeps NFs off a target whose disks are measured to be nearly always busy. */
export const ioOps: Filter = (_nf, { fleet }) => {
  // Usage changes all the time, so it wakes only the NFs that have read the targets for it.
  fleet.list("P4Target");
  return (target) => (target.usage.diskIO > BUSY ? `has diskIO above ${BUSY}` : undefined);
};
