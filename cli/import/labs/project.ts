import type { WrittenTopology } from "../../lab/topology-file.ts";
import type { ShellCommand } from "../importer.ts";

/** Another tool's lab, as its topology file has it. Nothing that the file names has been opened. */
export interface Project {
  /** The folder that its paths are relative to. */
  readonly folder: string;
  readonly switches: readonly ProjectSwitch[];
  readonly hosts: readonly ProjectHost[];
  readonly links: readonly ProjectLink[];
  readonly commands: readonly ShellCommand[];
  readonly skipped: readonly string[];
  readonly warnings: readonly string[];
}

/** A path as a file has it, and the `FILE:LINE` where. */
export interface FileReference {
  readonly path: string;
  readonly where: string;
}

/** The number by which a switch's program knows its CPU port, and the `FILE:LINE` that decides it. */
export interface CpuPort {
  readonly port: number;
  readonly where: string;
}

export interface ProjectSwitch {
  readonly name: string;
  readonly where: string;
  /** Source, or what it is compiled to. A runtime file's own program comes before it. */
  readonly program: FileReference | undefined;
  readonly runtimeFile?: FileReference | undefined;
  readonly commandFile: FileReference | undefined;
  readonly cpuPort: CpuPort | undefined;
  readonly priorityQueues?: number | undefined;
  readonly grpcPort: number;
  readonly deviceId: number;
}

export type HostFields = NonNullable<WrittenTopology["hosts"]>[string];

export interface ProjectHost {
  readonly name: string;
  readonly where: string;
  readonly fields: HostFields;
}

export interface ProjectLink {
  /** A host, or `SWITCH:PORT`. */
  readonly a: string;
  readonly b: string;
  readonly bandwidth: string | number | undefined;
  readonly delay: string | number | undefined;
  readonly where: string;
}
