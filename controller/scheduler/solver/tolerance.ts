/** Forgives rounding when amounts are added up against a limit, so that three thirds fit in a whole. */
export const SLACK = 1e-9;

const RELATIVE = 1e-10;

/** The cutoff that admits only what is cheaper than `cost` by more than rounding. */
export const justBelow = (cost: number): number => cost * (1 - RELATIVE) - SLACK;

/** The cutoff that admits whatever ties with `cost`. */
export const justAbove = (cost: number): number => cost * (1 + RELATIVE) + SLACK;
