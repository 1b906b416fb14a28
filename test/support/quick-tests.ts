import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { packagePath } from "../../base/package-path.ts";

const NOT_QUICK = /"node:child_process"|"playwright-core"|"fast-check"|^\/\/ Not quick: /m;

/**
 * The files that `npm run test:quick` runs. A file is left out if it, or a file under test/ that it imports, can start
 * a process, holds property tests, or has a line `// Not quick: REASON`.
 */
export function quickTests() {
  const names = readdirSync(packagePath("test"), { recursive: true }).filter((name) => name.endsWith(".test.ts"));
  return names.map((name) => join("test", name)).filter(isQuick);
}

function isQuick(test) {
  const reached = new Set([test]);
  for (const file of reached) {
    const text = readFileSync(packagePath(file), "utf8");
    if (NOT_QUICK.test(text)) return false;
    for (const [, path] of text.matchAll(/\bfrom "(\.[^"]+\.ts)";/g)) {
      const imported = join(dirname(file), path);
      if (dirname(imported).startsWith("test")) reached.add(imported);
    }
  }
  return true;
}
