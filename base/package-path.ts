import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const root = dirname(createRequire(import.meta.url).resolve("#package/package.json"));

/** The path of a file that ships with the package, whether the code runs from source or from `dist/`. */
export function packagePath(...parts: string[]): string {
  return join(root, ...parts);
}
