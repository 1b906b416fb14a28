import { compareText } from "../../../resources/resource.ts";
import type { Importer, Input, ShellCommand } from "../importer.ts";
import type { Part } from "../part.ts";
import { exerciseFolderOf, makeVariable } from "./exercise-folder.ts";
import {
  amount,
  compareNames,
  cpuPortIn,
  itemsOf,
  membersOf,
  reference,
  requiredText,
  rootOf,
  text,
  unreadIn,
  whole,
} from "./fields.ts";
import { withCommands, withPrefix } from "./host-commands.ts";
import { checkSize, importProject } from "./import-project.ts";
import type { Project, ProjectHost, ProjectLink } from "./project.ts";

const FIRST_GRPC_PORT = 50051;

/** Reads an exercise of p4lang/tutorials: today's topology.json, or that of 2018, whose hosts are a list. */
export const tutorials: Importer = {
  description: "a P4 tutorials exercise",
  recognizes: (text) => /"links"\s*:\s*\[\s*\[|"(runtime_json|cli_input)"\s*:/.test(text),
  convert: (input) => importProject(readProject(input), input),
};

function readProject(input: Input): Project {
  const root = rootOf(input);
  const parts = membersOf(root.get("switches"));
  checkSize(root.where, parts.length, 0);
  // Mininet makes the switches in the order of their names, and each takes the next gRPC port and device id.
  const order = parts.map(({ name }) => name).sort(compareNames);
  const switches = parts.map((part) => ({
    name: part.name,
    where: part.where,
    program: reference(part.get("program")),
    runtimeFile: reference(part.get("runtime_json")),
    commandFile: reference(part.get("cli_input")),
    cpuPort: cpuPortIn(part.get("cpu_port")),
    priorityQueues: whole(part.get("priority_queues")),
    grpcPort: FIRST_GRPC_PORT + order.indexOf(part.name),
    deviceId: order.indexOf(part.name),
  }));
  const folder = exerciseFolderOf(
    input,
    switches.flatMap(({ runtimeFile, commandFile }) => [runtimeFile, commandFile]),
  );
  const links = itemsOf(root.get("links")).map(readLink);
  const commands: ShellCommand[] = [];
  const hosts = root.get("hosts");
  const network = Array.isArray(hosts.value)
    ? networkOf2018(itemsOf(hosts), links)
    : { hosts: membersOf(hosts).map((host) => readHost(host, commands)), links };
  const usual = makeVariable(folder, "DEFAULT_PROG");
  return {
    folder,
    switches: switches.map((each) => ({ ...each, program: each.program ?? usual })),
    ...network,
    commands,
    skipped: unreadIn(root),
    warnings: [],
  };
}

function readLink(part: Part): ProjectLink {
  if (!Array.isArray(part.value) || part.value.length < 2) throw part.error('write a link like ["h1", "s1-p1"]');
  const end = (at: number): string => requiredText(part.get(at)).replace(/-p(\d+)$/, ":$1");
  // Mininet takes a bandwidth of 0 for no limit.
  return {
    a: end(0),
    b: end(1),
    delay: amount(part.get(2)),
    bandwidth: amount(part.get(3)) || undefined,
    where: part.where,
  };
}

function readHost(part: Part, commands: ShellCommand[]): ProjectHost {
  const fields = { ip: withPrefix(text(part.get("ip"))), mac: text(part.get("mac")) };
  return { name: part.name, where: part.where, fields: withCommands(fields, part, commands) };
}

/** Ports go to the sorted links of hosts, and then to those between switches. Addresses come from the names. */
function networkOf2018(listed: readonly Part[], written: readonly ProjectLink[]): Pick<Project, "hosts" | "links"> {
  const names = new Set(listed.map(requiredText));
  const ordered = written
    .map((link) =>
      names.has(link.b) || (!names.has(link.a) && link.a > link.b) ? { ...link, a: link.b, b: link.a } : link,
    )
    .sort((x, y) => Number(names.has(y.a)) - Number(names.has(x.a)) || compareText(x.a + x.b, y.a + y.b));
  const lastPorts = new Map<string, number>();
  const withPort = (node: string): string => {
    if (names.has(node) || node.includes(":")) return node;
    return `${node}:${lastPorts.set(node, (lastPorts.get(node) ?? 0) + 1).get(node)}`;
  };
  const neighbours = new Map(ordered.map(({ a, b }) => [a, b]));
  const hosts = listed.map((part) => {
    const name = requiredText(part);
    const [host, nearest] = [name, neighbours.get(name) ?? "s1"].map((node) =>
      Number(/^\D+(\d+)(:|$)/.exec(node)?.[1]),
    );
    if (host === undefined || nearest === undefined || !(host < 255 && nearest < 256)) {
      throw part.error(`${name}'s address comes from its number and its switch's; name them like h1 and s1`);
    }
    const mac = `00:00:00:00:${[nearest, host].map((byte) => byte.toString(16).padStart(2, "0")).join(":")}`;
    // Both ends of a host's link have one MAC, and the gateway's address is made up.
    const gateway = `10.0.${host}.254`;
    return {
      name,
      where: part.where,
      fields: { ip: `10.0.${nearest}.${host}/24`, mac, gateway, arp: { [gateway]: mac } },
    };
  });
  return { hosts, links: ordered.map((link) => ({ ...link, a: withPort(link.a), b: withPort(link.b) })) };
}
