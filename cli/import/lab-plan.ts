import { FleetError, invalid } from "../../base/fleet-error.ts";
import { namespaceOf } from "../../bmv2/lab/network.ts";
import { killRecorded, runRecorded } from "../../bmv2/lab/recorded-process.ts";
import type { SwitchAddress, Topology } from "../../bmv2/lab/topology.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { located } from "../../input/documents.ts";
import { asLoaded, type Loaded } from "../../input/manifests.ts";
import { ProgramFiles } from "../../input/program-files.ts";
import { connectToLab } from "../lab/fleet.ts";
import type { Lab } from "../lab/folder.ts";
import { stopReason } from "../lab/lifecycle.ts";
import { recordedAs } from "../lab/parts.ts";
import { topologyIn } from "../lab/topology-file.ts";
import { importFile, notesOf, openFile } from "./import-file.ts";
import { type Choices, type ImportedLab, NO_BASE } from "./importer.ts";

export interface LabOptions extends Choices {
  readonly shared?: boolean | undefined;
  readonly runCommands?: boolean | undefined;
  note(line: string): void;
}

/** What `lab up` is to start. */
export interface LabPlan {
  readonly topology: Topology;
  /** Where the other tool would serve each switch, and so where the lab serves the NF of that name. */
  readonly addresses?: readonly SwitchAddress[];
  /** Puts another tool's programs and entries on the lab, once that is ready. */
  readonly populate?: (lab: Lab, signal: AbortSignal) => Promise<void>;
}

/** Reads a topology of ours, or another tool's lab. All is compiled and checked before anything is started. */
export async function planLab(source: string, options: LabOptions): Promise<LabPlan> {
  const { shared, runCommands, note } = options;
  const files = new ProgramFiles();
  const opened = await openFile(source);
  const imported = await importFile(opened, { ...options, files });
  if (!imported) {
    if (options.solution || options.programs.size > 0 || shared || runCommands) {
      throw invalid(`${opened.file} names no programs; give an exercise, or leave out the flags that are for one`);
    }
    return { topology: topologyIn(opened.bytes, opened.file) };
  }
  if (!imported.lab) throw invalid(`${opened.file} has no topology; give the exercise's folder, or use p4fleet import`);
  const { topology, folder, commands, addresses } = imported.lab;
  for (const line of notesOf(imported, runCommands)) note(line);

  // The lab declares its own Endpoints and Links.
  const manifests = imported.manifests.filter(({ value: { kind } }) => kind !== "Link" && kind !== "Endpoint");
  for (const manifest of manifests) {
    await files.resolveIn(manifest, NO_BASE, []).catch((error: unknown) => {
      throw located(error, manifest);
    });
  }
  const switches = topology.switches.map((each) => (shared ? { ...each, mode: "shared" as const } : each));
  return {
    topology: { ...topology, switches },
    addresses,
    async populate(lab, signal) {
      note("loading the programs and their entries");
      await load(lab, asLoaded(manifests, files, []), signal, note);
      if (runCommands) await run(lab, { folder, commands }, signal, note);
    },
  };
}

async function load(lab: Lab, loaded: Loaded, signal: AbortSignal, note: LabOptions["note"]): Promise<void> {
  const client = connectToLab(lab);
  const resources = loaded.manifests.map((manifest) => JSON.stringify(manifest));
  const { results, warnings } = await client.apply({ resources, programs: loaded.programs }).catch((error: unknown) => {
    throw loaded.locate(error);
  });
  for (const warning of warnings) note(`warning: ${warning}`);
  await waitUntilInEffect(
    client,
    results.flatMap(({ reference }) => reference ?? []),
    signal,
  );
}

/** Runs the hosts' commands. As in Mininet, a failure does not stop the rest, and & leaves one running. */
async function run(
  lab: Lab,
  { folder, commands }: Pick<ImportedLab, "folder" | "commands">,
  signal: AbortSignal,
  note: LabOptions["note"],
): Promise<void> {
  for (const { host, text, where } of commands) {
    const shell = recordedAs(lab, `host/${host}`);
    const inside = ["ip", "netns", "exec", namespaceOf(lab, host), "env", "-C", folder];
    const status = await runRecorded(shell, [...inside, "sh", "-c", text], signal);
    if (signal.aborted) {
      await killRecorded(shell);
      throw new FleetError("deadline_exceeded", `${stopReason(signal)}: ${where} had not ended; end it with &`);
    }
    if (status !== 0) note(`warning: ${where}: the command failed on ${host}; see ${shell.logFile}`);
  }
}
