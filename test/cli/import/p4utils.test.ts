import { expect, test } from "vitest";
import { EXERCISE, importFolder, NODE_LINK, P4APP } from "./samples.ts";

const { Makefile: _, ...FILES } = EXERCISE;
const importApp = (text = P4APP) => importFolder({ ...FILES, "p4app.json": text, "topology.json": NODE_LINK });

test("a p4app.json's ports follow its sorted links, and its device ids the order of its switches", async () => {
  const { cables, addresses, programs, specs } = await importApp();
  expect(cables).toEqual(["s2:2 s10:3", "h3 s2:1", "web s10:4", "h1 s10:2", "s10:1 s1:1"]);
  expect(addresses[1]).toEqual({ name: "s2", grpcPort: 9560, deviceId: 2 });
  expect(programs).toEqual(["build/pass.json", "build/guard.json", "build/pass.json"]);
  expect(specs("Link")).toMatchObject({
    "s2-s10": { bandwidth: "10Mbps" },
    "s10-s1": { bandwidth: "0.5Mbps", latency: "5ms" },
  });
});

test.each([
  ["mixed", "10.0.1.2/24", "10.0.1.254", { "10.0.1.1": "00:00:0a:00:01:01", "10.0.1.254": "00:01:0a:00:01:02" }],
  ["l3", "10.1.2.2/24", "10.1.2.1", { "10.1.2.1": "00:01:0a:01:02:02" }],
  ["l2", "10.0.0.2/16", undefined, { "10.0.0.1": "00:00:0a:00:00:01", "10.0.0.3": "00:00:0a:00:00:03" }],
])("the %s strategy gives a host %s, with its gateway and neighbours", async (strategy, ip, gateway, arp) => {
  const { hosts } = await importApp(P4APP.replace("mixed", strategy));
  expect(hosts.web).toEqual({ name: "web", ip, gateway, arp, mac: expect.any(String), ipv6: false });
});

test("with no strategy, written addresses are kept and the others are filled in", async () => {
  const { hosts } = await importApp(
    P4APP.replace('"assignment_strategy": "mixed",', "")
      .replace(
        '["h3", "s2"]',
        '["h3", "s2", {"params1": {"ip": "10.0.0.1/24"}, "sw_ip2": "10.0.0.9/24", "addr2": "02:00:00:00:00:09"}]',
      )
      .replace('"h3": {}', '"h3": {"defaultRoute": "via 10.0.0.9"}'),
  );
  expect([hosts.h1.ip, hosts.h3.ip, hosts.h3.arp]).toEqual([
    "10.0.0.2/8",
    "10.0.0.1/24",
    { "10.0.0.9": "02:00:00:00:00:09" },
  ]);
});

test("static ARP can be switched off", async () => {
  const { hosts } = await importApp(P4APP.replace('"bw": 10', '"auto_arp_tables": false, "auto_gw_arp": false'));
  expect(hosts.web.arp).toEqual({});
});

test("a CPU port's cable and a router's take their port numbers, and the first gives the NF's cpuPort", async () => {
  const { cables, notes, specs } = await importApp(
    P4APP.replace('"s10": {}', '"s10": {"cpu_port": true}')
      .replace('["h3", "s2"]', '["h3", "s2"], ["r1", "s2"]')
      .replace('"hosts"', '"routers": {"r1": {}}, "hosts"'),
  );
  expect(cables).toEqual(expect.arrayContaining(["s2:3 s10:3", "web s10:5"]));
  expect(notes.join("\n")).toMatch(/:7: the link from r1 to s2.*:9: r1 /s);
  expect(Object.values(specs("NetworkFunction")).map(({ cpuPort }) => cpuPort)).toEqual([4, undefined, undefined]);
});

test("scripts and settings with no counterpart are listed, and so are switches that speak only Thrift", async () => {
  expect((await importApp()).notes).toEqual([
    expect.stringMatching(/^skipped p4app.json:3: exec_scripts/),
    "skipped p4app.json:8: loss",
    expect.stringMatching(/^warning: p4app.json:1: p4-utils' controllers need Thrift/),
    expect.stringMatching(/^warning: p4app.json:10: p4-utils runs s10, s2, s1 with Thrift only/),
    expect.stringMatching(/^warning: no file gives entries to s10, s1/),
  ]);
  const grpc = P4APP.replace('"cli": true', '"switch_node": {"module_name": "m", "object_name": "P4RuntimeSwitch"}');
  expect((await importApp(grpc)).notes.join()).not.toMatch(/Thrift only|switch_node/);
});

test("a project with a controller is told what that lacks and what to use instead, and one without is not", async () => {
  const files = { ...FILES, "p4app.json": P4APP.replace(/"exec_scripts.*/, "") };
  const warningsWith = async (script) =>
    (await importFolder({ ...files, "control/main.py": script })).notes.filter((line) => line.includes("controllers"));
  expect(await warningsWith("from p4utils.utils.sswitch_thrift_API import SimpleSwitchThriftAPI")).toEqual([
    expect.stringMatching(/^warning: control\/main.py: .*Thrift.*topology.json.*port-forward.*registers.*entries/),
  ]);
  expect(await warningsWith("from p4utils.mininetlib.network_API import NetworkAPI")).toEqual([]);
});

test("a misspelt strategy is refused at its line", async () => {
  await expect(importApp(P4APP.replace("mixed", "mixd"))).rejects.toThrow(/p4app.json:5: .*did you mean mixed/);
});

test("the topology.json that p4-utils writes gives the network that it ran", async () => {
  const { hosts, cables, addresses, specs } = await importFolder({ ...FILES, "topology.json": NODE_LINK });
  expect([cables, addresses[0].deviceId, specs("NetworkFunction").s1.cpuPort]).toEqual([["h1 s1:4"], 7, 5]);
  expect(hosts.h1).toMatchObject({ ip: "10.0.1.1/24", arp: { "10.0.1.254": "00:01:0a:00:01:01" } });
});

test("a switch gets the priority queues that it asks for", async () => {
  const { switches } = await importApp(P4APP.replace('"s10": {}', '"s10": {"priority_queues_num": 8}'));
  expect(switches.map(({ priorityQueues }) => priorityQueues)).toEqual([8, undefined, undefined]);
});
