import type { Located } from "../input/documents.ts";
import type { Manifest } from "../input/manifests.ts";

/** Another tool's file, with what the user has said about it. */
export interface Input {
  /** A path, a URL, or `-`. Names in the file are relative to it. */
  readonly source: string;
  /** What messages call it. */
  readonly file: string;
  readonly bytes: Uint8Array;
  /** The parameter file's content, if there is one. */
  readonly parameters: Located | undefined;
  /** A `p4File` for each name that the file has in place of a program. */
  readonly programs: ReadonlyMap<string, string>;
}

export interface Imported {
  /** Each knows the lines that it came from. */
  readonly manifests: readonly Located<Manifest>[];
  /** Each starts with FILE:LINE. */
  readonly skipped: readonly string[];
  readonly warnings: readonly string[];
}

/** Turns one format into manifests. A refusal names the file and line. */
export interface Importer {
  readonly description: string;
  recognizes(text: string): boolean;
  convert(input: Input): Imported;
}
