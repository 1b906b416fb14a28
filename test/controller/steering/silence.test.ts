import { describe, expect, test } from "vitest";
import { conditionOf, isCurrentlyTrue } from "../../../resources/conditions.ts";
import { seeded } from "../../bmv2/switch/seeded.ts";
import { chain, deployment, endpoint, manifest, rule } from "../../support/manifests.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "../transfers/stateful-fleet.ts";
import { SimulatedFleet } from "./simulated-fleet.ts";

const NAMES = ["s1", "s2", "s3", "s4"];
const MESH = NAMES.flatMap((a, i) => NAMES.slice(0, i).map((b, j) => [`${a}:1${j}`, `${b}:1${i}`]));
const SEEDS = [0, 1];

const cordon = (...names) => NAMES.map((name) => manifest("P4Target", name, { unschedulable: names.includes(name) }));
const graph = (functions) => manifest("ServiceGraph", "g", { functions, chain: ["h1", "a", "b", "h2"] });
const A = { p4File: "builtin:wire", replicas: 2, targetSelector: { half: "near" } };
const B = { p4File: "builtin:wire", targetSelector: { half: "far" } };
const FIREWALL = { p4File: "builtin:firewall" };

const get = (world, kind, name) => world.fleet.get(kind, name, "default");
const placesOf = (world, prefix) =>
  world.fleet
    .list("NetworkFunction")
    .flatMap(({ metadata, status }) => (metadata.name.startsWith(prefix) ? status.placement?.target : []))
    .sort();
const problemOf = (world, kind, name) => conditionOf(get(world, kind, name), "Ready").message;
/** Every fate of a packet from h1, and of one from h2. */
const fatesOf = (world) => [...new Set([...world.fates("s1", 0, 1), ...world.fates("s4", 0, 1)])];
const THROUGH_BOTH = ["g-a g-b s4:1", "g-b g-a s1:1"];

/** Function `a` is on s1 and s2, or else on s2 alone, and `b` is on s3. h1 is on s1, and h2 on s4. */
async function running(replicas = 2) {
  const world = new SimulatedFleet(NAMES, MESH);
  const target = (name, unschedulable) =>
    manifest("P4Target", name, { unschedulable }, { labels: { half: name < "s3" ? "near" : "far" } });
  world.apply(NAMES.map((name) => target(name, name === "s1" || name === "s4")));
  world.apply(endpoint("h1", "s1:1"), endpoint("h2", "s4:1"), graph({ a: { ...A, replicas: 1 }, b: B }));
  await world.settle();
  world.apply(NAMES.map((name) => target(name, false)));
  world.apply(graph({ a: { ...A, replicas }, b: B }));
  await world.settle();
  expect([placesOf(world, "g-a"), placesOf(world, "g-b")]).toEqual([["s1", "s2"].slice(-replicas), ["s3"]]);
  return world;
}

function inOrder(world, seed, check) {
  const { below } = seeded(seed);
  return world.settle(() => below(60), check);
}

async function expectAtRest(world) {
  await world.settle();
  const rules = world.fleet.list("FlowRule");
  expect(
    rules.filter((each) => each.status.awaited || each.status.spareLegs || !isCurrentlyTrue(each, "Ready")),
  ).toEqual([]);
}

