import { type ChildProcess, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packagePath } from "../../base/package-path.ts";
import type { LabStatus } from "../../cli/lab/status.ts";

export interface Outcome {
  status: number | null;
  stdout: string;
  stderr: string;
}

export interface Running {
  child: ChildProcess;
  /** What it has printed so far. */
  stdout(): string;
  ended: Promise<Outcome>;
}

/** The built `p4fleet`, run by a user with a home of their own, so that default folders are private. */
export interface LabDriver {
  home: string;
  start(...args: string[]): Running;
  attempt(...args: string[]): Promise<Outcome>;
  /** Gives the command's output, and throws unless it exits 0. */
  run(...args: string[]): Promise<string>;
  items<Item>(...args: string[]): Promise<Item[]>;
  status(): Promise<LabStatus>;
  /** Takes the lab down, and removes the home. */
  dispose(): Promise<void>;
}

export function createLabDriver(): LabDriver {
  const home = mkdtempSync(join(tmpdir(), "p4fleet-lab-"));
  const inherited = Object.entries(process.env).filter(([name]) => !/^(P4FLEET|XDG|SUDO)_/.test(name));
  const env = { ...Object.fromEntries(inherited), HOME: home };

  function start(...args: string[]): Running {
    const child = spawn(process.execPath, [packagePath("dist", "cli", "main.js"), ...args], {
      env,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const printed = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (text: string) => {
        printed[stream] += text;
      });
    }
    const ended = new Promise<Outcome>((resolve) => child.once("close", (status) => resolve({ status, ...printed })));
    return { child, stdout: () => printed.stdout, ended };
  }

  const attempt = (...args: string[]): Promise<Outcome> => start(...args).ended;

  async function run(...args: string[]): Promise<string> {
    const { status, stdout, stderr } = await attempt(...args);
    if (status !== 0) throw new Error(`p4fleet ${args.join(" ")} exited with ${status}:\n${stdout}${stderr}`);
    return stdout;
  }

  return {
    home,
    start,
    attempt,
    run,
    items: async (...args) => JSON.parse(await run(...args, "-o", "json")).items,
    status: async () => JSON.parse((await attempt("lab", "status", "-o", "json")).stdout),
    async dispose() {
      await run("lab", "down");
      rmSync(home, { recursive: true });
    },
  };
}
