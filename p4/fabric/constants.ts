/* The numbers that fabric.p4 and the code around it agree on. */

/** What the fabric adds to a frame between switches: an Ethernet header and NSH. */
export const SHIM_BYTES = 22;
export const ETHERNET_HEADER_BYTES = 14;
export const ETHERNET_MTU = 1500;
/** What a link needs, to carry a full-size frame under the shim. */
export const NEEDED_MTU = ETHERNET_MTU + SHIM_BYTES;

/** Slot 0 is the fabric, whose ports are the switch's own. NFs have slots 1 to MAX_SLOTS. */
export const FABRIC_SLOT = 0;
export const MAX_SLOTS = 126;

/** v1model's ports have nine bits, and the last number means "drop". */
export const LAST_PORT = 510;

export const LAST_PATH_ID = 2 ** 24 - 1;

/** The hash buckets over which a rule splits its flows among replicas. */
export const BUCKETS = 61;

/** Why the fabric dropped a packet, in the order of fabric.p4's `Loss`. The linker adds `throttled`, for packet-ins. */
export const LOSSES = [
  "noRule",
  "toController",
  "digests",
  "looped",
  "tooLong",
  "untrusted",
  "throttled",
  "overMtu",
] as const;
export type Loss = (typeof LOSSES)[number];

/** The `tally` counter starts with eight cells of losses for each slot. Cells for rules follow, and then two for each port. */
export const lossCell = (slot: number, loss: Loss): number => slot * 8 + LOSSES.indexOf(loss);
/** A cell that nothing reads. It is where slot 0's `overMtu` would be, so a frame that comes from no NF is counted only at its port. */
export const SPARE_CELL = 7;
export const FIRST_RULE_CELL = 1024;
export const FIRST_PORT_CELL = 8192;
/** The frames that a port has received, and those that were too long to leave by it. */
export const receivedCell = (port: number): number => FIRST_PORT_CELL + port;
export const overMtuCell = (port: number): number => FIRST_PORT_CELL + 512 + port;

/** A switch tells its captures apart by so many numbers. Each has a cell for the frames that it is offered. */
export const TAP_NUMBERS = 16;
export const offeredCell = (tap: number): number => FIRST_PORT_CELL + 1024 + tap;
/** The frames that one capture may copy in a second, and at once. */
export const [CAPTURE_RATE, CAPTURE_BURST] = [2000, 1024];
/** A capture that samples takes at least one frame in two to this power. */
export const MAX_HALVINGS = 16;

/** What a resident's names start with, in a linked pipeline. */
export const residentPrefix = (slot: number): string => `slot${slot}.`;

/** Whether a rule's test is of an address inside ARP or neighbour discovery, which the fabric of release 551445d cannot see. */
export const testsResolution = ({ field = "" }: { field?: string }): boolean =>
  ["arpSpa", "arpTpa", "ndTarget"].includes(field);
