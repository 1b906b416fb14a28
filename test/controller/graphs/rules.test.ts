import { describe, expect, test } from "vitest";
import { desiredState } from "../../../controller/reconcilers/steering/assignment.ts";
import { FEATURES } from "../../../p4/registers/limits.ts";
import { conditionOf } from "../../../resources/conditions.ts";
import { manifest, nf, rule } from "../../support/manifests.ts";
import { chain, GraphRig, graph, wire } from "./rig.ts";

const functions = { a: wire(), b: wire() };
const linking = (...links: object[]) => graph("g", { functions, links });

describe("a graph", () => {
  test("written as a chain becomes Deployments and rules both ways, and takes them along when it goes", async () => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.apply(graph("g", { functions, chain: ["src", "a", "b", "dst"] }));
    const rules = rig.fleet.list("FlowRule").map(({ spec }) => `${spec.ingressPort} ${spec.actions.slice(7)}`);
    expect(rules.sort()).toEqual([
      "dst g-b:out",
      "g-a:in src",
      "g-a:out g-b:in",
      "g-b:in g-a:out",
      "g-b:out dst",
      "src g-a:in",
    ]);
    expect([rig.isReady(), rig.graph().status.phase]).toEqual([true, "Running"]);
    await rig.delete("ServiceGraph", "g");
    expect(rig.fleet.everything().filter(({ metadata }) => metadata.ownerReferences)).toEqual([]);
  });

  test("is Ready only once the switches hold it", async () => {
    const rig = await GraphRig.triangle(2, 2, 2);
    rig.submit(graph("g", chain({ a: {} })));
    await rig.decide();
    expect([rig.places("g-a"), rig.isReady()]).toEqual([["s1"], false]);
    await rig.settle();
    rig.submit(graph("g", chain({ a: { replicas: 2 } })));
    await rig.decide();
    expect(rig.isReady()).toBe(false);
    await rig.settle();
    expect(rig.isReady()).toBe(true);
  });

  test("ranks matches in list order above a link with none, and mirrors them on the way back", async () => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.apply(
      linking(
        { from: "src", to: "dst" },
        { from: "src", to: "a:in", match: { nwSrc: "10.0.0.0/8", tpDst: 80 } },
        { from: "src", to: "b:1", match: { protocol: "tcp" }, oneWay: true },
      ),
    );
    expect(rig.rulesFrom("src").map(({ spec }) => spec.actions)).toEqual([
      "OUTPUT=g-a:in",
      "OUTPUT=g-b:in",
      // ARP from the first link's senders.
      "OUTPUT=g-a:in",
      "OUTPUT=dst",
    ]);
    expect(rig.rulesFrom("g-a:in")[0]?.spec).toMatchObject({ nwDst: "10.0.0.0/8", tpSrc: 80, actions: "OUTPUT=src" });
    expect(rig.rulesFrom("g-b:in")).toEqual([]);
  });

  test("sends ARP and neighbour discovery that match nothing along a port's first link", async () => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.apply(
      linking({ from: "src", to: "a:in", match: { tpDst: 80 } }, { from: "src", to: "b:in", match: { tpDst: 22 } }),
    );
    const lowest = rig.rulesFrom("src").slice(2);
    expect(lowest.map(({ spec }) => spec.tpSrc ?? spec.etherType).sort()).toEqual([133, 134, 135, 136, 137, "arp"]);
    expect(new Set(lowest.map(({ spec }) => spec.actions))).toEqual(new Set(["OUTPUT=g-a:in"]));
  });

  test("runs on a fabric that cannot see inside ARP, which is sent no rule that looks there", async () => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.describe("s1", { features: FEATURES });
    const toAddress = (to: string, nwDst: string) => ({ from: "src", to, match: { nwDst } });
    await rig.apply(linking(toAddress("a:in", "10.0.0.2"), toAddress("b:in", "10.0.0.3")));
    await rig.apply(rule("mine", "src", "dst", { arpTpa: "10.0.0.9" }));
    const looking = () =>
      desiredState(rig.fleet, "s1").assignment.rules.filter(({ match }) =>
        match.some(({ field }) => field === "arpTpa"),
      );
    expect(looking()).toHaveLength(3);

    await rig.describe("s1", { features: undefined });
    expect([looking(), rig.isReady()]).toEqual([[], true]);
    expect(conditionOf(rig.get("FlowRule", "mine"), "Ready")).toMatchObject({ status: "False", reason: "OldFabric" });
  });

  test.each([
    ["gains two functions", { a: {}, x: {}, y: {}, b: {} }],
    ["loses one", { b: {} }],
    ["has one replaced", { a: {}, x: {} }],
    ["has one updated", { a: { p4File: "builtin:firewall" }, b: {} }],
  ])("has a whole path at every moment while it %s", async (_, next) => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.apply(graph("g", chain({ a: {}, b: {} })));
    const arrives = (uid: string, port: number): boolean => {
      const routes = rig.fleet.list("FlowRule").flatMap(({ status }) => status.route?.branches ?? []);
      const legs = routes.find(({ from }) => from.uid === uid && from.port === port)?.legs ?? [];
      return legs.length > 0 && legs.every(({ to }) => to.name === "dst" || arrives(to.uid, 2));
    };
    rig.onCommit = () => expect(arrives(rig.get("Endpoint", "src").metadata.uid, 1)).toBe(true);
    await rig.apply(graph("g", chain(next)));
    expect(rig.isReady()).toBe(true);
    expect(rig.fleet.list("NetworkFunction")).toHaveLength(Object.keys(next).length);
  });

  test("replaces a function in its own slot if the new one has the strategy Recreate", async () => {
    const rig = await GraphRig.triangle(1, 0, 0);
    await rig.apply(graph("g", chain({ a: {} })));
    await rig.apply(graph("g", chain({ b: {} })));
    expect([rig.places("g-a"), rig.problem()]).toEqual([["s1"], expect.stringContaining("the strategy Recreate")]);
    await rig.apply(graph("g", chain({ b: { strategy: { type: "Recreate" } } })));
    expect([rig.places("g-b"), rig.isReady()]).toEqual([["s1"], true]);
  });

  test("keeps its functions' configs from being deleted", async () => {
    const rig = await GraphRig.triangle(1, 0, 0);
    await rig.apply(manifest("NetworkFunctionConfig", "acl", {}), graph("g", chain({ a: { configRef: "acl" } })));
    await expect(rig.delete("NetworkFunctionConfig", "acl")).rejects.toThrow(/ServiceGraph g uses config acl/);
  });
});

