import { invalid } from "../../base/fleet-error.ts";
import { printable } from "../../base/terminal.ts";
import { located, readDocuments } from "../../input/documents.ts";
import { ProgramFiles } from "../../input/program-files.ts";
import { readSource, readText, STDIN } from "../../input/source.ts";
import { parseManifest } from "../../resources/manifest.ts";
import { type Choices, type Imported, type Input, UNNAMED } from "./importer.ts";
import { IMPORTERS } from "./importers.ts";
import { topologyFileOf } from "./labs/exercise-folder.ts";

export interface ImportOptions extends Partial<Choices> {
  /** A key of IMPORTERS. Left out, the content decides. */
  readonly format?: string | undefined;
  readonly paramFile?: string | undefined;
  readonly files?: ProgramFiles;
}

type Opened = Pick<Input, "source" | "file" | "bytes">;

/** An exercise's folder stands for its topology file. */
export async function openFile(named: string): Promise<Opened> {
  const source = topologyFileOf(named);
  return { source, file: source === STDIN ? "standard input" : source, bytes: await readSource(source) };
}

/** Converts a file to manifests. Returns undefined if no importer recognizes it. */
export async function importFile(
  { source, file, bytes }: Opened,
  options: ImportOptions = {},
): Promise<Imported | undefined> {
  const { format, paramFile, programs = new Map(), solution, files = new ProgramFiles() } = options;
  const text = readText(bytes, file);
  const importer = format ? IMPORTERS[format] : Object.values(IMPORTERS).find((each) => each.recognizes(text));
  if (!importer) return undefined;
  if (importer === IMPORTERS.tosca && programs.has(UNNAMED)) {
    throw invalid("--program: say which VDU or image it is for, like VDU1=builtin:firewall");
  }
  const [parameters] = paramFile === undefined ? [] : readDocuments(await readSource(paramFile), paramFile);

  const imported = await importer.convert({ source, file, bytes, parameters, programs, solution, files });
  for (const manifest of imported.manifests) {
    try {
      parseManifest(manifest.value);
    } catch (error) {
      throw located(error, manifest);
    }
  }
  return imported;
}

/** What to tell the user of an import, a line each. */
export function notesOf({ skipped, warnings, lab }: Imported, runsCommands = false): string[] {
  const unrun = (runsCommands ? [] : (lab?.commands ?? [])).map(
    ({ where, host, text }) => `${where}: ${text} (a shell command for ${host}, which only lab up --run-commands runs)`,
  );
  return [
    ...[...unrun, ...skipped].map((line) => `skipped ${printable(line)}`),
    ...warnings.map((line) => `warning: ${printable(line)}`),
  ];
}
