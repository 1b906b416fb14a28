import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { programSources, stampOf } from "../support/program-sources.ts";
import { scratchFolder } from "../support/scratch.ts";

const REMEDY = "run npm run generate";

test.each(programSources())("$folder/$name.p4 is what its committed output was compiled from", (program) => {
  expect(readFileSync(program.stamp, "utf8"), REMEDY).toBe(stampOf(program));
});

test("proto/gen is what buf makes of proto/", () => {
  const fresh = scratchFolder();
  const PATH = packagePath("node_modules", ".bin") + delimiter + process.env.PATH;
  execFileSync("buf", ["generate", "--output", fresh], { cwd: packagePath(), env: { ...process.env, PATH } });
  const contents = (root) =>
    Object.fromEntries(
      readdirSync(join(root, "proto/gen"), { recursive: true })
        .filter((file) => file.endsWith(".ts"))
        .map((file) => [file, readFileSync(join(root, "proto/gen", file), "utf8")]),
    );
  expect(contents(packagePath()), REMEDY).toEqual(contents(fresh));
});
