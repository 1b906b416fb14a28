import { expect, test } from "vitest";
import { DETOUR_FEATURE, FEATURES } from "../../../p4/registers/limits.ts";
import { endpoint, link, manifest, rule } from "../../support/manifests.ts";
import { ProtectedFleet } from "./protected-fleet.ts";

const NAMES = ["s1", "s2", "s3", "s4", "s5"];
/** Link l0 joins s1 and s2, which s3 also joins by two links, and s4 and s5 by three. */
const cables = (viaS3 = {}) => [
  ["s1:10", "s2:10"],
  ["s1:11", "s3:11", viaS3],
  ["s3:12", "s2:12"],
  ["s1:13", "s4:13"],
  ["s4:14", "s5:14"],
  ["s5:15", "s2:15"],
];
const HOSTS = [endpoint("h1", "s1:1"), endpoint("h2", "s2:1")];
const graph = (more = {}) => manifest("ServiceGraph", "g", { links: [{ from: "h1", to: "h2", ...more }] });

async function start(manifests, { links = cables(), features } = {}) {
  const simulated = new ProtectedFleet(NAMES, links, features);
  simulated.apply(HOSTS, manifests);
  await simulated.rest();
  return simulated;
}

test("a Link has the cheapest detour for as long as a path crosses it, and all its rules share that", async () => {
  const rules = Array.from({ length: 20 }, (_, at) => rule(`r${at}`, "h1", "h2", { tosBits: at }));
  const simulated = await start(rules);
  expect(simulated.detours()).toEqual({ l0: "s1>s3>s2" });
  expect(simulated.protection("FlowRule", "r7")).toBe("True");
  const { id } = simulated.fleet.get("Link", "l0").status.detour;
  expect(["s1", "s3", "s2", "s4"].map((name) => simulated.held.get(name).assignment)).toMatchObject([
    { detours: [{ id, link: 10, port: 11 }], transits: [] },
    { detours: [], transits: [{ id, a: 11, b: 12 }], arrivals: [] },
    { detours: [{ id, link: 10, port: 12 }], transits: [] },
    { detours: [], transits: [] },
  ]);

  for (const each of simulated.fleet.list("FlowRule")) simulated.fleet.delete(each);
  await simulated.rest();
  expect(simulated.detours()).toEqual({});
});

test("a hop is not Protected until probes have crossed its detour", async () => {
  const simulated = new ProtectedFleet(NAMES, cables());
  simulated.apply(HOSTS, graph());
  await simulated.settle();
  expect(simulated.protection("ServiceGraph", "g")).toMatch(/^False DetourPending .* s1>s3>s2, is waiting for probes/);
  await simulated.rest();
  expect(simulated.protection("ServiceGraph", "g")).toBe("True");
});

const withoutDetours = (old) => (name) => FEATURES.filter((each) => each !== DETOUR_FEATURE || name !== old);

test.each([
  ["a fabric that is too old", { features: withoutDetours("s3") }],
  ["a Link with a smaller MTU", { links: cables({ mtu: 1500 }) }],
])("a detour avoids %s", async (_, options) => {
  expect((await start(graph(), options)).detours()).toEqual({ l0: "s1>s4>s5>s2" });
});

test.each([
  [{ features: withoutDetours("s2") }, /^False OldFabric .*the fabric of s2 is too old; upgrade its agent/],
  [{ links: cables().slice(0, 2) }, /^False NoDetour Link l0 has no detour, because no other way joins s1 and s2/],
])("a hop with no detour says why, and works (%#)", async (options, why) => {
  const simulated = await start(graph(), options);
  expect(simulated.protection("ServiceGraph", "g")).toMatch(why);
  expect(simulated.fates("s1", 0, 1)).toEqual(["s2:1"]);
});

test("a detour that breaks is replaced, and a better one is taken up again", async () => {
  const simulated = await start(graph());
  simulated.cut.add("s3:12");
  await simulated.rest();
  expect(simulated.detours()).toEqual({ l0: "s1>s4>s5>s2" });
  simulated.cut.clear();
  await simulated.rest();
  expect([simulated.detours(), simulated.protection("ServiceGraph", "g")]).toEqual([{ l0: "s1>s3>s2" }, "True"]);
});

test("a detour that is in use stays as it is, until the last packets of the old path have arrived", async () => {
  const simulated = await start(graph());
  const { id } = simulated.fleet.get("Link", "l0").status.detour;
  simulated.cut.add("s1:10");
  simulated.reportPorts("s1");
  simulated.peers.set("s1:16", "s2:16").set("s2:16", "s1:16");
  simulated.apply(link("parallel", "s1:16", "s2:16"));
  const isCrossed = () => simulated.held.get("s2").assignment.arrivals.some(({ shim }) => shim.link === 10);
  const laid = () =>
    ["s1", "s2"].map((name) => simulated.held.get(name).assignment.detours.find(({ link }) => link === 10)?.id);
  await simulated.rest(undefined, () => {
    const { route, spareLegs = [] } = simulated.fleet.list("FlowRule")[0].status;
    const isOnLink = [...route.branches, ...spareLegs].some(({ legs }) => legs[0]?.crossings[0].out === 10);
    if (isOnLink && isCrossed()) expect(laid()).toEqual([id, id]);
  });
  expect(simulated.detours()).toEqual({ parallel: "s1>s3>s2" });
  expect(simulated.fleet.list("Event").filter(({ reason }) => reason === "Detoured")).toMatchObject([
    { involvedObject: { name: "l0" }, message: "its packets go by s1>s3>s2" },
  ]);
});

test("one agent is enough to keep a Link protected, and none is not", async () => {
  const simulated = await start(graph());
  for (const name of ["s3", "s2"]) simulated.silence(name);
  await simulated.rest();
  expect([simulated.detours(), simulated.protection("ServiceGraph", "g")]).toEqual([{ l0: "s1>s3>s2" }, "True"]);
  simulated.silence("s1");
  await simulated.rest();
  expect(simulated.protection("ServiceGraph", "g")).toMatch(/^False DetourPending .*the agents of s1, s2$/);
});

test("a detour books nothing, and says when the Link's bookings would not fit it", async () => {
  const simulated = await start(graph({ bandwidth: "600Mbps" }));
  expect(simulated.protection("ServiceGraph", "g")).toBe("True");
  const other = { links: [{ from: "h3", to: "h4", bandwidth: "600Mbps", oneWay: true }] };
  simulated.apply(endpoint("h3", "s3:1"), endpoint("h4", "s2:2"), manifest("ServiceGraph", "other", other));
  await simulated.rest();
  expect(simulated.fleet.get("ServiceGraph", "other", "default").status.paths).toMatchObject([{ cables: ["l2"] }]);
  expect(simulated.protection("ServiceGraph", "g")).toMatch(
    /^True DetourOverloaded .*would put more on l2 than is left/,
  );
});
