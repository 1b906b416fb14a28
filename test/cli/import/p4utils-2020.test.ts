import { expect, test } from "vitest";
import { EXERCISE, importFolder } from "./samples.ts";

const { Makefile: _, ...FILES } = EXERCISE;
const TOPOLOGY = {
  links: [
    ["h3", "s2"],
    ["s2", "s10", { delay: "5ms" }],
    ["s2", "h1"],
    ["web", "s10"],
    ["edge", "s10"],
  ],
  hosts: { h1: {}, h3: {}, web: {} },
  switches: { s10: {}, s2: { program: "build/guard.json", cli_input: "line/s2.txt" }, edge: {} },
};

function importApp(topology = {}, settings = {}, files = {}, options = {}) {
  const app = {
    program: "build/pass.json",
    switch: "simple_switch",
    options: "--target bmv2 --arch v1model --std p4-16",
    switch_cli: "simple_switch_CLI",
    topo_module: { file_path: "", module_name: "p4utils.mininetlib.apptopo", object_name: "AppTopo" },
    controller_module: null,
    ...settings,
    topology: { ...TOPOLOGY, ...topology },
  };
  return importFolder({ ...FILES, ...files, "p4app.json": JSON.stringify(app, undefined, 1) }, options);
}

test("ports follow the links as written, sN is device N, and no strategy means mixed", async () => {
  const { cables, addresses, hosts, notes, specs } = await importApp({ default_bw: 10 });
  expect(cables).toEqual(["h3 s2:1", "s2:2 s10:1", "h1 s2:3", "web s10:2", "edge:1 s10:3"]);
  expect(addresses.map(({ deviceId }) => deviceId)).toEqual([10, 2, 1]);
  expect([hosts.h1, hosts.web]).toMatchObject([
    { ip: "10.0.2.1/24", arp: { "10.0.2.3": "00:00:0a:00:02:03", "10.0.2.254": "00:01:0a:00:02:01" } },
    { ip: "10.0.10.1/24", gateway: "10.0.10.254" },
  ]);
  expect(specs("Link")["s2-s10"]).toMatchObject({ bandwidth: "10Mbps", latency: "5ms" });
  expect(notes.filter((note) => note.startsWith("skipped"))).toEqual([]);
});

test("with the manual strategy, hosts give their addresses, gateways and commands", async () => {
  const hosts = {
    h1: { ip: "10.1.1.5", gw: "10.1.1.1" },
    h3: { ip: "10.1.2.5/16", gw: "10.1.2.1", commands: ["arp -s 10.1.2.9 02:00:00:00:00:09", "date"] },
    web: { ip: "10.1.1.80", mac: "02:00:00:00:00:50" },
  };
  const switches = { ...TOPOLOGY.switches, s2: { h1: "10.1.1.1" } };
  const imported = await importApp({ assignment_strategy: "manual", hosts, switches });
  expect(imported.hosts.h1).toMatchObject({ ip: "10.1.1.5/24", mac: "00:00:0a:01:01:05", gateway: "10.1.1.1" });
  expect([imported.hosts.h1.arp, imported.hosts.h3.arp]).toEqual([
    { "10.1.1.1": "00:00:0a:01:01:01", "10.1.1.80": "02:00:00:00:00:50" },
    { "10.1.2.1": "00:01:0a:01:02:05", "10.1.2.9": "02:00:00:00:00:09" },
  ]);
  expect(imported.notes).toContainEqual(expect.stringContaining("date (a shell command for h3"));

  hosts.web.ip = "auto";
  await expect(importApp({ assignment_strategy: "manual", hosts })).rejects.toThrow(/p4app.json:\d+: .*DHCP/);
});

test("a CPU port comes after a switch's links, and may be asked for all switches at once", async () => {
  const switches = { ...TOPOLOGY.switches, edge: { cpu_port: false } };
  const { specs } = await importApp({ switches, auto_arp_tables: 0 }, { cpu_port: true });
  expect(Object.values(specs("NetworkFunction")).map(({ cpuPort }) => cpuPort)).toEqual([4, 4, undefined]);
});

test("a default that every switch overrides is not listed as skipped", async () => {
  const own = { program: "build/pass.json", cpu_port: true };
  const { notes } = await importApp({ switches: { s10: own, s2: own, edge: own } }, { cpu_port: true });
  expect(notes.filter((note) => note.startsWith("skipped"))).toEqual([]);
});

test("a command file that only the solution has is read with --solution", async () => {
  const switches = { ...TOPOLOGY.switches, s2: { ...TOPOLOGY.switches.s2, cli_input: "todo.txt" } };
  const { specs } = await importApp(
    { switches },
    {},
    { "solution/todo.txt": FILES["line/s2.txt"] },
    { solution: true },
  );
  expect(specs("NetworkFunctionConfig").s2.tables.acl.entries).not.toEqual([]);
});

test("what p4-utils lets pass, and what is not run, is listed", async () => {
  const { notes } = await importApp(
    { assignment_strategy: "L2", switches: { ...TOPOLOGY.switches, edge: { cli_input: "gone.txt" } } },
    { options: "--std p4-16 -DFAST", controller_module: { module_name: "mine", object_name: "Mine" } },
  );
  expect(notes.join("\n")).toMatch(/options \(.*controller_module \(.*there is no gone.txt.*takes L2 for mixed/s);
});
