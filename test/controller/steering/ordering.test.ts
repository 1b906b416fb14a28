import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isCurrentlyTrue } from "../../../resources/conditions.ts";
import { chain, deployment, endpoint, link, manifest, nf, rule } from "../../support/manifests.ts";
import { SimulatedFleet } from "./simulated-fleet.ts";

const LINKS = [
  ["s1:11", "s2:11"],
  ["s2:12", "s3:12"],
  ["s1:13", "s3:13"],
];
const RUNS = Number(process.env.P4FLEET_RUNS ?? 12);
const ENDPOINTS = [endpoint("h1", "s1:1"), endpoint("h2", "s3:1")];
const graph = (functions, more = {}) =>
  manifest("ServiceGraph", "g", { functions, chain: ["h1", ...Object.keys(functions), "h2"], ...more });
const WIRE = { p4File: "builtin:wire" };
const FIREWALL = { p4File: "builtin:firewall" };

const recreated = (spec) => ["a", "b"].map((name) => deployment(name, 1, spec, { strategy: { type: "Recreate" } }));

/** Goes from `before` to `after` in many orders. On the way a packet may meet only the `allowed` fates. */
async function inAnyOrder({ before = [], after, allowed, fields, finally: last }) {
  const property = fc.asyncProperty(fc.infiniteStream(fc.nat(100)), async (choices) => {
    const simulated = new SimulatedFleet(["s1", "s2", "s3"], LINKS);
    const pick = () => choices.next().value;
    const fates = () => [...new Set(simulated.fates("s1", 0, 1, fields))];
    simulated.apply(ENDPOINTS, before.flat());
    await simulated.settle(pick);
    simulated.apply(...after);
    await simulated.settle(pick, () => expect([...allowed, last]).toEqual(expect.arrayContaining(fates())));

    expect(fates()).toEqual([last]);
    const waiting = simulated.fleet
      .everything()
      .filter(
        (each) => each.status?.conditions && !(isCurrentlyTrue(each, "Ready") || each.kind.endsWith("ReplicaSet")),
      );
    expect(waiting).toEqual([]);
    expect(
      simulated.fleet.list("FlowRule").filter(({ status }) => status.spareLegs || status.phase !== "Active"),
    ).toEqual([]);
  });
  await fc.assert(property, { seed: 7, numRuns: RUNS, endOnFailure: true });
}

describe("whatever the order in which switches take their Assignments", () => {
  test("a new graph drops packets until it carries them through all of its functions", () =>
    inAnyOrder({
      after: [graph({ a: { ...WIRE, targetName: "s1" }, b: { ...WIRE, targetName: "s2" } })],
      allowed: ["dropped", "g-a dropped", "g-a g-b dropped"],
      finally: "g-a g-b s3:1",
    }));

  test("packets of a new rule never slip into the lower one that came with it", () =>
    inAnyOrder({
      after: [
        nf("fw", { targetName: "s2" }),
        rule("web", "h1", "fw:in", { priority: 1, tosBits: 4 }),
        chain("h1", "h2"),
        rule("on", "fw:out", "h2"),
      ],
      fields: { isIp: 1, tosBits: 4 },
      allowed: ["dropped", "fw dropped"],
      finally: "fw s3:1",
    }));

  test("a new path loses nothing", () =>
    inAnyOrder({
      before: [chain("h1", "h2")],
      after: [link("l2", "s1:13", "s3:13", { bandwidth: "1Mbps" })],
      allowed: [],
      finally: "s3:1",
    }));

  test("a hop inserted by editing a rule loses nothing", () =>
    inAnyOrder({
      before: [chain("h1", "h2")],
      after: [nf("w", { targetName: "s2" }), chain("h1", "w", "h2")],
      allowed: ["s3:1"],
      finally: "w s3:1",
    }));

  test("two hops inserted by a higher rule lose nothing", () =>
    inAnyOrder({
      before: [chain("h1", "h2")],
      after: [
        nf("a", { targetName: "s2" }),
        nf("b", { targetName: "s1" }),
        rule("detour", "h1", "a:in", { priority: 1 }),
        chain("h1", "a", "b", "h2").slice(1),
      ],
      allowed: ["s3:1"],
      finally: "a b s3:1",
    }));

  test("a rolling update loses nothing", () =>
    inAnyOrder({
      before: [deployment("w", 2), chain("h1", "w", "h2")],
      after: [deployment("w", 2, FIREWALL)],
      allowed: [],
      finally: "w s3:1",
    }));

  test("two functions of a graph that are updated at once lose nothing", () =>
    inAnyOrder({
      before: [graph({ a: { ...WIRE, targetName: "s2" }, b: WIRE })],
      after: [graph({ a: FIREWALL, b: { ...FIREWALL, targetName: "s2" } })],
      allowed: [],
      finally: "g-a g-b s3:1",
    }));

  test("two functions that are both recreated come back", () =>
    inAnyOrder({
      before: [recreated(WIRE), chain("h1", "a", "b", "h2"), rule("b-a", "b:in", "a:out")],
      after: recreated(FIREWALL),
      allowed: ["dropped", "a dropped", "a b dropped", "lost at s1", "lost at s2", "lost at s3"],
      finally: "a b s3:1",
    }));

  test("a function inserted into a graph loses nothing", () =>
    inAnyOrder({
      before: [graph({ a: WIRE })],
      after: [graph({ a: WIRE, b: { ...WIRE, targetName: "s2" } })],
      allowed: ["g-a s3:1"],
      finally: "g-a g-b s3:1",
    }));
});
