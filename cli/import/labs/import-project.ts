import { join, resolve } from "node:path";
import { FleetError, invalid, prefixed } from "../../../base/fleet-error.ts";
import { suggest } from "../../../base/suggest.ts";
import { MAX_SWITCHES } from "../../../bmv2/lab/network.ts";
import type { Topology } from "../../../bmv2/lab/topology.ts";
import { readRuntimeFile } from "../../../input/runtime-file.ts";
import { readSource, readText } from "../../../input/source.ts";
import { COMPILER } from "../../../p4/compile.ts";
import { parseTopology } from "../../lab/topology-file.ts";
import { readCommands } from "../commands/read-commands.ts";
import { configManifest, type Entries } from "../config-manifest.ts";
import { type Imported, type Input, p4infoOf, UNNAMED } from "../importer.ts";
import { FileChooser, hasCompiler, SOLUTION } from "./choose-files.ts";
import { combineEntries } from "./combine-entries.ts";
import { isFile, namesIn } from "./exercise-folder.ts";
import type { FileReference, Project } from "./project.ts";
import { functionOn, wiringOf } from "./wiring.ts";

const MAX_LINKS = 2000;
const NO_ENTRIES: Entries = { config: {}, locate: () => undefined };

/** Static ARP grows with the square of the hosts, so a topology is measured before anything is worked out. */
export function checkSize(where: string, switches: number, links: number): void {
  if (switches <= MAX_SWITCHES && links <= MAX_LINKS) return;
  throw invalid(`${where}: a topology has at most ${MAX_SWITCHES} switches and ${MAX_LINKS} links; split it`);
}

/** Opens what a project names, and makes each switch's program an NF on that switch, with its entries. */
export async function importProject(project: Project, input: Input): Promise<Imported> {
  const topology = topologyOf(project, input.file);
  const names = project.switches.map(({ name }) => name);
  const stranger = [...input.programs.keys()].find((name) => name !== UNNAMED && !names.includes(name));
  if (stranger) throw invalid(`--program: there is no switch called ${stranger}; ${suggest(stranger, names)}`);

  const chooser = new FileChooser(project.folder, input);
  const [skipped, warnings] = [[...project.skipped], [...project.warnings]];
  const switches = [];
  for (const each of project.switches) {
    const file = each.runtimeFile && (await open(each.runtimeFile, chooser));
    const runtime = file && readRuntimeFile(file.bytes, file.path, skipped);
    const { path, where = "" } = runtime?.program ?? {};
    switches.push({ ...each, runtime, program: path ? { path, where } : each.program, p4info: runtime?.p4info });
  }

  const manifests = [];
  for (const each of switches) {
    const { name, where, runtime, commandFile } = each;
    const program = chooser.program(each, switches);
    const commands = commandFile && (await open(commandFile, chooser));
    const canCheck = commands !== undefined || !/\.p4$/i.test(program.p4File) || hasCompiler();
    if (!canCheck) warnings.push(`${program.p4File} needs ${COMPILER}, which is not on PATH, so no entry is checked`);
    try {
      const p4info = canCheck ? await p4infoOf(program, input.files) : undefined;
      const played = commands && p4info && readCommands(readText(commands.bytes, commands.path), commands.path, p4info);
      const both = runtime && played && p4info && combineEntries(runtime, played, p4info);
      for (const line of [...(played?.skipped ?? []), ...(both?.skipped ?? [])]) skipped.push(line);
      for (const line of played?.warnings ?? []) warnings.push(line);
      manifests.push(
        configManifest(name, both ?? runtime ?? played ?? NO_ENTRIES, where, p4info),
        functionOn(topology, name, program, each.cpuPort),
      );
    } catch (error) {
      throw withSolutionHint(error, project.folder, input);
    }
  }
  if (input.solution && !chooser.hasUsedSolution) {
    throw invalid(
      `${join(project.folder, SOLUTION)} has none of this exercise's files; leave out --solution, and name a program with --program`,
    );
  }
  const bare = switches.filter(({ runtime, commandFile }) => !runtime && !commandFile).map(({ name }) => name);
  if (bare.length > 0) {
    const remedy = "write any that are needed with a controller, or add them to the config of that name";
    warnings.push(`no file gives entries to ${bare.join(", ")}; ${remedy}`);
  }

  return {
    manifests: [
      ...manifests,
      ...wiringOf(
        topology,
        project.links.map(({ where }) => where),
      ),
    ],
    skipped: [...new Set(skipped)].sort(new Intl.Collator("en", { numeric: true }).compare),
    warnings: [...new Set([...warnings, ...chooser.warnings])],
    lab: {
      topology,
      folder: resolve(project.folder),
      commands: project.commands,
      addresses: switches.map(({ name, grpcPort, deviceId }) => ({ name, grpcPort, deviceId })),
    },
  };
}

/** Each switch runs its program whole, and hosts have no IPv6 unless they are given it, as in the other tools. */
function topologyOf({ switches, hosts, links }: Project, file: string): Topology {
  checkSize(file, switches.length, links.length);
  try {
    return parseTopology({
      switches: Object.fromEntries(
        switches.map(({ name, priorityQueues }) => [
          name,
          { mode: "dedicated", priorityQueues: priorityQueues || undefined },
        ]),
      ),
      hosts: Object.fromEntries(
        hosts.map(({ name, fields }) => [name, { ...fields, ipv6: fields.ip?.includes(":") ?? false }]),
      ),
      links: links.map(({ where: _, ...link }) => link),
    });
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    const [list, key] = error.path;
    const part = list === "links" ? links[Number(key)] : [...switches, ...hosts].find(({ name }) => name === key);
    throw invalid(`${part?.where ?? file}: ${error.message}`);
  }
}

async function open(reference: FileReference, chooser: FileChooser): Promise<{ path: string; bytes: Uint8Array }> {
  const path = chooser.file(reference.path);
  const solved = chooser.solved(reference.path);
  if (solved && !isFile(path))
    throw invalid(`${reference.where}: there is no file ${path}; write it, or take ${solved} with --solution`);
  return { path, bytes: await readSource(path).catch((error) => Promise.reject(prefixed(reference.where, error))) };
}

/** An exercise's own program has gaps, so it may not compile, or may lack the tables that its entries name. */
function withSolutionHint(error: unknown, folder: string, { solution, programs }: Input): unknown {
  const isUntried = !solution && programs.size === 0 && namesIn(join(folder, SOLUTION)).length > 0;
  if (!isUntried || !(error instanceof FleetError) || error.code !== "invalid_argument") return error;
  return invalid(`${error.message}\nIf the exercise is unfinished, --solution runs its solution.`);
}
