import type { Importer, Input } from "../importer.ts";
import type { Part } from "../part.ts";
import { exerciseFolderOf } from "./exercise-folder.ts";
import { cpuPortIn, itemsOf, reference, requiredText, rootOf, whole } from "./fields.ts";
import { checkSize, importProject } from "./import-project.ts";
import { controllerWarnings } from "./p4utils-controller.ts";
import { FIRST_GRPC_PORT, gatewayIn, labNetworkOf, readWire } from "./p4utils-network.ts";
import type { Project } from "./project.ts";

/** Reads the NetworkX graph that p4-utils writes as topology.json when it starts a network. */
export const nodeLink: Importer = {
  description: "the topology.json that p4-utils writes",
  recognizes: (text) => /"multigraph"\s*:/.test(text) && /"nodes"\s*:/.test(text),
  convert: (input) => importProject(readProject(input), input),
};

/** The graph records a run, with its log files and interface names, so only what changes the network is listed. */
const SETTINGS = ["loss", "max_queue_size", "dhcp"];

function readProject(input: Input): Project {
  const root = rootOf(input);
  const nodes = itemsOf(root.get("nodes"));
  // NetworkX 3.6 calls links edges.
  const links = [...itemsOf(root.get("links")), ...itemsOf(root.get("edges"))];
  const named = (part: Part): { name: string; where: string } => ({
    name: requiredText(part.get("id")),
    where: part.where,
  });
  const [hosts, parts] = [
    nodes.filter((node) => node.get("isHost").value),
    nodes.filter((node) => node.get("isP4Switch").value),
  ];
  checkSize(root.where, parts.length, links.length);
  const others = nodes.filter((node) => !node.get("isHost").value && !node.get("isP4Switch").value).map(named);
  const switches = parts.map((part, at) => ({
    ...named(part),
    program: reference(part.get("p4_src")) ?? reference(part.get("json_path")),
    commandFile: reference(part.get("cli_input")),
    cpuPort: cpuPortIn(part.get("cpu_port_num")),
    grpcPort: whole(part.get("grpc_port")) ?? FIRST_GRPC_PORT + at,
    deviceId: whole(part.get("device_id")) ?? at + 1,
    priorityQueues: whole(part.get("priority_queues_num")),
  }));
  const { skipped, ...lab } = labNetworkOf({
    hosts: hosts.map((part) => ({ ...named(part), gateway: gatewayIn(part.get("defaultRoute")) })),
    wires: links.map((link) =>
      readWire([requiredText(link.get("node1")), requiredText(link.get("node2"))], link.where, (key) => link.get(key)),
    ),
    absent: new Set(others.map(({ name }) => name)),
    arp: { hosts: true, gateway: true },
  });
  const settings = [...nodes, ...links].flatMap((part) => SETTINGS.map((key) => part.get(key)));
  const folder = exerciseFolderOf(
    input,
    switches.flatMap(({ program, commandFile }) => [program, commandFile]),
  );
  return {
    folder,
    switches,
    ...lab,
    commands: [],
    skipped: [
      ...skipped,
      ...others.map(({ where, name }) => `${where}: ${name} (it is neither a host nor a P4 switch)`),
      ...settings.filter(({ value }) => value).map(({ where, name }) => `${where}: ${name}`),
    ],
    warnings: controllerWarnings(folder, root, switches.find(({ cpuPort }) => cpuPort)?.cpuPort?.where),
  };
}
