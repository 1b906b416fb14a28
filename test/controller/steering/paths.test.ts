import { expect, test } from "vitest";
import { findPath } from "../../../controller/routing/router.ts";
import { withStatus } from "../../../resources/conditions.ts";
import { SimulatedFleet } from "./simulated-fleet.ts";

/** From `a` to `z`: straight over l0, by `m` over l1 and l2, or by `n` over l3 and l4. */
const LINKS = [
  ["a:1", "z:1"],
  ["a:2", "m:1"],
  ["m:2", "z:2"],
  ["a:3", "n:1"],
  ["n:2", "z:3"],
];
const STRAIGHT = [{ out: 1, to: "z", in: 1 }];
const BY_M = [
  { out: 2, to: "m", in: 1 },
  { out: 2, to: "z", in: 2 },
];

test("traffic on a cut path takes the detour that is laid already, and only then the one that is booked", () => {
  const { fleet } = new SimulatedFleet(["a", "m", "n", "z"], LINKS);
  fleet.put(withStatus(fleet.get("Link", "l0"), { phase: "Down" }));
  const via = (...laid) => findPath(fleet, "a", "z", { booked: ["l3", "l4"], laid })?.[0]?.to;

  expect(via(STRAIGHT, BY_M)).toBe("m");
  expect(via(BY_M, STRAIGHT)).toBe("n");
  expect(via(STRAIGHT)).toBe("n");
});
