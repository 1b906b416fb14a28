import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { EXERCISE } from "../cli/import/samples.ts";
import { scratchFolder } from "../support/scratch.ts";
import { inMininet } from "./each-switch.ts";
import { createLabDriver } from "./lab-driver.ts";

inMininet(availableSwitchKinds().includes("bmv2") ? "bmv2" : "embedded", (kind) => {
  test("an exercise comes up from its folder, and its hosts ping through the rule that the CLI would choose", async () => {
    const folder = scratchFolder(EXERCISE);
    const lab = createLabDriver();
    onTestFinished(() => lab.dispose(), 60_000);
    await lab.run("lab", "up", folder, "--switch", kind, "--run-commands");
    await lab.run("lab", "exec", "h1", "ping", "-c", "1", "-w", "60", "10.0.2.2");
    expect(readFileSync(join(folder, "greeting"), "utf8")).toBe("hello\n");
  });
});
