import { createHash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { BUCKETS } from "../../p4/fabric/constants.ts";
import { type Leg, LegSchema, type Rule } from "../../proto/gen/p4fleet/v1/agent_pb.ts";

/**
 * The leg of each bucket, by rendezvous hashing. It depends on the replicas' names alone, so every
 * switch agrees, and a replica that comes or goes moves only its own share of the flows.
 */
export function legsByBucket(legs: readonly Leg[]): Leg[] {
  const scored = legs.map((leg) => ({
    leg,
    scores: createHash("shake128", { outputLength: 6 * BUCKETS })
      .update(leg.replica)
      .digest(),
  }));
  return Array.from({ length: BUCKETS }, (_, bucket) => {
    const scoreOf = ({ scores }: { scores: Buffer }): number => scores.readUIntBE(6 * bucket, 6);
    return scored.reduce((best, each) => (scoreOf(each) > scoreOf(best) ? each : best)).leg;
  });
}

/** Names a rule's ECMP group by its legs. New legs get a new group, and the rule flips to it in one write. */
export function ecmpKey({ uid, legs }: Rule): string {
  const hash = createHash("sha256");
  for (const leg of legs) hash.update(toBinary(LegSchema, leg));
  return `${uid} ${hash.digest("base64url").slice(0, 16)}`;
}
