import { expect, test } from "vitest";
import { loadOf, networkOf } from "../../controller/server/dashboard/page/data/network.ts";
import { ratesBetween } from "../../controller/server/dashboard/page/data/rates.ts";
import { troublesIn } from "../../controller/server/dashboard/page/data/troubles.ts";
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
