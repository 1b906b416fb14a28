import { join } from "node:path";
import { importFile, notesOf, openFile } from "../../../cli/import/import-file.ts";
import { compiled } from "../../input/rig.ts";
import { scratchFolder } from "../../support/scratch.ts";

/* Our own files, in the shapes of the other tools'. */

export const TOPOLOGY = `{
  "hosts": {
    "h1": {"ip": "10.0.1.1/24", "mac": "08:00:00:00:01:AA", "commands": [
      "route add default gw 10.0.1.9 dev eth0",
      "arp -i eth0 -s 10.0.1.9 08:00:00:00:02:bb",
      "echo hello > greeting"]},
    "h2": {"ip": "10.0.2.2/31", "mac": "08:00:00:00:02:bb", "commands": [
      "ip route add default via 10.0.2.3",
      "ip neigh add 10.0.2.3 lladdr 08:00:00:00:01:aa dev eth0 nud permanent"]}
  },
  "switches": {
    "s1": {"runtime_json": "line/s1-runtime.json", "cpu_port": "510"},
    "s2": {"cli_input": "line/s2.txt", "program": "build/guard.json"},
    "s3": {}
  },
  "links": [["h1", "s1-p1"], ["s1-p2", "s2-p1", "0", 50], ["s2-p2", "s3-p1", 2], ["s3-p2", "h2"]]
}`;

export const RUNTIME = `{"target": "bmv2", "p4info": "build/guard.p4.p4info.txtpb", "bmv2_json": "build/guard.json",
  "table_entries": [
    {"table": "acl", "match": {"dstPort": [23, 23]}, "priority": 1, "action_name": "deny", "action_params": {}}]}`;

/** A line for the firewall's table that matches only the destination. */
export const aclLine = (action, destination, priority) =>
  `table_add acl ${action} 0&&&0 0&&&0 0&&&0 ${destination} 0&&&0 0&&&0 0&&&0 0->65535 0->65535 => ${priority}\n`;

/** An exercise that has been built, and has no source. */
export const EXERCISE = {
  Makefile: "TOPO = line/topology.json\r\nDEFAULT_PROG = pass.p4\r\n",
  "line/topology.json": TOPOLOGY,
  "line/s1-runtime.json": RUNTIME,
  "line/s2.txt": aclLine("deny", "10.0.0.0&&&255.0.0.0", 20) + aclLine("allow", "10.0.0.0&&&255.255.252.0", 10),
  "build/guard.json": compiled("firewall").json,
  "build/guard.p4.p4info.txtpb": compiled("firewall").p4info,
  "build/pass.json": compiled("wire").json,
  "build/pass.p4.p4info.txtpb": compiled("wire").p4info,
};

export const P4APP = `{
  "p4_src": "build/pass.json", "cli": true, "pcap_dump": false,
  "exec_scripts": [{"cmd": "python controller.py"}],
  "topology": {
    "assignment_strategy": "mixed",
    "default": {"bw": 10},
    "links": [["s2", "s10"], ["h3", "s2"], ["web", "s10"], ["h1", "s10"],
      ["s10", "s1", {"port1": 1, "delay": "5ms", "bw": 0.5, "loss": 1}]],
    "hosts": {"h1": {}, "h3": {}, "web": {}},
    "switches": {"s10": {}, "s2": {"p4_src": "build/guard.json", "cli_input": "line/s2.txt"}, "s1": {}}
  }
}`;

export const NODE_LINK = JSON.stringify({
  directed: false,
  multigraph: false,
  nodes: [
    { id: "h1", isHost: true, defaultRoute: "via 10.0.1.254", log_dir: "./log" },
    { id: "s1", isP4Switch: true, cls: null, device_id: 7, json_path: "build/pass.json", cpu_port_num: 5 },
  ],
  links: [{ node1: "h1", node2: "s1", port1: 0, port2: 4, bw: 5, ip1: "10.0.1.1/24", ip2: "10.0.1.254/24" }].map(
    (link) => ({ ...link, addr1: "00:00:0a:00:01:01", addr2: "00:01:0a:00:01:01" }),
  ),
});

/** Imports a scratch folder, or `path` within it. Paths in the answer are relative to the folder. */
export async function importFolder(files, { path = "", programs = {}, ...options } = {}) {
  const folder = scratchFolder(files);
  const imported = await importFile(await openFile(join(folder, path)), {
    ...options,
    programs: new Map(Object.entries(programs)),
  });
  const short = (text) => text.replaceAll(`${folder}/`, "");
  const manifests = imported.manifests.map(({ value }) => value);
  const specs = (kind) =>
    Object.fromEntries(
      manifests.filter((each) => each.kind === kind).map(({ metadata, spec }) => [metadata.name, spec]),
    );
  const { hosts = [], cables = [], switches } = imported.lab?.topology ?? {};
  return {
    folder,
    manifests,
    specs,
    switches,
    addresses: imported.lab?.addresses,
    notes: notesOf(imported).map(short),
    programs: Object.values(specs("NetworkFunction")).map(({ p4File }) => short(p4File)),
    hosts: Object.fromEntries(hosts.map((host) => [host.name, host])),
    cables: cables.map(({ a, b }) => `${a.node}${a.port === undefined ? "" : `:${a.port}`} ${b.node}:${b.port}`),
  };
}
