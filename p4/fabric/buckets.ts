import { createHash } from "node:crypto";
import { BUCKETS } from "./constants.ts";

/* A set of buckets is a mask, with bucket 0 as the lowest bit. */

export const ALL_BUCKETS = (1n << BigInt(BUCKETS)) - 1n;

export const bucketMask = (bucket: number): bigint => 1n << BigInt(bucket);

/** The buckets of a mask, lowest first. */
export function bucketsIn(mask: bigint): number[] {
  const buckets: number[] = [];
  for (let rest = mask, bucket = 0; rest > 0n; rest >>= 1n, bucket++) if (rest & 1n) buckets.push(bucket);
  return buckets;
}

/**
 * The replica of each bucket, by rendezvous hashing. It depends on the replicas' names alone, so every
 * switch agrees, and a replica that comes or goes moves only its own share of the flows. There must be a replica.
 */
export function hashBuckets<Replica>(replicas: readonly Replica[], nameOf: (replica: Replica) => string): Replica[] {
  const scored = replicas.map((replica) => ({
    replica,
    scores: createHash("shake128", { outputLength: 6 * BUCKETS })
      .update(nameOf(replica))
      .digest(),
  }));
  return Array.from({ length: BUCKETS }, (_, bucket) => {
    const scoreOf = ({ scores }: { scores: Buffer }): number => scores.readUIntBE(6 * bucket, 6);
    return scored.reduce((best, each) => (scoreOf(each) > scoreOf(best) ? each : best)).replica;
  });
}
