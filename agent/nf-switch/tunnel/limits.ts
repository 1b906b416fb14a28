/* The bounds that `port-forward` keeps to, and that the agent enforces. */

/** Calls that have no result yet, on one tunnel. */
export const MAX_CALLS = 8;
/** Clients' streams on one tunnel. */
export const MAX_STREAMS = 32;

/** A Write or a Read is cut into slices, so that none holds up the agent for long. */
export const MAX_SLICE_ITEMS = 1000;
/** Also the limit on one update, one query or one stream message. */
export const MAX_SLICE_BYTES = 256 << 10;

/*
 * Each stream has a window in each direction: its sender stops when this many bytes have not been credited. So a client
 * that floods is made to wait, one that does not read loses packets at the agent, and the tunnel flows on for others.
 */
export const TO_AGENT_WINDOW_BYTES = 64 << 10;
export const TO_CLIENT_WINDOW_BYTES = 1 << 20;

/** What a message uses of a window. Even an empty one takes memory. */
export const costOf = (message: Uint8Array): number => message.length + 64;

/** Credit is saved up, to a quarter of the window, so that few frames carry it. */
export const isWorthCrediting = (bytes: number, windowBytes: number): boolean => bytes >= windowBytes / 4;
