import { create } from "@bufbuild/protobuf";
import { describe, expect, test } from "vitest";
import { apply } from "../../controller/engine/admission/apply.ts";
import { remove } from "../../controller/engine/admission/remove.ts";
import { fail } from "../../controller/reconcilers/health/evict.ts";
import { acceptReport } from "../../controller/reconcilers/health/target.ts";
import { Fleet } from "../../controller/state/fleet.ts";
import { builtinProgram } from "../../p4/builtins.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { ReportRequestSchema } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { meets, parseSelector } from "../../resources/selector.ts";
import { config, denyPort, deployment, endpoint, link, manifest, nf, rule } from "../support/manifests.ts";
import { SimulatedFleet } from "./steering/simulated-fleet.ts";

const firewall = nf("fw", { p4File: "builtin:firewall", configRef: "acl" });
const graphWithAcl = manifest("ServiceGraph", "g", {
  functions: { fw: firewall.spec },
  chain: ["h", "fw", "other"],
});
const acl = (entry) => config("acl", { tables: { acl: { entries: [{ priority: 1, action: "deny", ...entry }] } } });

function refusal(fleet, manifests) {
  const before = fleet.everything();
  try {
    apply(fleet, manifests);
  } catch (error) {
    expect(fleet.everything()).toEqual(before);
    return `${error.path.join(".")}: ${error.message}`;
  }
}

describe("an apply is refused whole, with the place and the remedy, for", () => {
  test.each([
    ["a misspelt field", [nf("a", { targetNmae: "s1" })], /^1.spec.targetNmae: .*did you mean targetName\?/],
    [
      "a misspelt required field",
      [manifest("NetworkFunction", "a", { p4file: "x" })],
      /p4file: .*did you mean p4File\?/,
    ],
    ["a cpuPort that is one of the usual ports", [nf("a", { cpuPort: 2 })], /^1.spec.cpuPort: 2 is .* port out/],
    ["a cpuPort that is the drop port", [nf("a", { cpuPort: 511 })], /^1.spec.cpuPort: .*511 is the drop port/],
    [
      "a template's cpuPort that is one of its ports",
      [deployment("a", 1, { ports: { up: 64 }, cpuPort: 64 })],
      /^1.spec.template.spec.cpuPort: 64 is the number of port up/,
    ],
    [
      "a function's cpuPort that is one of its ports",
      [manifest("ServiceGraph", "g", { functions: { f: nf("f", { cpuPort: 1 }).spec }, chain: ["h", "f", "other"] })],
      /^1.spec.functions.f.cpuPort: 1 is the number of port in/,
    ],
    ["a missing field", [manifest("Endpoint", "a", {})], /^1.spec.port: this field is required/],
    ["a misspelt kind", [manifest("FlowRul", "a", {})], /^1.kind: .*did you mean FlowRule\?/],
    ["another API's kind", [{ ...nf("a"), apiVersion: "apps/v1" }], /apiVersion: .*write p4fleet\/v1/],
    ["a name with a slash", [nf("a/b")], /metadata.name: .*use letters/],
    ["one name given twice", [nf("a"), nf("a")], /^2.metadata.name: .*twice/],
    ["an unknown builtin", [nf("a", { p4File: "builtin:firewal" })], /p4File: .*did you mean firewall\?/],
    [
      "a path, which the controller never reads",
      [nf("a", { p4File: "/etc/hosts" })],
      /p4File: the controller does not read/,
    ],
    [
      "a quantity with no number",
      [nf("a", { resources: { requests: { memory: "lots" } } })],
      /requests.memory: .*like 2, 500m or 4Gi/,
    ],
    [
      "an unknown table",
      [firewall, config("acl", { tables: { acls: {} } })],
      /^2.spec.tables.acls: .*did you mean acl\?/,
    ],
    [
      "a value that is too wide",
      [firewall, acl({ match: { dstPort: 70_000 } })],
      /entries.0.match.dstPort: .*too wide/,
    ],
    ["a ternary entry with no priority", [firewall, acl({ priority: undefined })], /needs a priority/],
    ["a port that the NF lacks", [nf("a"), rule("r", "a:inn", "h")], /^2.spec.ingressPort: .*did you mean in\?/],
    ["an NF named as if it were an Endpoint", [nf("a"), rule("r", "h", "a")], /actions: .*such as a:in/],
    ["an unknown action", [manifest("FlowRule", "r", { ingressPort: "h", actions: "FLOOD" })], /write OUTPUT=PORT/],
    ["a match that no packet passes", [rule("r", "h", "h", { etherType: "0x806", tpDst: 80 })], /no packet has both/],
    ["IPv4 and IPv6 in one match", [rule("r", "h", "h", { nwSrc: "10.0.0.1", nwDst: "::1" })], /no packet has both/],
    ["a VLAN id that is too wide", [rule("r", "h", "h", { vlanId: 4096 })], /vlanId: .*0 to 4095/],
    [
      "two rules that nothing tells apart",
      [rule("a", "h", "h", { protocol: 6 }), rule("b", "h", undefined, { protocol: "TCP" })],
      /same packets/,
    ],
    [
      "two such rules, of which one gives the port's number",
      [nf("f"), rule("a", "f:out", "h"), rule("b", "f:2", undefined)],
      /same packets/,
    ],
    ["an IPv4 address for an IPv6 field", [firewall, acl({ match: { srcAddr6: "10.0.0.1" } })], /is an IPv4 address/],
    ["an IPv6 address for an IPv4 field", [firewall, acl({ match: { srcAddr: "::1" } })], /is an IPv6 address/],
    [
      "a config that does not fit a graph's function",
      [graphWithAcl, acl({ match: { dstPort: 70_000 } })],
      /^2.spec.tables.acl.entries.0.match.dstPort: .*too wide/,
    ],
    ["a second owner of a port", [endpoint("other", "s1:01")], /Endpoint default\/other is on port s1:1/],
    ["a Link on an Endpoint's port", [link("l", "s1:1", "s2:1")], /is on port s1:1/],
    ["a bandwidth in bytes", [link("l", "s1:2", "s2:1", { bandwidth: "10MBps" })], /bandwidth: .*in bits/],
    ["an Event", [manifest("Event", "e", {})], /only the controller/],
  ])("%s", (_title, manifests, expected) => {
    expect(refusal(new Fleet(0), [endpoint("h", "s1:1"), ...manifests])).toMatch(expected);
  });

  test("a program that does not match its P4Info", () => {
    const fleet = new Fleet(0);
    const packed = packProgram({
      ...builtinProgram("builtin:wire"),
      p4info: builtinProgram("builtin:firewall").p4info,
    });
    fleet.programs.add(packed);
    expect(refusal(fleet, [nf("a", { p4File: `x@${digestOf(packed)}` })])).toMatch(
      /P4Info does not match the program.*one run of p4c/,
    );
  });

  test("a new program that a stored config does not fit", () => {
    const fleet = new Fleet(0);
    apply(fleet, [firewall, denyPort("acl", 23)]);
    expect(refusal(fleet, [nf("fw", { configRef: "acl" })])).toMatch(
      /^0.spec.configRef: config acl does not fit builtin:wire/,
    );
  });
});

