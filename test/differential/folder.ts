import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readP4Info } from "../../p4/p4info/read.ts";
import type { Program } from "../../p4/program.ts";

/** A program to compare, with the text of its STF test if it has one. */
export interface Subject {
  name: string;
  program: Program;
  stf?: string;
}

const P4INFO = ".p4info.txtpb";

/** The names that have both NAME.json and NAME.p4info.txtpb in a folder. */
export function namesIn(folder: string): string[] {
  return readdirSync(folder)
    .filter((file) => file.endsWith(P4INFO))
    .map((file) => file.slice(0, -P4INFO.length))
    .filter((name) => existsSync(join(folder, `${name}.json`)))
    .sort();
}

export function readSubject(folder: string, name: string): Subject {
  const path = (suffix: string): string => join(folder, name + suffix);
  return {
    name,
    program: { p4info: readP4Info(readFileSync(path(P4INFO))), deviceConfig: readFileSync(path(".json")) },
    stf: existsSync(path(".stf")) ? readFileSync(path(".stf"), "utf8") : undefined,
  };
}
