import { expect, onTestFinished, test, vi } from "vitest";
import { remove } from "../../controller/engine/admission/remove.ts";
import { isTrue } from "../../resources/conditions.ts";
import { deployment, nf, rule } from "../support/manifests.ts";
import { leasesAtOnce, leasesInTurn, replicas, replicasInChain, rulesOnOnePort, star } from "../support/workloads.ts";
import { SimulatedFleet } from "./steering/simulated-fleet.ts";

function startStar(targets) {
  const rig = new SimulatedFleet(
    Array.from({ length: targets }, (_, at) => `t${at}`),
    [],
  );
  rig.apply(star(targets));
  return rig;
}

/** Lets all of the switches answer at once, round after round. */
async function settle(rig) {
  await rig.commit();
  for (let steps = rig.steps(); steps.length > 0; steps = rig.steps()) {
    for (const step of steps) step();
    await rig.commit();
  }
}

/** Counts work from now on: each run of a reconciler or of a derived value, each read, and each resource that one finds. */
function countWork({ fleet }) {
  const count = { work: 0 };
  const methods = [
    [fleet.tracker, "track"],
    [fleet.tracker, "read"],
    [fleet, "lookup"],
    [fleet, "list"],
  ];
  for (const [owner, name] of methods) {
    const method = owner[name].bind(owner);
    owner[name] = (...args) => {
      const result = method(...args);
      count.work += owner === fleet ? result.length : 1;
      return result;
    };
  }
  return count;
}

/** The work of applying some manifests, bringing them into effect, and deleting them. */
async function workOf(requests, targets) {
  const rig = startStar(targets);
  await settle(rig);
  const count = countWork(rig);
  const references = [];
  for (const request of requests) {
    references.push(...rig.apply(request).results.map(({ reference }) => reference));
    await settle(rig);
  }
  const made = references.map(({ kind, name, namespace }) => rig.fleet.get(kind, name, namespace));
  expect(made.filter((resource) => !isTrue(resource, "Ready"))).toEqual([]);
  remove(rig.fleet, references, false);
  await settle(rig);
  return count.work;
}

test.each([
  ["rules on one port", (count) => [rulesOnOnePort(count)], 30, 2],
  ["replicas", (count) => [replicas(count)], 20, 26],
  ["replicas in a chain", (count) => [replicasInChain(count)], 8, 11],
  ["leases that follow each other", (count) => [leasesInTurn(count)], 30, 2],
  ["leases that come one by one", leasesInTurn, 30, 2],
  ["leases for one time", (count) => [leasesAtOnce(count)], 20, 26],
])("ten times the %s take under 15 times the work", async (_name, requestsOf, count, targets) => {
  const [small, large] = [await workOf(requestsOf(count), targets), await workOf(requestsOf(10 * count), targets)];
  expect(large / small).toBeLessThan(15);
});

test("one more rule has none of its port's other rules steered again, nor their entries worked out again", async () => {
  const rig = startStar(2);
  for (const manifests of [rulesOnOnePort(100), rule("last", "h1", "h2")]) {
    rig.apply(manifests);
    await settle(rig);
  }
  const entries = () => rig.dispatch.sessionOf("t0").wanted.assignment.rules;
  const before = new Set(entries());
  const runs = vi.spyOn(rig.fleet, "transact");
  onTestFinished(() => runs.mockRestore());
  rig.apply(rule("more", "h1", "h2", { protocol: 17 }));
  await settle(rig);
  expect(runs.mock.calls.length).toBeLessThan(30);
  expect(entries().filter((entry) => !before.has(entry)).length).toBeLessThanOrEqual(2);
});

test.each([nf("fw"), deployment("fw", 1)])("a twin is found by its port's name or number, on a $kind", (owner) => {
  const rig = startStar(2);
  rig.apply(owner, rule("named", "fw:out", "h2"), rule("other", "fw:1", "h2"));
  expect(() => rig.apply(rule("numbered", "fw:2", "h1"))).toThrow(/FlowRule named takes the same packets/);
});