test("a target says what its switch cannot read, for as long as its agent does", () => {
  const fleet = new Fleet(0);
  const conditionsAfter = (unreadable: string) => {
    acceptReport(fleet, "t1", create(ReportRequestSchema, { description: { arch: "tna" }, health: {}, unreadable }));
    return fleet.get("P4Target", "t1").status.conditions.filter(({ type }) => type === "Readable");
  };
  expect(conditionsAfter("it cannot read meter m")).toMatchObject([
    { status: "False", message: "it cannot read meter m" },
  ]);
  expect(conditionsAfter("")).toEqual([]);
});

test("an Endpoint cannot take the CPU port, on which probes would then be dropped", () => {
  const fleet = new Fleet(0);
  const description = { arch: "v1model", capacity: {}, labels: {}, cpuPort: 255 };
  acceptReport(fleet, "s1", create(ReportRequestSchema, { description, health: {} }));
  expect(refusal(fleet, [endpoint("h", "s1:255")])).toMatch(/^0.spec.port: port 255 is the CPU port of s1/);
});

test.each([
  ["a misspelt request", { resources: { requests: { memroy: "1Gi" } } }, "did you mean memory?"],
  ["a NAT that does not say that it rewrites", { p4File: "builtin:nat" }, "set rewrites: true"],
])("%s is taken, with a warning", (_title, spec, expected) => {
  expect(apply(new Fleet(0), [nf("a", spec)]).warnings).toEqual([expect.stringContaining(expected)]);
});

test("applying a Failed NF again says how to restart it", () => {
  const fleet = new Fleet(0);
  apply(fleet, [nf("a")]);
  fail(fleet, fleet.get("NetworkFunction", "a", "default"), "Evicted", "a taint");
  expect(apply(fleet, [nf("a")]).warnings).toEqual([expect.stringContaining("delete it first")]);
});

test("a Link whose MTU leaves no room for NSH is taken, with a warning", () => {
  const { warnings } = apply(new Fleet(0), [link("l", "s1:1", "s2:1", { mtu: 1500 })]);
  expect(warnings).toContainEqual(expect.stringContaining("needs 1522"));
});

test("a config that comes with the graph that uses it draws no warning", () => {
  const { warnings } = apply(new Fleet(0), [denyPort("acl", 23), graphWithAcl]);
  expect(warnings).not.toContainEqual(expect.stringContaining("config"));
});

test("rules from an Endpoint and from an NF of the same name do not clash", () => {
  const manifests = [endpoint("x", "s1:1"), nf("x"), rule("a", "x", "x:in"), rule("b", "x:out", "x")];
  expect(refusal(new Fleet(0), manifests)).toBeUndefined();
});

