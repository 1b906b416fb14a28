import { expect, test, vi } from "vitest";
import { apply } from "../../../controller/engine/admission/apply.ts";
import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { referenceTo } from "../../../resources/resource.ts";
import { deployment, manifest, nf } from "../../support/manifests.ts";
import { SimulatedFleet } from "../steering/simulated-fleet.ts";

const quota = (hard) => manifest("ResourceQuota", "q", { hard });

async function limitedTo(hard) {
  const simulated = new SimulatedFleet(["s1"], []);
  simulated.apply(quota(hard));
  await simulated.settle();
  return Object.assign(simulated, {
    async used() {
      await simulated.settle();
      return simulated.fleet.get("ResourceQuota", "q", "default").status.used;
    },
  });
}

const graph = (name, bandwidths, spec = {}) =>
  manifest("ServiceGraph", name, {
    functions: { f: { p4File: "builtin:wire", ...spec } },
    links: [
      { from: `${name}-a`, to: "f:in", bandwidth: bandwidths[0] },
      { from: "f:out", to: `${name}-b`, bandwidth: bandwidths[1] },
    ],
  });

const lease = (name, amount, resources) =>
  manifest("Lease", name, {
    start: "now",
    end: "2030-01-02T00:00:00Z",
    reservations: [{ id: name, resourceType: "virtual_instance", amount, resources }],
  });

test("a quota adds up the bandwidth of graphs' links, in whatever units they are written", async () => {
  const red = await limitedTo({ bandwidth: "1Gbps" });
  red.apply(graph("g", ["400Mbps", 400], { replicas: 2 }));
  expect(() => red.apply(graph("h", ["0.3Gbps"]))).toThrow(/1100 Mbps of bandwidth, and may have 1Gbps/);
  red.apply(graph("h", ["0.2Gbps"]));
  expect(await red.used()).toEqual({ bandwidth: 1000 });
});

test("a quota's priority is a ceiling for NFs, templates and graphs, and does not add up", async () => {
  const red = await limitedTo({ priority: 5 });
  red.apply(nf("a", { priority: 5 }), nf("b", { priority: 5 }));
  for (const each of [nf("a", { priority: 6 }), deployment("d", 0, { priority: 6 }), graph("g", [], { priority: 6 })]) {
    expect(() => red.apply(each)).toThrow(`${each.kind} ${each.metadata.name} would have priority 6`);
  }
});

test("an NF above a lowered priority can still be edited, and lets no other claim as much", async () => {
  const red = await limitedTo({ priority: 9 });
  red.apply(nf("a", { priority: 9 }));
  red.apply(quota({ priority: -1 }));
  red.apply(nf("a", { priority: 9, allowStateReset: true }), nf("humble", { priority: -1 }));
  expect(() => red.apply(nf("b", { priority: 9 }))).toThrow(/may claim -1 at most/);
  expect(() => red.apply(nf("b"))).toThrow(/would have priority 0/);
});

test("a quota counts what leased instances reserve, until their lease ends", async () => {
  const red = await limitedTo({ leasedCpu: "300m", leasedMemory: "4Gi", leasedSlots: 8 });
  red.apply(lease("one", 3, { cpu: "100m", memory: "1Gi" }));
  expect(() => red.apply(lease("two", 1, { cpu: "1m" }))).toThrow(/0.301 leasedCpu/);
  expect(() => red.apply(lease("two", 2, { requests: { memory: "1Gi" } }))).toThrow(/leasedMemory, and may have 4Gi/);
  expect(await red.used()).toEqual({ leasedCpu: 0.3, leasedMemory: 3 * 2 ** 30, leasedSlots: 3 });
  red.fleet.advanceTo(Date.parse("2030-01-02T00:00:00Z"));
  expect(await red.used()).toEqual({ leasedCpu: 0, leasedMemory: 0, leasedSlots: 0 });
});

test("a write to a large namespace counts only a small part of it again", async () => {
  const red = await limitedTo({ objects: 1000, slots: 1000 });
  red.apply(Array.from({ length: 640 }, (_, at) => nf(`n${at}`)));
  await red.settle();
  const counted = vi.spyOn(red.fleet.programs, "resolve");
  red.apply(nf("last"));
  expect(counted.mock.calls.length).toBeLessThan(40);
  expect(await red.used()).toEqual({ objects: 641, slots: 641 });
});

test("under a quota, a bad program is refused at its own manifest, and leaves no use behind", async () => {
  const red = await limitedTo({ slots: 5 });
  expect(() => red.apply(nf("good"), nf("bad", { p4File: "builtin:nothing" }))).toThrow(
    expect.objectContaining({ path: [1, "spec", "p4File"] }),
  );
  expect(await red.used()).toEqual({ slots: 0 });
});

test("a replica cannot be given labels or annotations, which no quota would count", async () => {
  const simulated = await limitedTo({ storedBytes: "1Mi" });
  simulated.apply(deployment("d", 1));
  await simulated.settle();
  const [replica] = JSON.parse(JSON.stringify(simulated.fleet.list("NetworkFunction")));
  const padded = { ...replica, metadata: { ...replica.metadata, annotations: { padding: "x" } } };
  const labelling = { verb: "label", set: { padding: "x" }, remove: [] };

  expect(apply(simulated.fleet, [replica]).results).toMatchObject([{ outcome: "unchanged" }]);
  expect(() => apply(simulated.fleet, [padded])).toThrow(/belongs to NetworkFunctionReplicaSet/);
  expect(() => applyEdit(simulated.fleet, [referenceTo(replica)], labelling)).toThrow(/change the labels there/);
});
