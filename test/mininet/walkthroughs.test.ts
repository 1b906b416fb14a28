import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { blocksOf } from "../docs/pages.ts";
import { inMininet } from "./each-switch.ts";
import { createLabDriver } from "./lab-driver.ts";

/** Types a page's commands into a shell, less those that install things, and stops at the first that fails. */
async function follow(page) {
  const lab = createLabDriver();
  onTestFinished(() => lab.dispose());
  const lines = blocksOf(page, "sh")
    .join("")
    .split("\n")
    .filter((line) => !/^(npm|apt-get) /.test(line));
  const script = ['p4fleet() { "$NODE" dist/cli/main.js "$@"; }', ...lines].join("\n");
  const env = { PATH: process.env.PATH, HOME: lab.home, NODE: process.execPath };
  return (await promisify(execFile)("bash", ["-e", "-c", script], { cwd: packagePath(), env })).stdout;
}

inMininet(availableSwitchKinds().at(-1), () => {
  test("the README's commands work as they are written", async () => {
    expect(await follow("README.md")).toMatch(/3 received[\s\S]*web\s+Running\s+s3[\s\S]*firewall deleted/);
  });

  test("the tutorial's commands work as they are written", async () => {
    expect(await follow("docs/tutorial.md")).toMatch(
      /1 received[\s\S]*blocked, as it should be[\s\S]*block[\s\S]* 1 received[\s\S]*TargetLost/,
    );
  });
});