test("a config cannot be deleted from under its NF, but the two can go together", () => {
  const fleet = new Fleet(0);
  const { results } = apply(fleet, [denyPort("acl", 23), firewall]);
  const references = results.map(({ reference }) => reference);
  expect(() => remove(fleet, references.slice(0, 1), false)).toThrow(/NetworkFunction fw uses config acl/);
  expect(fleet.everything()).toHaveLength(2);
  remove(fleet, references, false);
  expect(fleet.everything()).toEqual([]);
});

test("applying a file again, or what get printed, changes nothing and keeps the NF's target", async () => {
  const simulated = new SimulatedFleet(["s1", "s2"], []);
  simulated.apply(nf("a"), nf("b"));
  await simulated.settle();
  const stored = simulated.fleet.get("NetworkFunction", "b", "default");
  expect(stored.spec.targetName).toBe("s2");
  for (const again of [nf("b"), JSON.parse(JSON.stringify(stored))]) {
    expect(simulated.apply(again).results).toMatchObject([{ outcome: "unchanged" }]);
  }
});

describe("as in Kubernetes", () => {
  const asking = (...matchExpressions) => ({ targetSelector: { matchExpressions } });
  const tolerating = (toleration) => ({ tolerations: [toleration] });
  const warningsOf = (spec) => {
    const taints = [{ key: "lab", value: "ml", effect: "NoSchedule", timeAdded: "2030-01-01T00:00:00Z" }];
    const target = manifest("P4Target", "s1", { taints }, { labels: { zone: "a", mode: "Shared" } });
    return apply(new Fleet(0), [nf("a", spec), target]).warnings;
  };

  test.each([
    [asking({ key: "zone", operator: "In" }), "zone In with no values"],
    [asking({ key: "zone", operator: "Exists", values: ["b"] }), "which are ignored"],
    [asking({ key: "k", operator: "Exists" }, { key: "k", operator: "DoesNotExist" }), "asks for k and !k"],
    [asking(...["In", "NotIn"].map((operator) => ({ key: "k", operator, values: ["a"] }))), "k=a and k!=a"],
    [{ targetSelector: { zome: "a" } }, "did you mean zone?"],
    [{ targetSelector: { zone: "b" } }, "none has zone=b"],
    [tolerating({ effect: "NoSchedule" }), "has no key"],
    [tolerating({ key: "lab" }), "every taint lab has one"],
    [tolerating({ key: "lab=ml" }), "as three fields"],
    [tolerating({ key: "lab", operator: "Exists", value: "x" }), "Exists ignores"],
    [tolerating({ key: "node.kubernetes.io/unreachable", operator: "Exists" }), "never sets"],
  ])("%j is taken with a warning", (spec, expected) => {
    expect(warningsOf(spec)).toEqual([expect.stringContaining(expected)]);
  });

  test.each([
    { targetSelector: { mode: "shared" } },
    asking({ key: "zone", operator: "Exists" }, { key: "zone", operator: "NotIn", values: ["b"] }),
    tolerating({ key: "later", operator: "", effect: "" }),
    tolerating({ operator: "Exists" }),
  ])("%j needs no warning", (spec) => expect(warningsOf(spec)).toEqual([]));

  test("an empty field is an unset one, and is not stored", () => {
    const fleet = new Fleet(0);
    apply(fleet, [nf("a", tolerating({ key: "k" }))]);
    const empty = manifest("NetworkFunction", "a", nf("a", tolerating({ key: "k", operator: "", effect: "" })).spec, {
      namespace: "",
    });
    expect(apply(fleet, [empty]).results).toMatchObject([{ outcome: "unchanged" }]);
  });

  test.each([
    [tolerating({ key: "k", tolerationSeconds: 5 }), /0.tolerationSeconds: .*set effect to NoExecute/],
    [tolerating({ key: "k", effect: "NoExecut" }), /did you mean NoExecute/],
    [{ resources: { requests: { cpu: "-1" } } }, /is negative/],
  ])("%j is refused", (spec, expected) => expect(refusal(new Fleet(0), [nf("a", spec)])).toMatch(expected));

  test.each(
    Object.entries({
      "1E3": 1e3,
      "1e-3": 1e-3,
      "+2k": 2e3,
      "1E": 1e18,
      "1Ei": 2 ** 60,
      "1u": 1e-6,
      "1n": 1e-9,
      "1.Ki": 1024,
    }),
  )("the quantity %s is %d", (text, value) => expect(parseQuantity(text)).toBe(value));

  test.each(
    Object.entries({
      "n>9": true,
      "n < 10": false,
      "zone>1": false,
      "! gone": true,
      " ": true,
      "zone in (,a),n": true,
    }),
  )("-l '%s' is %s of n=10,zone=a", (text, isMet) =>
    expect(parseSelector(text).every((each) => meets({ n: "10", zone: "a" }, each))).toBe(isMet),
  );
});
