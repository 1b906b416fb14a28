import { spawnSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { packagePath } from "../../base/package-path.ts";
import { formatData } from "../../cli/print/data.ts";
import { startFleet } from "../support/live-fleet.ts";
import { deployment } from "../support/manifests.ts";

/** It would clear the screen, set the title, overwrite its line, start a C1 sequence, and reverse what follows. */
const HOSTILE = "\x1b[2J\x1b]0;title\x07\r\x9b31m\x7f\u202eend";
const OBEYED = /[^\P{Cc}\n\t]|\p{Bidi_Control}/u;

test("no command prints the controls in a tenant's selector, and data keeps them", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {} } });
  await fleet.apply(deployment("fw", 1));
  const selector = { zone: `${HOSTILE}\nforged` };
  await fleet.submit(deployment("fw", 1, { targetSelector: selector }));
  await expect.poll(async () => JSON.stringify(await fleet.list("NetworkFunctionDeployment"))).toContain("no place");

  for (const line of ["wait deploy/fw --timeout 1s", "describe deploy fw", "events", `get ${HOSTILE}`]) {
    const { stdout, stderr } = await fleet.cli(line.split(" "));
    expect(stdout + stderr, line).toMatch(/title/);
    expect(stdout + stderr, line).not.toMatch(OBEYED);
    expect(stdout + stderr, line).not.toMatch(/^forged/m);
  }
  for (const format of ["json", "yaml"]) {
    const { stdout } = await fleet.cli(["get", "deploy", "fw", "-o", format]);
    expect(stdout).not.toMatch(OBEYED);
    expect(JSON.stringify(parse(stdout).spec.template.spec.targetSelector)).toContain(JSON.stringify(selector.zone));
  }
});

test("a drain does not print the controls in the selector that holds it up", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} } });
  await fleet.client.edit({
    references: [{ kind: "target", name: "s2" }],
    edit: JSON.stringify({ verb: "label", set: { zone: "b" }, remove: [], overwrite: false }),
  });
  const matchExpressions = [{ key: "zone", operator: "NotIn", values: ["b", HOSTILE] }];
  await fleet.apply(deployment("fw", 1, { targetSelector: { matchExpressions } }));
  const { stderr, status } = await fleet.cli(["drain", "s1"]);
  expect([status, stderr]).toEqual([3, expect.stringContaining("title")]);
  expect(stderr).not.toMatch(OBEYED);
});

test("any text reads back the same from JSON and YAML, which hold nothing that a terminal obeys", () => {
  const text = fc.string({ unit: fc.constantFrom(...`${HOSTILE}\n\t\\"' :#\x85\u2028\u2066`), maxLength: 60 });
  const property = fc.property(text, text, (key, value) => {
    const data = { [`k${key}`]: [value], last: true };
    const [json, yaml] = [formatData(data, "json"), formatData(data, "yaml")];
    expect(json + yaml).not.toMatch(OBEYED);
    expect([JSON.parse(json), parse(yaml)]).toEqual([data, data]);
  });
  fc.assert(property, { numRuns: 300, seed: 1 });
});

test("logs and crashes are cleaned too, and bytes are left alone", () => {
  const load = (path) => `(await import(${JSON.stringify(pathToFileURL(packagePath("dist", path)))}))`;
  const script = `
    const text = ${JSON.stringify(HOSTILE)};
    ${load("base/terminal.js")}.guardOutput();
    ${load("cli/log.js")}.createLog("test", "info").info(text);
    await null;
    process.stdout.write(Uint8Array.from({ length: 256 }, (_, at) => at));
    throw new Error(text);`;
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", script]);
  expect([status, ...stdout]).toEqual([1, ...Array(256).keys()]);
  const [logged, crash] = String(stderr).split("\n");
  expect([JSON.parse(logged).msg, crash]).toEqual([HOSTILE, expect.stringContaining("Error: \\u001b[2J")]);
  expect(String(stderr)).not.toMatch(OBEYED);
});
