import { spawnSync } from "node:child_process";
import { existsSync, openSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";

function run(statements, stderr) {
  const module = JSON.stringify(pathToFileURL(packagePath("dist/cli/log.js")));
  const script = `const log = (await import(${module})).createLog("test", "info"); ${statements}`;
  const stdio = ["ignore", "pipe", stderr];
  return spawnSync(process.execPath, ["--input-type=module", "-e", script], { stdio, encoding: "utf8" });
}

test("a line that is logged just before the process exits is written", () => {
  expect(run(`log.error("last words"); process.exit(1);`, "pipe").stderr).toContain("last words");
});

test.skipIf(!existsSync("/dev/full"))("a log on a full disk does not end the process", () => {
  const statements = `log.info("one"); setTimeout(() => { log.info("two"); setTimeout(console.log, 0, "alive"); });`;
  expect(run(statements, openSync("/dev/full", "w"))).toMatchObject({ status: 0, stdout: "alive\n" });
});
