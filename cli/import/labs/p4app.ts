import { suggest } from "../../../base/suggest.ts";
import type { Importer, Input } from "../importer.ts";
import type { Part } from "../part.ts";
import { flag, membersOf, ownOr, reference, rootOf, text, unreadIn, whole } from "./fields.ts";
import { importProject } from "./import-project.ts";
import { isOf2020, readProjectOf2020 } from "./p4app-2020.ts";
import { assignAddresses, assignPorts, STRATEGIES, type Strategy, takeFree } from "./p4app-addresses.ts";
import { listsOf } from "./p4app-topology.ts";
import { controllerWarnings, thriftWarnings } from "./p4utils-controller.ts";
import { cpuPortsOf, cpuWire, labNetworkOf, type Network, nodesOf, readWire, type Wire } from "./p4utils-network.ts";
import type { FileReference, Project } from "./project.ts";

/** Settings of p4-utils' own console, logs and classes, which change nothing in the network. */
const HARMLESS = new Set(["cli", "enable_log", "module_name"]);

/** Reads the p4app.json of nsg-ethz/p4-utils. */
export const p4app: Importer = {
  description: "a p4-utils p4app.json",
  recognizes: (text) => /"topology"\s*:\s*\{/.test(text) && /"switches"\s*:/.test(text),
  convert(input) {
    const root = rootOf(input);
    return importProject(isOf2020(root) ? readProjectOf2020(root, input) : readProject(root, input), input);
  },
};

const programIn = (part: Part): FileReference | undefined =>
  reference(part.get("p4_src")) ?? reference(part.get("program"));

function readProject(root: Part, input: Input): Project {
  const { topology, switches: listed, hosts, links, folder } = listsOf(root, input, programIn);
  const parts = listed.map(({ part }) => part);
  const ids = new Set(parts.flatMap((part) => whole(part.get("device_id")) ?? []));
  const switches = listed.map(({ part, ...each }) => ({
    ...each,
    grpcPort: whole(part.get("grpc_port")) ?? each.grpcPort,
    deviceId: whole(part.get("device_id")) ?? takeFree(ids),
    priorityQueues: whole(part.get("priority_queues_num")),
  }));

  const defaults = topology.get("default");
  const routers = membersOf(topology.get("routers"));
  const network: Network = {
    hosts,
    wires: links.map((link) => readLink(link, defaults)),
    absent: new Set(routers.map(({ name }) => name)),
    arp: { hosts: flag(defaults.get("auto_arp_tables")) ?? true, gateway: flag(defaults.get("auto_gw_arp")) ?? true },
  };
  const cpuWires = parts.flatMap((part) => cpuWire(part.name, part.get("cpu_port")) ?? []);
  assignPorts([...network.wires, ...cpuWires]);
  const strategy = strategyIn(topology.get("assignment_strategy"));
  assignAddresses(network, new Map(switches.map(({ name, deviceId }) => [name, deviceId])), strategy);
  const { skipped, ...lab } = labNetworkOf(network);

  const classOf = (part: Part): string | undefined => text(part.get("switch_node").get("object_name"));
  const usualClass = classOf(root);
  const thriftOnly = parts.filter((part) => (classOf(part) ?? usualClass) !== "P4RuntimeSwitch");
  // The P4Info that it asks for is always made, so it is marked as read, and not listed as skipped.
  root.get("compiler_module").get("options").get("p4rt");
  const cpuPorts = cpuPortsOf(cpuWires);
  return {
    folder,
    switches: switches.map((each) => ({ ...each, cpuPort: cpuPorts.get(each.name) })),
    ...lab,
    commands: [],
    skipped: [
      ...skipped,
      ...routers.map(({ where, name }) => `${where}: ${name} (the lab has no routers)`),
      ...unreadIn(root, (key) => HARMLESS.has(key)),
    ],
    warnings: [
      ...controllerWarnings(folder, root, cpuWires[0]?.where),
      ...thriftWarnings(thriftOnly, ", and so does p4-utils if switch_node is P4RuntimeSwitch"),
    ],
  };
}

function readLink(link: Part, defaults: Part): Wire {
  return readWire(nodesOf(link), link.where, (key) => ownOr(link.get(2).get(key), defaults.get(key)));
}

function strategyIn(part: Part): Strategy | undefined {
  const name = text(part)?.toLowerCase();
  const strategy = STRATEGIES.find((each) => each === name);
  if (strategy || name === undefined || name === "manual") return strategy;
  throw part.error(`there is no assignment_strategy called ${name}; ${suggest(name, STRATEGIES)}`);
}
