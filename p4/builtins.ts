import { readdirSync, readFileSync } from "node:fs";
import { invalid } from "../base/fleet-error.ts";
import { packagePath } from "../base/package-path.ts";
import { suggest } from "../base/suggest.ts";
import { readP4Info } from "./p4info/read.ts";
import type { Program } from "./program.ts";

export const BUILTIN_PREFIX = "builtin:";
/** The builtins that change addresses or ports. */
export const REWRITING_BUILTINS = ["builtin:nat", "builtin:load-balancer"];
const FOLDER = packagePath("p4", "programs", "compiled");
const FABRIC = "fabric";

/** The program that every Shared target runs around its NFs. */
export function fabricProgram(): Program {
  return load(FABRIC);
}

export function builtinNames(): string[] {
  return readdirSync(FOLDER)
    .flatMap((file) => /^(.+)\.p4info\.txtpb$/.exec(file)?.[1] ?? [])
    .filter((name) => name !== FABRIC);
}

/** The NF that `p4File: builtin:NAME` names. */
export function builtinProgram(p4File: string): Program {
  const names = builtinNames();
  const name = p4File.slice(BUILTIN_PREFIX.length);
  if (!names.includes(name)) throw invalid(`there is no builtin NF called ${name}; ${suggest(name, names)}`);
  return load(name);
}

function load(name: string): Program {
  return {
    p4info: readP4Info(readFileSync(`${FOLDER}/${name}.p4info.txtpb`)),
    deviceConfig: readFileSync(`${FOLDER}/${name}.json`),
  };
}
