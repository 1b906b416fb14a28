/** The most that an NF's registers may declare, in bits, for its state to be carried: 32 MiB. */
export const MAX_CARRIED_BITS = 2 ** 28;

/** Named in its Description by an agent that knows of state: it obeys a Leg's `buckets`, and flushes paths. */
export const STATE_FEATURE = "state";

/** Named by an agent that can also carry registers: its driver has a channel, and its CPU port is not known to fail. */
export const CARRY_FEATURE = "carry";

/** Named by an agent that keeps what NFs' own controllers write, and can take that over from another agent. */
export const WRITTEN_FEATURE = "written";

/** Named by an agent that can link a program that calls `truncate`. */
export const TRUNCATE_FEATURE = "truncate";

/** Named by an agent that measures the rates of its metered rules. */
export const RATES_FEATURE = "rates";

/** Named by an agent that can keep a standby's checkpoints. */
export const STANDBY_FEATURE = "standby";

/** Named by an agent whose switch runs a fabric with detours, and answers on its CPU port. */
export const DETOUR_FEATURE = "detours";

/** Named by an agent whose switch runs a fabric that sees the addresses inside ARP and neighbour discovery. */
export const RESOLUTION_FEATURE = "resolution";

/** Named by an agent that knows of captures. It says itself why its switch cannot make one. */
export const CAPTURE_FEATURE = "capture";

export const FEATURES: readonly string[] = [
  STATE_FEATURE,
  CARRY_FEATURE,
  WRITTEN_FEATURE,
  TRUNCATE_FEATURE,
  RATES_FEATURE,
  STANDBY_FEATURE,
  DETOUR_FEATURE,
  RESOLUTION_FEATURE,
  CAPTURE_FEATURE,
];
