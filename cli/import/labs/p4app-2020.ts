import type { Input, ShellCommand } from "../importer.ts";
import type { Part } from "../part.ts";
import { FileChooser } from "./choose-files.ts";
import { isFile } from "./exercise-folder.ts";
import { amount, flag, ownOr, reference, requiredText, text, unreadIn } from "./fields.ts";
import { withCommands } from "./host-commands.ts";
import { assignAddresses, macOf, numberPorts, STRATEGIES, takeFree } from "./p4app-addresses.ts";
import { listsOf } from "./p4app-topology.ts";
import { controllerWarnings, thriftWarnings } from "./p4utils-controller.ts";
import { cpuPortsOf, cpuWire, type End, labNetworkOf, type Network, nodesOf, type Wire } from "./p4utils-network.ts";
import type { Project } from "./project.ts";

/* The p4app.json of p4-utils up to 2020 (commit 597c6f27), which most course repositories have. */

const OWN_KEYS = ["switch_cli", "topo_module", "topodb_module"];
/** Settings of p4-utils' own console, logs and tools, which change nothing in the network. */
const HARMLESS = new Set(["cli", "enable_log", "switch", "switch_cli", "compiler", "language", "topodb_module"]);
const USUAL_OPTIONS = /^(\s*--(target bmv2\S*|arch v1model|std p4-16))*\s*$/;

export const isOf2020 = (root: Part): boolean =>
  !root.get("p4_src").exists && OWN_KEYS.some((key) => key in Object(root.value));

export function readProjectOf2020(root: Part, input: Input): Project {
  const { topology, switches, hosts, links, folder } = listsOf(root, input, (part) => reference(part.get("program")));
  const parts = switches.map(({ part }) => part);
  const deviceIds = deviceIdsOf(parts.map(({ name }) => name));

  const strategy = text(topology.get("assignment_strategy"));
  const network: Network = {
    hosts,
    wires: links.map((link) => readLink(link, topology)),
    absent: new Set(),
    arp: {
      hosts: flag(topology.get("auto_arp_tables")) ?? true,
      gateway: flag(topology.get("auto_gw_arp")) ?? true,
      prefix: 24,
    },
  };
  const cpuWires = parts.flatMap((part) => cpuWire(part.name, ownOr(part.get("cpu_port"), root.get("cpu_port"))) ?? []);
  numberPorts([...network.wires, ...cpuWires]);
  if (strategy === "manual") assignByHand(network, topology);
  else assignAddresses(network, deviceIds, STRATEGIES.find((each) => each === strategy) ?? "mixed");
  const { skipped, ...lab } = labNetworkOf(network);

  const commands: ShellCommand[] = [];
  const chooser = new FileChooser(folder, input);
  const missing = switches.flatMap(({ commandFile: file }) => (file && !isFile(chooser.file(file.path)) ? file : []));
  const cpuPorts = cpuPortsOf(cpuWires);
  const isKnown = strategy === undefined || [...STRATEGIES, "manual"].includes(strategy);
  return {
    folder,
    switches: switches.map(({ part: _, ...each }) => ({
      ...each,
      deviceId: deviceIds.get(each.name) ?? 0,
      commandFile: missing.some((file) => file === each.commandFile) ? undefined : each.commandFile,
      cpuPort: cpuPorts.get(each.name),
    })),
    links: lab.links,
    hosts: lab.hosts.map((host) => ({
      ...host,
      fields: withCommands(host.fields, topology.get("hosts").get(host.name), commands),
    })),
    commands,
    skipped: [
      ...skipped,
      ...missing.map(({ where, path }) => `${where}: cli_input (there is no ${path}, which p4-utils lets pass too)`),
      ...customized(root, parts),
      ...unreadIn(root, (key) => HARMLESS.has(key)),
    ],
    warnings: [
      ...(isKnown ? [] : [`${topology.get("assignment_strategy").where}: p4-utils takes ${strategy} for mixed`]),
      ...controllerWarnings(folder, root, cpuWires[0]?.where),
      ...thriftWarnings(parts),
    ],
  };
}

/** A switch called sN is device N. The others take the free ids, in the order of the numbers in their names. */
function deviceIdsOf(names: readonly string[]): Map<string, number> {
  const numberIn = (name: string): number => Number(/\d+/.exec(name)?.[0] ?? Number.NaN);
  const weightOf = (name: string): number =>
    [...name].reduce((sum, letter, at) => sum + letter.charCodeAt(0) * 255 * (name.length - at), 0);
  const rankOf = (name: string): number => (Number.isNaN(numberIn(name)) ? weightOf(name) : numberIn(name));
  const ownId = (name: string): number => (name.startsWith("s") && numberIn(name)) || 0;
  const taken = new Set(names.map(ownId));
  return new Map(names.toSorted((a, b) => rankOf(a) - rankOf(b)).map((name) => [name, ownId(name) || takeFree(taken)]));
}

function readLink(link: Part, topology: Part): Wire {
  const option = (key: string): string | number | undefined =>
    amount(ownOr(link.get(2).get(key), topology.get(`default_${key}`))) || undefined;
  const end = (node: string): End => ({ node, port: undefined, ip: undefined, mac: undefined });
  const [a, b] = nodesOf(link);
  return { ends: [end(a), end(b)], where: link.where, bandwidth: option("bw"), delay: option("delay") };
}

/** Each host has its `ip`, and perhaps a `gw` and a `mac`. A switch has its own address on a link under the peer's name. */
function assignByHand({ hosts, wires }: Network, topology: Part): void {
  for (const host of hosts) {
    const part = topology.get("hosts").get(host.name);
    const ends = wires.find(({ ends }) => ends.some(({ node }) => node === host.name))?.ends;
    if (!ends) continue;
    const [own, far] = ends[0].node === host.name ? ends : [ends[1], ends[0]];
    const ip = requiredText(part.get("ip"));
    if (ip === "auto") throw part.get("ip").error(`the lab's hosts do not use DHCP; give ${host.name} an address`);
    const farIp = text(topology.get("switches").get(far.node).get(host.name));
    host.gateway = text(part.get("gw")) ?? host.gateway;
    Object.assign(own, { ip: ip.includes("/") ? ip : `${ip}/24`, mac: text(part.get("mac")) ?? macOf(0, ip) });
    Object.assign(far, { ip: host.gateway, mac: farIp ? macOf(0, farIp) : macOf(1, ip) });
  }
}

/** Compiler options and Python classes that are not the usual ones. */
function customized(root: Part, switches: readonly Part[]): string[] {
  const options = [root, ...switches].map((part) => part.get("options"));
  const modules = ["topo_module", "controller_module", "mininet_module"].map((key) => root.get(key));
  return [
    ...options
      .filter((part) => !USUAL_OPTIONS.test(text(part) ?? ""))
      .map(({ where }) => `${where}: options (to use them, compile the program yourself and name it with --program)`),
    ...modules
      .filter(({ value }) => value && !String(Object(value).module_name).startsWith("p4utils."))
      .map(({ where, name }) => `${where}: ${name} (no Python is run, so the network is as p4-utils' own would be)`),
  ];
}
