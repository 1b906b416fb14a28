import type { CapturedFrame } from "../../proto/gen/p4fleet/v1/capture_pb.ts";

/* The classic capture format, version 2.4, with times in microseconds. */

const MAGIC = 0xa1b2c3d4;
const VERSION = (4 << 16) | 2;
const SNAP_BYTES = 262_144;
const ETHERNET = 1;

function words(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [at, value] of values.entries()) bytes.writeUInt32LE(value, 4 * at);
  return bytes;
}

export const PCAP_HEADER = words(MAGIC, VERSION, 0, 0, SNAP_BYTES, ETHERNET);

export function pcapRecord({ frame, timeUs }: CapturedFrame): Buffer {
  const [seconds, micros] = [Number(timeUs / 1_000_000n), Number(timeUs % 1_000_000n)];
  return Buffer.concat([words(seconds, micros, frame.length, frame.length), frame]);
}
