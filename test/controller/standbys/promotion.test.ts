import { expect, test } from "vitest";
import { conditionOf, isTrue, withStatus } from "../../../resources/conditions.ts";
import { formatTime } from "../../../resources/resource.ts";
import { endpoint, link, manifest } from "../../support/manifests.ts";
import { checkBuckets } from "../histories/invariants.ts";
import { createDice } from "../histories/operations.ts";
import { STATEFUL, StatefulFleet } from "../transfers/stateful-fleet.ts";
import { actives, DEPLOYMENT, fw, messages, nameOf, reasons, running, standbys, targetOf } from "./rig.ts";

const FOUR = { s1: 4, s2: 4, s3: 4, s4: 4 };

/** A checkpoint just before the loss leaves nothing out, so every count must follow on. */
function lose(rig, how, nf = actives(rig)[0]) {
  rig.checkpoint();
  how(rig, nf);
  return nf;
}
const kill = (rig, nf) => rig.kill(targetOf(nf));
const promoting = (rig) => rig.nfs().find(({ status }) => status.promotion);
const isOpen = (rig, nf) => rig.switches.get(targetOf(nf)).residents.get(nf.metadata.uid).transfer?.flipped ?? true;

function cutLinks(rig, target) {
  for (const link of rig.fleet.list("Link").filter(({ spec }) => spec.b.startsWith(`${target}:`)))
    rig.fleet.put(withStatus(link, { phase: "Down", failures: { count: 1, lastAt: formatTime(rig.fleet.now) } }));
}

test.each([1, 2, 3])(
  "with %i replicas, the flows of a killed one go on from its checkpoint, in any order of agents",
  async (replicas) => {
    for (let seed = 1; seed <= 4; seed++) {
      const dice = createDice(seed);
      const rig = await running(fw({ replicas }), { ...FOUR, s5: 4 });
      const [standby] = standbys(rig);
      const lost = lose(rig, kill, dice.pick(actives(rig)));
      await rig.settle({ pick: () => dice.pick([0, 1, 2, 3, 4, 5]), until: () => void checkBuckets(rig.fleet) });

      expect(rig.broken).toBe(0);
      expect(rig.get("NetworkFunction", nameOf(standby)).status.buckets).toBe(lost.status.buckets);
      expect([actives(rig).length, reasons(rig)]).toEqual([replicas, ["InSync"]]);
      expect(isTrue(rig.get(DEPLOYMENT, "fw"), "Ready")).toBe(true);
      expect(messages(rig, "Promoted")).toEqual([
        `the standby ${nameOf(standby)} has taken the place of ${nameOf(lost)} on ${targetOf(lost)}, with a checkpoint that was 300 ms old`,
      ]);
      expect(messages(rig, "StateReset")).toEqual([
        expect.stringMatching(/^changes to its registers since its last checkpoint/),
      ]);
    }
  },
);

test.each([
  ["state", STATEFUL],
  ["no state", "builtin:wire"],
])(
  "a whole chain with %s flips in the commit that finds its switch dead, and nothing is relinked meanwhile",
  async (_name, p4File) => {
    const functions = { one: { p4File, standby: 1 }, two: { p4File, standby: 1 }, bare: { p4File } };
    const rig = await running(manifest("ServiceGraph", "g", { functions, chain: ["src", "one", "two", "dst"] }));
    const [lost, spares] = [actives(rig), standbys(rig).map(nameOf)];
    expect(lost.map(targetOf)).toEqual(["s1", "s1", "s1"]);
    rig.kill("s1");
    await rig.commit();

    const ends = rig.fleet
      .list("FlowRule")
      .map(({ status }) =>
        status.route.branches.flatMap(({ from, legs }) => legs.map(({ to }) => [from.name, to.name])),
      );
    expect(ends.map(({ length }) => length)).toEqual([1, 1, 1, 1, 1, 1]);
    expect(new Set(ends.flat(2))).toEqual(new Set(["src", "dst", ...spares]));
    expect(rig.nfs().filter(targetOf).map(nameOf)).toEqual(spares);

    await rig.settle();
    expect([rig.count("Promoted"), reasons(rig)]).toEqual([2, ["InSync", "InSync"]]);
    expect(isTrue(rig.get("ServiceGraph", "g"), "Ready")).toBe(true);
  },
);

test("a standby's paths go around the replica's switch although that is cheaper, so the flip needs no new one", async () => {
  const rig = await running(fw({ standby: 0 }), { s1: 4, s2: 4 });
  const slow = { bandwidth: "10Mbps" };
  await rig.apply(
    link("l2", "a:11", "s2:1", slow),
    link("l3", "b:11", "s2:2", slow),
    link("fast", "s1:3", "s2:3"),
    fw(),
  );
  rig.kill("s1");
  await rig.commit();
  const paths = rig.fleet
    .list("FlowRule")
    .map(({ status }) => status.route.branches.flatMap(({ legs }) => legs).length);
  expect(paths).toEqual([1, 1, 1, 1]);
});

test("the standby holds its packets while a source may still reach a switch that only its agent has lost", async () => {
  const rig = await running(fw());
  rig.silence("b");
  const lost = lose(rig, (_, nf) => rig.cutOff(targetOf(nf)));
  await rig.advance(1000);
  expect(isOpen(rig, promoting(rig))).toBe(false);
  expect(conditionOf(promoting(rig), "Ready").message).toMatch(/waiting for the agent of b/);

  cutLinks(rig, targetOf(lost));
  await rig.settle();
  expect([promoting(rig), rig.count("Promoted")]).toEqual([undefined, 1]);
});

