import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../p4/package-path.ts";

const MAY_IMPORT = {
  proto: [],
  p4: ["proto"],
  bmv2: ["p4", "proto"],
  agent: ["bmv2", "p4", "proto"],
  controller: ["bmv2", "p4", "proto"],
  cli: ["controller", "agent", "bmv2", "p4", "proto"],
};

function importsIn(folder) {
  return readdirSync(packagePath(folder), { recursive: true })
    .filter((file) => file.endsWith(".ts"))
    .flatMap((file) => {
      const path = packagePath(folder, file);
      const found = readFileSync(path, "utf8").matchAll(/(?:\bfrom|\bimport\(?)\s*"([^"\s]+)"[;)]/g);
      return [...found].map(([, specifier]) => ({ file: join(folder, file), path, specifier }));
    });
}

test.each(Object.entries(MAY_IMPORT))("%s/ imports only from the folders below it", (folder, allowed) => {
  const local = importsIn(folder).filter(({ specifier }) => specifier.startsWith("."));
  const folderOf = ({ path, specifier }) => relative(packagePath(), join(dirname(path), specifier)).split("/")[0];
  expect(local.length).toBeGreaterThan(0);
  expect(
    local
      .filter((each) => ![folder, ...allowed].includes(folderOf(each)))
      .map(({ file, specifier }) => `${file}: ${specifier}`),
  ).toEqual([]);
});

test("the source imports only packages that an installation brings", () => {
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const imported = Object.keys(MAY_IMPORT)
    .flatMap(importsIn)
    // The dashboard's page is bundled when the package is built.
    .filter(({ file }) => !/^controller\/dashboard\/(page\/|bundle.ts)/.test(file))
    .flatMap(({ specifier }) => /^(?!node:)(@[^/]+\/[^/]+|\w[^/]*)/.exec(specifier)?.[0] ?? []);
  expect(Object.keys({ ...dependencies, ...optionalDependencies })).toEqual(
    expect.arrayContaining([...new Set(imported)]),
  );
});
