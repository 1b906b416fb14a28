import { prefixed } from "../../base/fleet-error.ts";
import type { SwitchAddress, Topology } from "../../bmv2/lab/topology.ts";
import type { Located, Manifest } from "../../input/documents.ts";
import type { ProgramFiles } from "../../input/program-files.ts";
import { BUILTIN_PREFIX, builtinProgram } from "../../p4/builtins.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";

/** The key in `programs` for a program that was given with no name. */
export const UNNAMED = "";

/** What the user has said about which programs to run. */
export interface Choices {
  /** A `p4File` for each name that the file has in place of a program. */
  readonly programs: ReadonlyMap<string, string>;
  /** A file in an exercise's solution folder stands in for the one of the same name. */
  readonly solution?: boolean | undefined;
}

/** Another tool's file, with what the user has said about it. */
export interface Input extends Choices {
  /** A path, a URL, or `-`. Names in the file are relative to it. */
  readonly source: string;
  /** The file's name in messages. */
  readonly file: string;
  readonly bytes: Uint8Array;
  /** The parameter file's content, if there is one. */
  readonly parameters: Located | undefined;
  /** Compiles each program once, for the importer and for whoever applies its manifests. */
  readonly files: ProgramFiles;
}

/** A line of a host's setup that is no address, gateway or neighbour. */
export interface ShellCommand {
  readonly host: string;
  readonly text: string;
  readonly where: string;
}

/** The network that a file describes. */
export interface ImportedLab {
  readonly topology: Topology;
  /** Where `commands` expect to run. */
  readonly folder: string;
  readonly commands: readonly ShellCommand[];
  readonly addresses: readonly SwitchAddress[];
}

export interface Imported {
  /** Each manifest can locate its source lines. Programs' paths are absolute. */
  readonly manifests: readonly Located<Manifest>[];
  /** Each note starts with FILE:LINE. */
  readonly skipped: readonly string[];
  readonly warnings: readonly string[];
  readonly lab?: ImportedLab;
}

/** Turns one format into manifests. An error names the file and line. */
export interface Importer {
  readonly description: string;
  recognizes(text: string): boolean;
  convert(input: Input): Imported | Promise<Imported>;
}

/** Importers' paths are absolute, or relative to the working folder. */
export const NO_BASE = ".";

export interface NamedProgram {
  readonly p4File: string;
  readonly p4Info?: string | undefined;
  /** The `FILE:LINE` or the flag that names it. */
  readonly where: string;
}

/** Compiles the program if it is source. */
export async function p4infoOf({ p4File, p4Info, where }: NamedProgram, files: ProgramFiles): Promise<P4Info> {
  try {
    if (p4File.startsWith(BUILTIN_PREFIX)) return builtinProgram(p4File).p4info;
    return (await files.load(NO_BASE, p4File, p4Info)).p4info;
  } catch (error) {
    throw prefixed(where, error);
  }
}
