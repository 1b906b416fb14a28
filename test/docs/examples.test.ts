import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { packagePath } from "../../base/package-path.ts";
import { createProgram } from "../../cli/program.ts";
import { jsonSchemaOf } from "../../resources/json-schema.ts";
import { KIND_NAMES } from "../../resources/kinds.ts";
import { parseManifest } from "../../resources/manifest.ts";
import { startLoneController } from "../support/lone-controller.ts";
import { nf } from "../support/manifests.ts";
import { blocksOf, PAGES, textOf } from "./pages.ts";

const isValid = new Ajv({ strict: false }).compile(jsonSchemaOf(KIND_NAMES));
const manifestsIn = (text) =>
  parseAllDocuments(text).flatMap((document) => (document.toJS()?.apiVersion ? [document.toJS()] : []));

test("every manifest in the docs and the examples is taken by the controller's schemas and by the one for editors", () => {
  const files = readdirSync(packagePath("examples"), { recursive: true }).filter((file) => file.endsWith(".yaml"));
  const texts = [
    ...PAGES.flatMap((page) => blocksOf(page, "yaml")),
    ...files.map((file) => textOf(join("examples", file))),
  ];
  const manifests = texts.flatMap(manifestsIn);
  expect(manifests.length).toBeGreaterThan(40);
  for (const manifest of manifests) {
    expect(isValid(manifest), `${JSON.stringify(manifest)}: ${JSON.stringify(isValid.errors)}`).toBe(true);
    expect(() => parseManifest(manifest), JSON.stringify(manifest)).not.toThrow();
  }
  expect(isValid(nf("a", { targetNmae: "s1" }))).toBe(false);
});

test("every command in the docs and in the help is one that p4fleet takes", async () => {
  const family = (command) => [command, ...command.commands.flatMap(family)];
  let help = "";
  for (const command of family(await createProgram("")))
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const lines = [...PAGES.flatMap((page) => blocksOf(page, "sh")), help].flatMap((text) =>
    text.replaceAll("\\\n", "").split("\n"),
  );
  const commands = lines.flatMap((line) => /^\s*p4fleet (.*?)(?: +(?:#|>|<<|\||&).*)?$/.exec(line)?.[1] ?? []);
  expect(commands.length).toBeGreaterThan(40);
  for (const line of commands) {
    const words = line.match(/"[^"]*"|'[^']*'|\S+/g).map((word) => word.replace(/^["']|["']$/g, ""));
    const program = await createProgram(words[0]);
    for (const command of family(program).slice(1)) command.action(() => {});
    await expect(program.parseAsync(words, { from: "user" }), line).resolves.toBeDefined();
    for (const word of words.filter((each) => each.startsWith("examples/")))
      expect(existsSync(packagePath(word)), word).toBe(true);
  }
});

test.each(PAGES)("the links of %s lead somewhere, and the README lists it", (page) => {
  const links = [...textOf(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, path]) => path);
  expect(links.filter((path) => !existsSync(packagePath(dirname(page), path)))).toEqual([]);
  if (page !== "README.md") expect(textOf("README.md")).toContain(`(${page})`);
});

test("the example of the typed client runs against a controller", async () => {
  const { dataDir } = await startLoneController();
  const args = ["--input-type=module", "-e", blocksOf("docs/cli.md", "js")[0]];
  const env = { ...process.env, P4FLEET_CONFIG: join(dataDir, "admin.json") };
  expect((await promisify(execFile)(process.execPath, args, { cwd: packagePath(), env })).stdout).toBe(
    "w is Pending\n",
  );
});
