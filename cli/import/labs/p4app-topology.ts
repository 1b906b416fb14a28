import type { Input } from "../importer.ts";
import type { Part } from "../part.ts";
import { exerciseFolderOf } from "./exercise-folder.ts";
import { itemsOf, membersOf, reference } from "./fields.ts";
import { checkSize } from "./import-project.ts";
import { FIRST_GRPC_PORT, gatewayIn, type Network } from "./p4utils-network.ts";
import type { FileReference, ProjectSwitch } from "./project.ts";

/** A switch as both formats give it. `part` has the settings in which they differ. */
interface ListedSwitch extends Omit<ProjectSwitch, "deviceId" | "cpuPort"> {
  readonly part: Part;
}

/** The lists of a p4app.json, which today's format and that of 2020 write alike. */
interface Lists {
  readonly topology: Part;
  readonly switches: readonly ListedSwitch[];
  readonly hosts: Network["hosts"];
  readonly links: readonly Part[];
  /** The folder that the switches' files are relative to. */
  readonly folder: string;
}

/** `programIn` finds the program that a switch names, or that the file names for all of them. */
export function listsOf(root: Part, input: Input, programIn: (part: Part) => FileReference | undefined): Lists {
  const topology = root.get("topology");
  const [parts, links] = [membersOf(topology.get("switches")), itemsOf(topology.get("links"))];
  checkSize(root.where, parts.length, links.length);
  const usual = programIn(root);
  const switches = parts.map((part, at) => ({
    part,
    name: part.name,
    where: part.where,
    program: programIn(part) ?? usual,
    commandFile: reference(part.get("cli_input")),
    grpcPort: FIRST_GRPC_PORT + at,
  }));
  const hosts = membersOf(topology.get("hosts")).map((part) => ({
    name: part.name,
    where: part.where,
    gateway: gatewayIn(part.get("defaultRoute")),
  }));
  const files = switches.flatMap(({ program, commandFile }) => [program, commandFile]);
  return { topology, switches, hosts, links, folder: exerciseFolderOf(input, files) };
}