test("a switch that comes back with the lost replica drops it, and can take the next standby", async () => {
  const rig = await running(fw(), { s1: 4, s2: 4 });
  const lost = lose(rig, kill);
  await rig.settle();
  expect(reasons(rig)).toEqual(["Unschedulable"]);
  rig.connect(targetOf(lost));
  await rig.settle();
  expect([...rig.switches.get(targetOf(lost)).residents.keys()]).toEqual([standbys(rig)[0].metadata.uid]);
  expect([reasons(rig), rig.broken]).toEqual([["InSync"], 0]);
});

test("a controller that restarts at any step of a promotion finishes it", async () => {
  for (let steps = 0; steps < 12; steps++) {
    const rig = await running(fw());
    lose(rig, kill);
    let left = steps;
    await rig.settle({ until: () => left-- <= 0 });
    rig.restartController(3000);
    await rig.settle();
    expect([rig.broken, rig.count("Promoted"), reasons(rig)]).toEqual([0, 1, ["InSync"]]);
  }
});

test.each([
  ["is deleted", (rig, nf) => rig.delete("NetworkFunction", nameOf(nf))],
  [
    "is evicted by a taint",
    (rig, nf) =>
      rig.edit("P4Target", targetOf(nf), { verb: "taint", add: [{ key: "k", effect: "NoExecute" }], remove: [] }),
  ],
  ["has every Link Down while its agent sees nothing wrong", (rig, nf) => cutLinks(rig, targetOf(nf))],
])("a standby takes the place of a replica that %s", async (_name, how) => {
  const rig = await running(fw());
  const [standby] = standbys(rig);
  lose(rig, how);
  await rig.settle();
  expect([actives(rig).map(nameOf), rig.count("Promoted")]).toEqual([[nameOf(standby)], 1]);
});

test("a chain between Endpoints of a switch that is cut off goes on serving there, whole", async () => {
  const rig = new StatefulFleet({ s1: 4, s2: 4 });
  const each = { p4File: STATEFUL, standby: 1 };
  const spec = { functions: { one: each, two: each, three: each }, chain: ["x", "one", "two", "three", "y"] };
  await rig.apply(endpoint("x", "s1:5"), endpoint("y", "s1:6"), manifest("ServiceGraph", "g", spec));
  cutLinks(rig, "s1");
  await rig.advance(5000);
  expect([actives(rig).map(targetOf), rig.count("Promoted")]).toEqual([["s1", "s1", "s1"], 0]);
  expect(isTrue(rig.get("ServiceGraph", "g"), "Ready")).toBe(true);
});

test("state that was promoted onto a switch that is cut off is carried on from there", async () => {
  const rig = await running(fw());
  cutLinks(rig, "s2");
  await rig.advance(60_000);
  lose(rig, kill);
  await rig.advance(5000);
  expect(actives(rig).map(targetOf)).toEqual(["s3"]);
  expect(messages(rig, "Promoted")).toEqual([expect.stringMatching(/ms old$/), expect.stringMatching(/ms old$/)]);
});

test("a promotion before the first checkpoint says that the state is lost", async () => {
  const rig = await running(fw({ standby: 2 }));
  lose(rig, kill);
  await rig.settle({ until: () => reasons(rig).includes("Copying") });
  kill(rig, actives(rig)[0]);
  await rig.settle();
  expect(messages(rig, "StateReset")[1]).toMatch(/^its registers are cleared/);
});

test("a silent agent, or one Link that is Down, promotes nothing", async () => {
  const rig = await running(fw());
  rig.silence("s1");
  rig.fleet.put(withStatus(rig.get("Link", "l0"), { phase: "Down" }));
  rig.fleet.put(withStatus(rig.get("Link", "l1"), { phase: "Up" }));
  await rig.advance(60_000);
  expect([actives(rig).map(targetOf), rig.count("Promoted")]).toEqual([["s1"], 0]);
});

test("of two replicas that die together, the one that gets no standby is healed with no state", async () => {
  const rig = await running(fw({ replicas: 2 }), FOUR);
  for (const nf of actives(rig)) lose(rig, kill, nf);
  await rig.settle({ until: () => void checkBuckets(rig.fleet) });
  expect([actives(rig).length, rig.count("Promoted")]).toEqual([2, 1]);
  expect(messages(rig, "StateReset")).toContainEqual(expect.stringMatching(/^its registers are cleared/));
});

test("a second standby follows the first once that is promoted, and can take its place in turn", async () => {
  const rig = await running(fw({ standby: 2 }));
  for (const count of [1, 2]) {
    lose(rig, kill);
    await rig.settle();
    expect([rig.broken, rig.count("Promoted")]).toEqual([0, count]);
  }
});

test.each(["Copying", "Flipping"])(
  "a donor that dies in %s leaves its state to its standby, which hands it on",
  async (stage) => {
    const rig = await running(fw(), FOUR);
    const [donor] = actives(rig);
    rig.submit(fw({ version: "2" }));
    await rig.reach(stage);
    lose(rig, kill, donor);
    await rig.settle({ until: () => void checkBuckets(rig.fleet) });
    expect(rig.nfs().map(({ metadata }) => metadata.labels.version)).toEqual(["2", "2"]);
    expect([rig.broken, rig.count("Promoted")]).toEqual([0, 1]);
  },
);

test("with carryState false a standby takes no checkpoints, and serves with no state", async () => {
  const rig = await running(fw({ nf: { carryState: false } }));
  const [standby] = standbys(rig);
  expect([reasons(rig), standby.status.standby.actives[0].checkpoint]).toEqual([["InSync"], undefined]);
  lose(rig, kill);
  await rig.settle();
  expect(actives(rig).map(nameOf)).toEqual([nameOf(standby)]);
  expect(messages(rig, "StateReset")).toEqual([expect.stringMatching(/^its registers are cleared/)]);
});
