/** A field's value: a number when all of its range is safe as one, and otherwise a bigint. */
export type Scalar = number | bigint;

/** What the switch knows about a packet besides its fields. Actions leave their requests here. */
export interface Packet {
  /** The frame as it was when the pass began. It is never written to. */
  bytes: Uint8Array;
  /** Where the bytes that the parser left alone begin. */
  payloadAt: number;
  /** What egress sees as packet_length, which follows the headers that actions add and remove. */
  length: number;
  /** What counters and meters charge. */
  chargedBytes: number;
  truncateTo: number;
  /** NO_SESSION without a clone. */
  session: number;
  cloneList: number;
  /** A list's id, or 0 without such a request. */
  digest: number;
  resubmit: number;
  recirculate: number;
  exited: boolean;
  parserError: number;
  checksumError: number;
}

export const NO_SESSION = -1;
const WHOLE = 2 ** 30 - 1;

/** A packet with no requests. */
export function createPacket(bytes: Uint8Array, payloadAt: number, length: number, chargedBytes: number): Packet {
  return {
    bytes,
    payloadAt,
    length,
    chargedBytes,
    truncateTo: WHOLE,
    session: NO_SESSION,
    cloneList: 0,
    digest: 0,
    resubmit: 0,
    recirculate: 0,
    exited: false,
    parserError: 0,
    checksumError: 0,
  };
}

/** Ends a packet where BMv2 would abort or hang. It is no Error, since a flood of them must not pay for stacks. */
export class Fault {
  constructor(readonly reason: string) {}
}

export function fault(reason: string): never {
  throw new Fault(reason);
}