describe("while the agent of s2 is silent", () => {
  test("nothing changes by itself", async () => {
    const world = await running();
    const before = world.fleet.list("FlowRule");
    world.silence("s2");
    await world.settle();
    expect(world.fleet.list("FlowRule")).toEqual(before);
  });

  test.each(SEEDS)("every flow comes back when a function elsewhere is replaced (order %i)", async (seed) => {
    const world = await running();
    const failsClosed = () => expect(THROUGH_BOTH).toEqual(expect.arrayContaining(delivered()));
    const delivered = () => fatesOf(world).filter((fate) => fate.endsWith(":1"));
    world.silence("s2");
    world.kill("s3");
    await inOrder(world, seed, failsClosed);
    expect(fatesOf(world)).toEqual(THROUGH_BOTH);
    expect(problemOf(world, "ServiceGraph", "g")).toBeUndefined();

    world.connect("s2");
    await inOrder(world, seed, () => expect(fatesOf(world)).toEqual(THROUGH_BOTH));
    await expectAtRest(world);
    expect(world.fates("s1", 0, 1)).toHaveLength(2);
  });

  test.each(SEEDS.flatMap((seed) => ["a", "b"].map((name) => [name, seed])))(
    "a rollout of %s finishes and loses nothing (order %i)",
    async (name, seed) => {
      const world = await running();
      const functions = { a: A, b: B };
      world.silence("s2");
      world.apply(graph({ ...functions, [name]: { ...functions[name], ...FIREWALL } }));
      await inOrder(world, seed, () => expect(fatesOf(world)).toEqual(THROUGH_BOTH));
      expect(isCurrentlyTrue(get(world, "ServiceGraph", "g"), "Ready")).toBe(true);

      world.connect("s2");
      await inOrder(world, seed, () => expect(fatesOf(world)).toEqual(THROUGH_BOTH));
      await expectAtRest(world);
    },
  );

  test("a rollout that would cut off the only replica there waits, and says for whom", async () => {
    const world = await running(1);
    world.silence("s2");
    world.apply(graph({ a: { ...A, replicas: 1 }, b: { ...B, ...FIREWALL } }));
    await inOrder(world, 0, () => expect(fatesOf(world)).toEqual(THROUGH_BOTH));
    expect(problemOf(world, "ServiceGraph", "g")).toContain("the agent of s2");

    world.connect("s2");
    await inOrder(world, 0, () => expect(fatesOf(world)).toEqual(THROUGH_BOTH));
    expect(problemOf(world, "ServiceGraph", "g")).toBeUndefined();
  });

  test("an old replica stays for as long as an Endpoint there may send to it", async () => {
    const world = new SimulatedFleet(NAMES, MESH);
    world.apply(cordon("s2"), endpoint("h1", "s2:1"), endpoint("h2", "s4:1"));
    world.apply(deployment("w", 1), chain("h1", "w", "h2"));
    await world.settle();
    world.silence("s2");
    world.apply(deployment("w", 1, FIREWALL));
    await inOrder(world, 0, () => expect(world.fates("s2", 0, 1)).toEqual(["w s4:1"]));
    expect(problemOf(world, "FlowRule", "from-h1")).toBe("waiting for the agent of s2");
    expect(problemOf(world, "NetworkFunctionDeployment", "w")).toContain("the agent of s2");

    world.connect("s2");
    await expectAtRest(world);
    expect(placesOf(world, "w")).toHaveLength(1);
  });

  test("a replacement serves the hosts that it can reach", async () => {
    const world = new SimulatedFleet(NAMES, MESH);
    world.apply(cordon("s1", "s2", "s4"), endpoint("h1", "s1:1"), endpoint("h2", "s4:1"), endpoint("h3", "s2:1"));
    world.apply(deployment("w", 1), chain("h1", "w", "h2"), rule("aside", "w:out", "h3", { priority: 1, tosBits: 4 }));
    await world.settle();
    world.apply(cordon());
    world.silence("s2");
    world.kill("s3");
    await world.settle();
    expect(world.fates("s1", 0, 1)).toEqual(["w s4:1"]);
    expect(world.fates("s1", 0, 1, { isIp: 1, tosBits: 4 })).toEqual(["w dropped"]);
    expect(problemOf(world, "FlowRule", "aside")).toBe("waiting for the agent of s2");
  });

  test("a replica that was about to start there starts elsewhere", async () => {
    const world = new SimulatedFleet(NAMES, MESH);
    world.apply(cordon("s1", "s3", "s4"), deployment("w", 1));
    await world.commit();
    world.silence("s2");
    world.apply(cordon());
    await world.settle();
    expect(problemOf(world, "NetworkFunctionDeployment", "w")).toContain("the agent of s2");
    world.fleet.advanceTo(world.fleet.now + 3000);
    await world.settle();
    expect([placesOf(world, "w"), problemOf(world, "NetworkFunctionDeployment", "w")]).toEqual([["s1"], undefined]);
  });

  test("a rollout beyond it keeps the old replica, to which alone a path leads through it", async () => {
    const world = new SimulatedFleet(NAMES.slice(0, 3), [
      ["s1:11", "s2:11"],
      ["s2:12", "s3:12"],
    ]);
    world.apply(endpoint("h1", "s1:1"), endpoint("h2", "s3:1"));
    world.apply(deployment("w", 1, { targetName: "s3" }), chain("h1", "w", "h2"));
    await world.settle();
    world.silence("s2");
    world.apply(deployment("w", 1, { ...FIREWALL, targetName: "s3" }));
    await inOrder(world, 0, () => expect(world.fates("s1", 0, 1)).toEqual(["w s3:1"]));
    expect(problemOf(world, "FlowRule", "from-h1")).toContain("the agent of s2");
    expect(problemOf(world, "NetworkFunctionDeployment", "w")).toContain("the agent of s2");
  });

  test("a stateful function behind a replica there is updated with its state, once that gets no traffic", async () => {
    const world = new StatefulFleet({ s1: 1, s2: 1, s3: 1, s4: 1 });
    await world.apply(deployment("w", 2));
    await world.apply(deployment("fw", 1, { p4File: STATEFUL }), chain("src", "w", "fw", "dst"));
    expect(placesOf(world, "w")).toEqual(["s1", "s2"]);
    world.silence("s2");
    world.submit(deployment("fw", 1, { p4File: STATEFUL, priority: 1 }));
    await world.reach("Flipping");
    const sent = world.switches.get("a").held.assignment.rules.flatMap(({ legs }) => legs);
    expect(sent).toHaveLength(1);
    await world.settle();
    expect([world.count("StateCarried"), world.count("StateReset")]).toEqual([1, 0]);
    expect([placesOf(world, "fw"), problemOf(world, "NetworkFunctionDeployment", "fw")]).toEqual([["s4"], undefined]);
  });

  test("the flows of an owner there go to no replica that lacks their state, and the others come back", async () => {
    const world = new StatefulFleet({ s1: 1, s2: 1, s3: 1, s4: 1 });
    const [, ...others] = THROUGH_FW;
    await world.apply(deployment("fw", 2, { p4File: STATEFUL }), others);
    await world.apply(deployment("w", 1), chain("src", "w", "fw", "dst").slice(0, 2));
    const legs = () => get(world, "FlowRule", "from-w").status.route.branches.flatMap((branch) => branch.legs);
    const owners = get(world, "FlowRule", "from-w").status.route.owners;
    expect([placesOf(world, "fw"), placesOf(world, "w")]).toEqual([["s1", "s2"], ["s3"]]);

    world.silence("s2");
    world.kill("s3");
    await world.settle();
    expect(
      legs()
        .map(({ to }) => to.target)
        .sort(),
    ).toEqual(["s1", "s2"]);
    expect(get(world, "FlowRule", "from-w").status.route.owners).toEqual(owners);
    expect(get(world, "FlowRule", "from-src").status.route.branches[0].legs[0].to.target).toBe("s4");
    expect(problemOf(world, "FlowRule", "from-w")).toBe("waiting for the agent of s2");
    expect(world.count("StateReset")).toBe(0);
  });
});
