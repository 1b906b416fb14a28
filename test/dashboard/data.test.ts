import { expect, test } from "vitest";
import { History, runsOf } from "../../controller/server/dashboard/page/data/history.ts";
import { LiveReader } from "../../controller/server/dashboard/page/data/live.ts";
import { loadOf, networkOf } from "../../controller/server/dashboard/page/data/network.ts";
import { linkRates, ratesBetween } from "../../controller/server/dashboard/page/data/rates.ts";
import { troublesIn } from "../../controller/server/dashboard/page/data/troubles.ts";
import { encodeCells } from "../../p4/registers/image.ts";
import { Rig } from "../controller/workloads/rig.ts";
import { deployment, link } from "../support/manifests.ts";

const pathOver = (...hops) => ({ crossings: hops.map(([out, to]) => ({ out, to, in: out })) });
const ruleOver = (...legs) => ({
  metadata: { namespace: "default", name: "r" },
  status: { route: { branches: [{ from: { target: "s1" }, legs }] } },
});
const sample = (atMs, traffic) => ({ atMs, rules: [{ namespace: "default", name: "r", traffic }] });
/** With their shims, 250 kB in two seconds: 1 Mbps. */
const SAMPLES = [sample(0, { packets: 0, bytes: 0 }), sample(2000, { packets: 1000, bytes: 228_000 })];

test("a rule's rate, shims included, is laid on every link of its route", () => {
  const rates = ratesBetween(...SAMPLES, [ruleOver(pathOver([7, "s2"], [8, "s3"]))]);
  expect(Object.fromEntries(rates)).toEqual({ "s1:7": { mbps: 1, isExact: true }, "s2:8": { mbps: 1, isExact: true } });
});

test("a rule's rate is shared equally among replicas, and marked as an estimate", () => {
  const rates = ratesBetween(...SAMPLES, [ruleOver(pathOver([7, "s2"]), pathOver())]);
  expect(Object.fromEntries(rates)).toEqual({ "s1:7": { mbps: 0.5, isExact: false } });
});

test("a counter that fell or could not be read gives no rate", () => {
  for (const later of [sample(4000, { packets: 1, bytes: 64 }), sample(4000, undefined)]) {
    expect(ratesBetween(SAMPLES[1], later, [ruleOver(pathOver([7, "s2"]))]).get("s1:7")).toEqual({
      mbps: 0,
      isExact: false,
    });
  }
});

test("a direction that no switch counts is unknown, and not idle", () => {
  const directions = [
    { from: "s1:7", to: "d:7", error: "d is Dedicated" },
    { from: "d:7", to: "s1:7", rate: { bitsPerSecond: 2e6 } },
  ];
  const { links } = networkOf(
    { Link: [link("l", "s1:7", "d:7", { bandwidth: "1Gbps" })] },
    linkRates([{ directions }]),
  );
  expect(links.get("l").ends).toMatchObject([
    { measured: undefined, whyUnknown: "d is Dedicated" },
    { measured: { mbps: 2 }, whyUnknown: undefined },
  ]);
});

test("bookings add up in each direction, and a link's load is its busier one, booked or measured", () => {
  const path = (targets, mbps, oneWay) => ({ targets, cables: ["l"], mbps, oneWay });
  const snapshot = {
    Link: [link("l", "s1:7", "s2:7", { bandwidth: "100Mbps" })],
    ServiceGraph: [{ status: { paths: [path(["s1", "s2"], 10), path(["s2", "s1"], 30, true)] } }],
  };
  const linkOf = (rates) => networkOf(snapshot, rates).links.get("l");
  expect(linkOf().ends.map(({ bookedMbps }) => bookedMbps)).toEqual([10, 40]);
  expect(loadOf(linkOf()).share).toBe(0.4);
  expect(loadOf(linkOf(new Map([["s1:7", { mbps: 70 }]]))).share).toBe(0.7);
});

test("replicas that are Pending for one reason are listed together", async () => {
  const rig = new Rig({ s1: 1 });
  await rig.apply(deployment("many", 4));
  const [group, ...others] = troublesIn({ NetworkFunction: rig.fleet.list("NetworkFunction") });
  expect(group).toMatchObject(Array(3).fill({ state: "Pending", why: expect.stringContaining("slots") }));
  expect(others).toEqual([]);
});

test("a rate's history has a gap where its counter fell or was not read, and reaches back two minutes", () => {
  const history = new History();
  const counts = { 0: 0, 2: 20, 4: 60, 6: 5, 8: 7, 60: 500, 62: 500 };
  const record = (second, packets) => history.recordCounts(1000 * second, [["r", { packets, bytes: 0 }]]);
  const rates = () => runsOf(history.ratesOf("r", "packets")).map((run) => run.map(({ value }) => value));
  for (const [second, packets] of Object.entries(counts)) record(second, packets);
  expect(rates()).toEqual([[10, 20], [1], [0]]);
  record(170, 600);
  expect(rates()).toEqual([[0]]);
});

test("an NF with more state than one answer holds is marked as read in part, and read again only when asked", async () => {
  const cells = encodeCells(
    { width: 16 },
    Array.from({ length: 99 }, (_, index) => ({ index, value: 0xffffn })),
  );
  const state = { registers: [{ name: "In.r", width: 16, size: 4096, cells }], more: true };
  let reads = 0;
  const reader = new LiveReader({
    inspect: async () => void reads++,
    registers: async () => ({ labels: [{ name: "In.r", alias: "r", signed: true }], state }),
  });
  const subject = { kind: "NetworkFunction", metadata: { uid: "u" } };
  for (const hasAsked of [false, false, true]) await reader.read(subject, hasAsked);
  const { inspection, registers } = reader.latest(subject);
  expect([reads, inspection]).toEqual([2, "This token may not read them."]);
  expect(registers).toMatchObject([{ name: "r", nonZero: 99, isWhole: false }]);
  expect([registers[0].cells.length, registers[0].cells[49]]).toEqual([50, { index: 49, value: "-1" }]);
});
