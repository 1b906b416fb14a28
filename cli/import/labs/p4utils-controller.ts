import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Part } from "../part.ts";
import { isFile, namesIn } from "./exercise-folder.ts";

/** The modules through which a script programs a p4-utils switch, by Thrift or by P4Runtime. */
const SWITCH_API = /^\s*(from|import)\s+p4utils\.utils\.(sswitch_|thrift_|p4runtime_|runtime_)/m;

/**
 * Warns that a project's controller cannot run, if it has one. The sign of one is a script, in the project's folder
 * or one below, that imports p4-utils' API. Failing that, it is a setting that is meant for one: scripts, or a CPU port.
 */
export function controllerWarnings(folder: string, root: Part, cpuPortWhere: string | undefined): string[] {
  const hint = Object(root.value).exec_scripts?.length > 0 ? root.where : cpuPortWhere;
  const within = (parent: string): string[] => namesIn(parent).map((name) => join(parent, name));
  const paths = within(folder);
  const where = [...paths, ...paths.flatMap(within)].find(isController) ?? hint;
  if (where === undefined) return [];
  return [
    `${where}: p4-utils' controllers need Thrift and that tool's own topology.json, and p4fleet provides neither; ` +
      "reach an NF by P4Runtime with p4fleet port-forward, and see its state with p4fleet registers and p4fleet entries",
  ];
}

export function thriftWarnings(switches: readonly Part[], alternative = ""): string[] {
  if (!switches[0]) return [];
  return [
    `${switches[0].where}: p4-utils runs ${switches.map(({ name }) => name).join(", ")} with Thrift only, which no agent ` +
      `can reach; p4fleet lab up runs P4Runtime switches instead${alternative}`,
  ];
}

function isController(path: string): boolean {
  try {
    return path.endsWith(".py") && isFile(path) && SWITCH_API.test(readFileSync(path, "utf8"));
  } catch {
    // A script that cannot be read is no reason to refuse the project.
    return false;
  }
}
