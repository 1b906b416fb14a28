import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../base/package-path.ts";

/** Compiles the package into a folder of the benches' own, and returns its `p4fleet`. Under tsx it would use more memory. */
export function buildCommand(): string {
  const folder = packagePath("node_modules/.cache/p4fleet-scale");
  execFileSync("npx", ["tsc", "--noCheck", "--outDir", join(folder, "dist")], { cwd: packagePath() });
  for (const path of ["package.json", "p4/programs"])
    cpSync(packagePath(path), join(folder, path), { recursive: true });
  return join(folder, "dist/cli/main.js");
}
