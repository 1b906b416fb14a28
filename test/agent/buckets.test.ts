import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { legsByBucket } from "../../agent/fabric/steering.ts";
import { LegSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";

const replicasBy = (masks) =>
  legsByBucket(Object.entries(masks).map(([replica, buckets]) => create(LegSchema, { replica, buckets }))).map(
    ({ replica }) => replica,
  );

test("a bucket goes to the leg that owns it, and by the hash if none does", () => {
  const hashed = replicasBy({ a: 0n, b: 0n });
  const owned = replicasBy({ a: 0xffn, b: 0xff00n | (1n << 60n) });
  expect(new Set(hashed.slice(0, 8)).size).toBe(2);
  expect(owned).toEqual([..."aaaaaaaabbbbbbbb", ...hashed.slice(16, 60), "b"]);
});
