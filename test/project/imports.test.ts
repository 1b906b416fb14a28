import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";

/** The package's folders, lowest first, with those that each may import. */
const MAY_IMPORT = {
  proto: [],
  base: [],
  p4: ["base", "proto"],
  bmv2: ["p4", "base", "proto"],
  drivers: ["bmv2", "p4", "base", "proto"],
  metrics: ["p4", "base", "proto"],
  resources: ["p4", "base"],
  input: ["resources", "bmv2", "p4", "base", "proto"],
  client: ["input", "resources", "p4", "base", "proto"],
  agent: ["client", "metrics", "drivers", "bmv2", "p4", "base", "proto"],
  controller: ["client", "resources", "metrics", "drivers", "bmv2", "p4", "base", "proto"],
  cli: ["controller", "agent", "client", "input", "resources", "bmv2", "p4", "base", "proto"],
};

/** The controller's layers, lowest first. Each may import those before it. */
const CONTROLLER_LAYERS = ["state", "store", "routing", "scheduler", "reconcilers", "engine", "server"];

const imports = Object.keys(MAY_IMPORT).flatMap((folder) =>
  readdirSync(packagePath(folder), { recursive: true })
    .filter((name) => name.endsWith(".ts"))
    .flatMap((name) => {
      const file = join(folder, name);
      const found = readFileSync(packagePath(file), "utf8").matchAll(/(?:\bfrom|\bimport\(?)\s*"([^"\s]+)"[;)]/g);
      return [...found].map(([, specifier]) => ({ file, specifier }));
    }),
);

/** Imports of the package's own files, types and lazy ones included, with both ends split at the slashes. */
const edges = imports
  .filter(({ specifier }) => specifier.startsWith("."))
  .map(({ file, specifier }) => ({ from: file.split("/"), to: join(dirname(file), specifier).split("/") }));

const listed = (some) => some.map(({ from, to }) => `${from.join("/")} imports ${to.join("/")}`);

/** The imports that lie on a cycle among the files and subfolders of any one folder. A subfolder counts as a whole. */
function inCycles(all) {
  const lifted = all.map((edge) => {
    const depth = edge.from.findIndex((part, at) => part !== edge.to[at]) + 1;
    return { ...edge, source: edge.from.slice(0, depth).join("/"), sink: edge.to.slice(0, depth).join("/") };
  });
  const sinks = new Map();
  for (const { source, sink } of lifted) sinks.set(source, (sinks.get(source) ?? new Set()).add(sink));
  return lifted.filter(({ source, sink }) => {
    const reached = new Set([sink]);
    for (const each of reached) for (const next of sinks.get(each) ?? []) reached.add(next);
    return reached.has(source);
  });
}

test.each(Object.entries(MAY_IMPORT))("%s/ imports only from the folders below it", (folder, allowed) => {
  const own = edges.filter(({ from }) => from[0] === folder);
  expect(own.length).toBeGreaterThan(0);
  expect(listed(own.filter(({ to }) => ![folder, ...allowed].includes(to[0])))).toEqual([]);
});

test("each of the controller's layers imports only from those below it", () => {
  const entries = readdirSync(packagePath("controller"));
  expect(entries.sort()).toEqual([...CONTROLLER_LAYERS, "controller.ts"].sort());
  const heightOf = (path) => [...CONTROLLER_LAYERS, "controller.ts"].indexOf(path[1]);
  const inner = edges.filter(({ from, to }) => from[0] === "controller" && to[0] === "controller");
  expect(listed(inner.filter(({ from, to }) => heightOf(to) > heightOf(from)))).toEqual([]);
});

test("no file or folder is in an import cycle", () => {
  expect(listed(inCycles(edges))).toEqual([]);
});

test("two folders are in a cycle even if none of their files is", () => {
  const edge = (from, to) => ({ from: from.split("/"), to: to.split("/") });
  const found = inCycles([edge("x/a/1", "x/b/1"), edge("x/b/2", "x/a/2"), edge("x/a/1", "x/c")]);
  expect(listed(found)).toEqual(["x/a/1 imports x/b/1", "x/b/2 imports x/a/2"]);
});

test("the source imports only packages that an installation brings", () => {
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const imported = imports
    // The dashboard's page is bundled when the package is built.
    .filter(({ file }) => !/^controller\/server\/dashboard\/(page\/|bundle.ts)/.test(file))
    .flatMap(({ specifier }) => /^(?!node:)(@[^/]+\/[^/]+|\w[^/]*)/.exec(specifier)?.[0] ?? []);
  expect(Object.keys({ ...dependencies, ...optionalDependencies })).toEqual(
    expect.arrayContaining([...new Set(imported)]),
  );
});
