import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, p4fleet, startFleet } from "../support/live-fleet.ts";
import { denyPort, endpoint, nf, rule } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

const ONE_SWITCH = { switches: { s1: {} } };

onEverySwitch("the demo", (kind) => {
  test("delivers and denies packets, recovers from a dead switch, and says which switch it used", async () => {
    const { status, stdout, stderr } = await p4fleet(["demo", "--switch", kind]);
    expect(status, stderr).toBe(0);
    expect(stdout).toMatch(
      /TCP 80\s+20\s+20\s+0\n.*\n.*TCP 23\s+20\s+0\s+20[\s\S]*Killed switch s2[\s\S]*demo-wire\S+\s+Running\s+s3/,
    );
    expect(stdout).toContain(`on ${kind === "bmv2" ? "BMv2" : "the embedded switch"}.`);
  });
});

test("a user applies files, reads the fleet back, and deletes it again", async () => {
  const fleet = await startFleet("embedded", ONE_SWITCH);
  const compiled = (name) => readFileSync(packagePath("p4/programs/compiled", name));
  const listingOne = {
    id: "default~web",
    hardTimeout: "0",
    priority: "50",
    ingressPort: "h1",
    etherType: "0x800",
    tpSrc: "80",
    protocol: "TCP",
    actions: "OUTPUT=fw:in",
  };
  const folder = scratchFolder({
    "fleet.json": JSON.stringify([
      endpoint("h1", "s1:1"),
      endpoint("h2", "s1:2"),
      denyPort("acl", 23),
      rule("on", "fw:out", "h2"),
    ]),
    "fw.yaml": JSON.stringify(nf("fw", { p4File: "acl.json", configRef: { name: "acl" } })),
    "web.json": JSON.stringify({ flowrule: listingOne }),
    "acl.json": compiled("firewall.json"),
    "acl.p4info.txt": compiled("firewall.p4info.txtpb"),
  });
  const run = async (...args) => {
    const { status, stdout, stderr } = await fleet.cli(args);
    expect(status, stderr).toBe(0);
    return stdout;
  };

  expect(await run("apply", "-f", folder, "--dry-run")).toMatch(/networkfunction\/fw created \(dry run\)[\s\S]*s1/);
  expect(await fleet.list("NetworkFunction")).toEqual([]);
  expect(await run("apply", "-f", folder, "--wait")).toContain("flowrule/web created");
  await fleet.expectDelivery("s1:1", frame({ srcPort: 80 }), "s1:2");

  const [table, json, described, entries, counters] = await Promise.all([
    run("get", "nfs,targets"),
    run("get", "flowrules", "-o", "json"),
    run("describe", "nf/fw"),
    run("entries", "fw"),
    run("counters", "rule/web"),
    run("wait", "nf", "fw", "--for", "phase=Running"),
  ]);
  expect(table).toMatch(/fw\s+Running\s+s1\s+acl.json[\s\S]*s1\s+Ready\s+Shared/);
  expect(JSON.parse(json).items.map(({ status }) => status.counters.packets)).toEqual([1, 1]);
  expect(described).toMatch(/It is on s1[\s\S]*Counters:[\s\S]*Started/);
  expect(entries).toMatch(/acl\s+1\s+protocol=6 dstPort=23\s+deny\(\)\s+0/);
  expect(counters).toMatch(/forwarded\s+1\s+100/);
  const misspelt = await Promise.all([fleet.cli(["counters", "f"]), fleet.cli(["entries", "fw", "--table", "acls"])]);
  expect(misspelt.map(({ stderr }) => stderr).join()).toMatch(/did you mean fw\?[\s\S]*did you mean acl\?/);

  expect(await run("delete", "-f", folder)).toContain("networkfunction/fw deleted");
  expect(await fleet.list("FlowRule")).toEqual([]);
});

test("mistakes get a message and an exit status, and no stack trace", async () => {
  const fleet = await startFleet("embedded", ONE_SWITCH);
  const acl = [
    "apiVersion: p4fleet/v1",
    "kind: NetworkFunctionConfig",
    "metadata: {name: acl}",
    "spec:",
    "  tables:",
    "    acl:",
    "      entries:",
  ];
  const folder = scratchFolder({
    "acl.yaml": [
      ...acl,
      "        - action: deny",
      "          priority: 1",
      "          match: {dstPort: 99999}",
      "---",
      JSON.stringify(nf("fw", { p4File: "builtin:firewall", configRef: "acl" })),
    ].join("\n"),
  });
  const [wide, missing, pending, usage] = await Promise.all([
    fleet.cli(["apply", "-f", join(folder, "acl.yaml")]),
    fleet.cli(["get", "nf", "nothing"]),
    fleet.cli(["apply", "-f", "-", "--wait", "--timeout", "3s"], {
      input: JSON.stringify(nf("far", { targetSelector: { site: "moon" } })),
    }),
    fleet.cli(["get"]),
  ]);
  expect(wide).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^error: \S+acl.yaml:10: .*too wide for dstPort.*the most is 65535\n$/),
  });
  expect(missing).toMatchObject({
    status: 1,
    stderr: "error: there is no NetworkFunction called nothing in namespace default\n",
  });
  expect(pending).toMatchObject({ status: 3, stderr: expect.stringContaining("networkfunction/far: ") });
  expect(usage.status).toBe(2);
  expect((await fleet.list("NetworkFunction")).map(({ metadata }) => metadata.name)).toEqual(["far"]);

  await fleet.controller.stop();
  expect(await fleet.cli(["get", "nf"])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^error: cannot reach the controller at .*\n$/),
  });
});

test("a second agent is refused the data folder of the first, and a wait names the target whose agent is gone", async () => {
  const fleet = await startFleet("embedded", ONE_SWITCH);
  if (process.platform === "linux") await expect(fleet.startAgent("s1")).rejects.toThrow(/another agent is using/);
  await fleet.stopAgent("s1");
  await expect.poll(async () => (await fleet.get("P4Target", "s1")).status.conditions[0].status).toBe("Unknown");
  const { results } = await fleet.submit(endpoint("h", "s1:1"));
  await expect(waitUntilInEffect(fleet.client, [results[0].reference], 200)).rejects.toThrow(
    /s1 is not Ready: its agent/,
  );
});
