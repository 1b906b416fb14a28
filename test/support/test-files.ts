import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { packagePath } from "../../base/package-path.ts";

/* Sorts the test files by what they say, or the files under test/ that they import. */

const NOT_QUICK = /"node:child_process"|"playwright-core"|"fast-check"|^\/\/ Not quick: /m;
const CHANGES_PROCESS = /\bvi\.(mock|spyOn|stub|useFakeTimers)|\bloadPlugins\b|"node:v8"|\bprocess\.(chdir|exitCode)/;

export const allTests = () =>
  readdirSync(packagePath("test"), { recursive: true })
    .filter((name) => name.endsWith(".test.ts"))
    .map((name) => join("test", name));

/**
 * The files that `npm run test:quick` runs. A file is left out if it can start a process, holds property tests, or has
 * a line `// Not quick: REASON`.
 */
export const quickTests = () => allTests().filter((test) => !mentions(test, NOT_QUICK));

/** The files that change something which belongs to the whole process, and so each get a new one. */
export const isolatedTests = () => allTests().filter((test) => mentions(test, CHANGES_PROCESS));

function mentions(test, pattern) {
  const reached = new Set([test]);
  for (const file of reached) {
    const text = readFileSync(packagePath(file), "utf8");
    if (pattern.test(text)) return true;
    for (const [, path] of text.matchAll(/\bfrom "(\.[^"]+\.ts)";/g)) {
      const imported = join(dirname(file), path);
      if (dirname(imported).startsWith("test")) reached.add(imported);
    }
  }
  return false;
}
