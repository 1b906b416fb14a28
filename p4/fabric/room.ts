/** How many entries each of fabric.p4's tables holds. `sessions` stands for both tables of clone sessions. */
export const FABRIC_TABLES = {
  rules: 4096,
  arrivals: 4096,
  detours: 2048,
  buckets: 16384,
  exits: 1024,
  groups: 1024,
  sessions: 1024,
} as const;

/** A resident's `cpuPort`, and the two usual ones. Each takes an entry of `rules` and of `exits`. */
export const CONTROLLER_PORTS_EACH = 3;

/**
 * Whether one tenant may hold `held` of something that then has `free` left. This is the dynamic threshold of a switch's
 * shared buffer: a tenant stops at seven eighths of what the others leave, so a smaller one always finds some room.
 */
export const isWithinShare = (held: number, free: number): boolean => held <= 7 * free;
