import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { REQUIRED_FILTERS } from "../../controller/scheduler/catalogue.ts";
import { RoomMaker } from "../../controller/scheduler/moves/room-maker.ts";
import { ScoreCache } from "../../controller/scheduler/score-cache.ts";
import { Dispatch } from "../../controller/server/agents/dispatch.ts";
import { derive, Fleet } from "../../controller/state/fleet.ts";
import { liveLinks } from "../../controller/state/topology.ts";
import { withStatus } from "../../resources/conditions.ts";
import { deployment, link, nf } from "../support/manifests.ts";
import { policy, rule, SchedulerRig, typed, wanting } from "./scheduler/rig.ts";

const targets = (count, optionsOf = () => 8) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`t${at}`, optionsOf(at)]));

const target = fc.nat(39).map((at) => `t${at}`);
const spec = fc.record(
  {
    resources: fc.constantFrom("100m", "1", "3").map((cpu) => wanting({ cpu }).resources),
    targetSelector: fc.constantFrom("0", "1").map((zone) => ({ matchLabels: { zone } })),
    tolerations: fc.constant([{ key: "old", operator: "Exists" }]),
  },
  { requiredKeys: [] },
);
const effect = fc.constantFrom({ Consolidation: "Cpu" }, { LoadBalancing: "Slots" }, "FirstFit", {
  Weighers: ["cpu_weigher"],
});
const types = fc.constantFrom("io-intensive", "compute-intensive", "io-intensive, compute-intensive");
const step = fc.oneof(
  { weight: 6, arbitrary: spec.map((it) => (rig, name) => rig.apply(nf(name, it))) },
  { weight: 8, arbitrary: fc.tuple(types, spec).map((it) => (rig, name) => rig.apply(typed(name, ...it))) },
  { weight: 2, arbitrary: spec.map((it) => (rig, name) => rig.apply(deployment(name, 6, it))) },
  effect.map((it) => (rig) => rig.apply(policy([rule("all", it)]))),
  target.map((it) => (rig) => rig.describe(it, { mode: "Dedicated" })),
  fc.tuple(target, fc.constantFrom("NoSchedule", "PreferNoSchedule")).map(([it, how]) => (rig) => {
    rig.fleet.put({ ...rig.get("P4Target", it), spec: { taints: [{ key: "old", effect: how }] } });
  }),
  fc.constant((rig, name) => rig.addTarget(name, 2)),
  target.map(
    (it) => (rig) =>
      rig.fleet.get("P4Target", it) && rig.fleet.put({ ...rig.get("P4Target", it), spec: { unschedulable: true } }),
  ),
  fc.constant((rig) => {
    const first = rig.fleet.list("NetworkFunction").find(({ metadata }) => !metadata.ownerReferences);
    if (first) rig.fleet.delete(first);
  }),
);

test("the score cache chooses as a look at every target does, whatever changes between placements", async () => {
  // These fleets are often full, and searches for room would take most of the time.
  const makeRoom = vi.spyOn(RoomMaker.prototype, "makeRoom").mockResolvedValue();
  onTestFinished(() => makeRoom.mockRestore());
  async function placements(count, steps) {
    const rig = new SchedulerRig(
      targets(40, (at) => ({ slots: at < count ? 2 + (at % 5) : 0, cpu: 1 + (at % 4), labels: { zone: `${at % 2}` } })),
    );
    for (const [at, each] of steps.entries()) await each(rig, `n${at}`);
    await rig.settle();
    return rig.fleet.list("NetworkFunction").map(({ status }) => status.placement?.target);
  }
  // With few targets that have slots, NFs of one type must crowd each other.
  const usable = fc.constantFrom(6, 40);
  const property = fc.asyncProperty(usable, fc.array(step, { minLength: 30, maxLength: 60 }), async (count, steps) => {
    const quick = await placements(count, steps);
    const pick = vi.spyOn(ScoreCache.prototype, "pick").mockReturnValue(undefined);
    expect(quick).toEqual(await placements(count, steps).finally(() => pick.mockRestore()));
  });
  await fc.assert(property, { numRuns: 100, seed: 1, endOnFailure: true });
});

async function checksToPlace(rig, manifest) {
  const check = vi.fn();
  const filter = vi.spyOn(REQUIRED_FILTERS, "policy").mockReturnValue(check);
  await rig.apply(manifest).finally(() => filter.mockRestore());
  return check.mock.calls.length;
}

test("placing an NF like the last one checks one target, however many there are", async () => {
  const rig = new SchedulerRig(targets(300));
  await rig.apply(nf("first"));
  expect(await checksToPlace(rig, nf("second"))).toBe(1);
  expect(rig.where("first", "second")).toEqual(["t0", "t1"]);
});

test("an NF with a workload type checks one more, to see how crowded the most crowded is", async () => {
  const rig = new SchedulerRig(targets(300));
  await rig.apply(typed("first", "io-intensive"));
  expect(await checksToPlace(rig, typed("second", "io-intensive"))).toBe(2);
  expect(rig.where("first", "second")).toEqual(["t0", "t1"]);
});

test("consolidation does not look at every target when the fullest are too full", async () => {
  const rig = new SchedulerRig(targets(300, () => ({ slots: 8, cpu: 1 })));
  await rig.apply(policy([rule("all", { Consolidation: "Cpu" })]), deployment("many", 50, wanting({ cpu: 1 })));
  expect(await checksToPlace(rig, nf("last", wanting({ cpu: 1 })))).toBe(1);
});

test("a change in a link's loss does not make the topology be worked out again, and its failure does", async () => {
  const rig = new SchedulerRig(targets(2));
  await rig.apply(link("cable", "t0:1", "t1:1"));
  const before = liveLinks(rig.fleet);
  rig.fleet.put(withStatus(rig.get("Link", "cable"), { loss: 0.1 }));
  expect(liveLinks(rig.fleet)).toBe(before);
  rig.fleet.put(withStatus(rig.get("Link", "cable"), { phase: "Down" }));
  expect(liveLinks(rig.fleet)).toEqual([]);
});

test("an agent that reconnects again and again leaves one session, with one Assignment waiting", async () => {
  const rig = new SchedulerRig({ t0: 16 });
  const dispatch = new Dispatch(rig.fleet, { id: "store", epoch: 1 });
  for (let round = 0; round < 200; round++) {
    dispatch.open("t0");
    dispatch.prepare().send();
  }
  for (let at = 0; at < 10; at++) await rig.apply(nf(`n${at}`)).then(() => dispatch.prepare().send());

  const [session, ...others] = dispatch.sessions();
  const { value: waiting } = await session.outbox.read(new AbortController().signal).next();
  expect(others).toEqual([]);
  expect(waiting.map(({ message }) => message.value.residents.length)).toEqual([10]);
  dispatch.close(session);
  dispatch.onWork = vi.fn();
  await rig.apply(nf("after"));
  expect(dispatch.onWork).not.toHaveBeenCalled();
});

test("what was worked out for a name that no one reads any more is forgotten, and the rest is kept", () => {
  const fleet = new Fleet(0);
  const compute = vi.fn((_, name) => fleet.get("Link", name));
  const linkCalled = derive(compute);
  fleet.tracker.track({ topics: [], wake() {} }, () => linkCalled(fleet, "kept"));
  for (let at = 0; at < 5000; at++) linkCalled(fleet, `passing-${at}`);

  expect(fleet.tracker.isRead("Link/passing-0")).toBe(false);
  compute.mockClear();
  linkCalled(fleet, "kept");
  expect(compute).not.toHaveBeenCalled();
});