describe("admission", () => {
  test.each([
    [linking({ from: "src", to: "c:in" }), /no function called c/],
    [linking({ from: "src", to: "a:inn" }), /no port inn; did you mean in/],
    [linking({ from: "src", to: "a" }), /a is a function/],
    [linking({ from: "src:1", to: "a:in" }), /src is an Endpoint/],
    [linking({ from: "src", to: "a:in" }, { from: "src", to: "b:in" }), /link 1 .* and link 0 .* from src/],
    [linking({ from: "a:out", to: "dst" }, { from: "b:out", to: "dst" }), /way back of link 1 .* from dst/],
    [
      linking({ from: "src", to: "a:in", match: { tpDst: 80 } }, { from: "a:1", to: "dst", match: { tpSrc: "80" } }),
      /from a:in/,
    ],
    [linking({ from: "src", to: "dst", match: { etherType: "arp", tpDst: 1 } }), /no packet has both/],
    [linking({ from: "src", to: "dst", bandwidth: "fast" }), /not a bandwidth/],
    [graph("g", { functions, chain: ["a", "b", "dst"] }), /starts and ends at an Endpoint/],
    [graph("g", { functions, chain: ["src", "a", "a", "dst"] }), /same packets/],
    [graph("g", { functions, chain: ["src", "dst"], links: [] }), /keep one/],
    [graph("g", { functions }), /needs links or a chain/],
    [graph("g", chain({ a: { rewrites: true, replicas: 2 } })), /use 1 replica/],
    [graph("g", chain({ a: { p4File: "builtin:wyre" } })), /did you mean wire/],
    [graph("g", chain({ a: { strategy: { type: "Rolling" } } })), /RollingUpdate/],
    [graph("g", chain({ a: { annotations: { "business.workload/type": "gpu" } } })), /not a workload type/],
  ])("refuses case %#", async (written, message) => {
    const rig = await GraphRig.triangle(2, 2, 2);
    expect(() => rig.submit(written)).toThrow(message);
  });

  test("refuses a graph that takes another's packets or names", async () => {
    const rig = await GraphRig.triangle(2, 2, 2);
    await rig.apply(graph("g", chain({ "a-b": {} })), nf("h-a"));
    expect(() => rig.submit(graph("k", chain({ a: {} })))).toThrow(/of graph g both take/);
    expect(() => rig.submit(graph("h", chain({ a: {} }, {}, ["x", "y"])))).toThrow(/NetworkFunction h-a has taken/);
    expect(() => rig.submit(graph("g-a", chain({ b: {} }, {}, ["x", "y"])))).toThrow(/has taken/);
  });
});
