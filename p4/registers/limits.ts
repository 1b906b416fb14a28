/** The most that an NF's registers may declare, in bits, for its state to be carried: 32 MiB. */
export const MAX_CARRIED_BITS = 2 ** 28;

/** Named in its Description by an agent that can reach registers, take part in transfers and obey a Leg's `buckets`. */
export const STATE_FEATURE = "state";
