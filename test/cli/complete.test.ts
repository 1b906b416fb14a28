import { join } from "node:path";
import { expect, test } from "vitest";
import { complete as completeAmong } from "../../cli/commands/completion.ts";
import { COMMAND_NAMES, createProgram } from "../../cli/program.ts";

const complete = (words) => completeAmong(words, { names: COMMAND_NAMES, createProgram });

import { startLoneController } from "../support/lone-controller.ts";
import { nf } from "../support/manifests.ts";

test.each([
  ["de", ["delete", "demo", "describe"]],
  ["lab re", ["restart", "restore"]],
  ["apply --d", ["--dry-run"]],
  ["get nf -o y", ["yaml"]],
  ["get flow", ["flowrule"]],
  ["apply -f ", []],
  ["get nf --config /no/such/file ", []],
])("'p4fleet %s' completes to %j", async (line, expected) => {
  expect(await complete(line.split(" "))).toEqual(expected);
});

test("the names of live resources are completed", async () => {
  const { submit, dataDir } = await startLoneController();
  await submit([nf("fw"), nf("wire")]);
  const config = ["--config", join(dataDir, "admin.json")];
  expect(await complete(["describe", ...config, "nf", ""])).toEqual(["fw", "wire"]);
  expect(await complete(["entries", ...config, "f"])).toEqual(["fw"]);
  expect(await complete(["capture", ...config, "f"])).toEqual(["fw:in", "fw:out"]);
  expect(await complete(["top", ...config, "wire", ":"])).toEqual(["in", "out"]);
  expect(await complete(["top", ...config, "wire", ":", "o"])).toEqual(["out"]);
});
