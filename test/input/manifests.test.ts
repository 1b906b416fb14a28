import { describe, expect, test } from "vitest";
import { signatureOf } from "../../resources/flow-match.ts";
import { parseManifest } from "../../resources/manifest.ts";
import { parseBandwidth } from "../../resources/quantity.ts";
import { compiled, planFiles, yaml } from "./rig.ts";

const rule = (fields) => yaml("FlowRule", "r", `{ingressPort: h1, actions: DROP, ${fields}}`);
const parsed = async (text) => parseManifest((await planFiles({ "main.yaml": text })).manifests[0]);

test("letter case in a kind or a MAC changes nothing", async () => {
  const clean = await parsed(rule("dlSrc: 0a:00:00:00:00:ff"));
  const typed = await parsed(rule("dlSrc: 0A-00-00-00-00-FF").replace("FlowRule", "flowrule"));
  expect([typed.kind, signatureOf(typed.spec)]).toEqual([clean.kind, signatureOf(clean.spec)]);
});

test("a bandwidth may be spelt in several ways", () => {
  expect(["10Mbps", "10 Mbit/s", "10mbit", "0.01Gbps", 10].map(parseBandwidth)).toEqual([10, 10, 10, 10, 10]);
});

test.each([
  ["a misspelt field", rule("tpDest: 80"), /main.yaml:4: .*did you mean tpDst/],
  ["an EtherType with no 0x", rule("etherType: 0800"), /main.yaml:4: .*write 800 or 0x0800/],
  ["a MAC with no colons", rule("dlSrc: 001122334455"), /001122334455 is not a MAC/],
  [
    "a padded count",
    yaml("nf", "a", '{p4File: "builtin:wire", priority: 010}'),
    /write 10, with no quotes or leading zeros/,
  ],
  ["bytes for bits", yaml("Link", "l", '{a: "s1:1", b: "s2:1", bandwidth: 10MBps}'), /in bits/],
  ["another tool's file", '{"hosts": {}, "switches": {}}', /p4fleet import/],
  ["a file of comments", "# nothing yet", /there are no manifests/],
])("%s is refused by name", async (_, text, cause) => {
  await expect(planFiles({ "main.yaml": text })).rejects.toThrow(cause);
});

describe("a file of IML's", () => {
  const IML = `apiVersion: core.loom.io/v1alpha1
kind: Application
metadata: {name: shop}
---
apiVersion: scheduling.loom.io/v1alpha1
kind: NetworkFunctionDeployment
metadata: {name: guard, namespace: default}
spec:
  selector: {matchLabels: {nf: guard}}
  template:
    metadata: {name: guard, labels: {nf: guard}}
    spec:
      p4File: builtin:firewall
      targetSelector: {p4target.loom.io/arch: v1model}
      configRef: {name: acl}
      controlPlane: {image: guard}
---
apiVersion: core.loom.io/v1alpha1
kind: NetworkFunctionConfig
metadata: {name: acl}
spec:
  tables:
    acl:
      entries:
        - matchFields: [{name: srcAddr, type: Ternary, ternary: {value: {ipv4Address: 10.1.0.0}, mask: "0xFFFF0000"}}]
          action: {name: allow}
        - matchFields: [{name: dstPort, type: Range, range: {low: {int: "1"}, high: {int: "1023"}}}]
          action: {name: deny}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
`;

  test("applies as it is, and what is skipped is listed with its line", async () => {
    const { placements, warnings, manifests } = await planFiles({ "main.yaml": IML });
    expect(placements).toMatchObject([{ workload: "guard", target: "s1" }]);
    expect(manifests[1].spec.tables.acl.entries.map(({ priority }) => priority)).toEqual([2, 1]);
    expect(warnings.map((line) => line.replace(/^.*main.yaml:/, ""))).toEqual([
      expect.stringMatching(/^1: skipped Application shop/),
      expect.stringMatching(/^23: acl has no priorities, so earlier entries win/),
      expect.stringMatching(/^30: skipped Deployment shop \(apps\/v1\)/),
      expect.stringMatching(/^16: controlPlane is skipped/),
    ]);
  });

  test("has a misspelt kind refused, not skipped", async () => {
    const misspelt = IML.replace("NetworkFunctionConfig", "NetworkFunctionConfg");
    await expect(planFiles({ "main.yaml": misspelt })).rejects.toThrow(/:19: .*did you mean NetworkFunctionConfig/);
  });
});

describe("a runtimeFile", () => {
  const { json, p4info } = compiled("matching");
  const RUNTIME = `{
  "table_entries": [
    {"_comment": "routes", "_comment": "and more"},
    {"table": "TestIngress.prefixes",
     "match": {"address": [340282366920938463463374607431768211455, 128], "nibble": [1]},
     "action_name": "answer",
     "action_params": {"verdict": 1}},
    {"table": "TestIngress.prefixes", "default_action": true,
     "action_name": "TestIngress.answer", "action_params": {"verdict": 2}}
  ],
  "multicast_group_entries": [
    {"multicast_group_id": 1, "replicas": [
      {"egress_port": 1, "instance": 1}]}
  ]
}`.replaceAll("\n", "\r\n");
  const withRuntime = (runtime) =>
    planFiles({
      "main.yaml": `${yaml("nfc", "c", "{runtimeFile: topo/s1.json}")}---\n${yaml("nf", "a", "{p4File: m.json, configRef: c}")}`,
      "m.json": json,
      "m.p4info.txtpb": p4info,
      ...(runtime && { "topo/s1.json": runtime }),
    });

  test("becomes the config's entries, with every digit", async () => {
    expect((await withRuntime(RUNTIME)).manifests[0].spec).toMatchObject({
      tables: {
        "TestIngress.prefixes": {
          entries: [{ match: { address: [String(2n ** 128n - 1n), 128] } }],
          defaultAction: { parameters: { verdict: 2 } },
        },
      },
      multicastGroups: [{ id: 1, replicas: [{ port: 1, instance: 1 }] }],
    });
  });

  test.each([
    ['"TestIngress.prefixes"', '"TestIngress.prefixs"', /s1.json:4: .*did you mean TestIngress.prefixes/],
    ['"nibble": [1]', '"nibble": [16]', /s1.json:5: .*too wide/],
    ['"action_name": "answer"', '"action_name": "anser"', /s1.json:6: .*did you mean answer/],
    ['"action_params": {"verdict": 1}', '"action_param": {}', /s1.json:7: .*did you mean action_params/],
    ['"verdict": 1', '"verdict": 256', /s1.json:7: .*too wide/],
    ['"verdict": 2', '"verdic": 2', /s1.json:9: .*did you mean verdict/],
    ['"egress_port": 1', '"egress_port": -1', /s1.json:13: /],
    [/.*/s, "", /main.yaml:4: spec.runtimeFile: there is no file/],
  ])("with %s written as %s is refused at that line", async (right, wrong, cause) => {
    await expect(withRuntime(RUNTIME.replace(right, wrong))).rejects.toThrow(cause);
  });
});
