import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Journal } from "./journal.ts";

/** What p4fleet logs when its own code has thrown. */
const INTERNAL_ERROR = /"stack":|could not reconcile|the scheduler failed/;
/** BMv2 says this for each port five times a second, because the sandbox's interfaces are not in /sys. */
const NO_SYSFS = "open: No such file or directory";

/** A process that can be killed and started again. It is a violation for it to end by itself. */
export class Daemon {
  /** Of all its lives. */
  pushes = 0;
  /** When it last began to follow a controller, if it is an agent. In ms since 1970. */
  followingSinceMs = 0;
  #child: ChildProcess | undefined;

  constructor(
    readonly name: string,
    private readonly command: readonly string[],
    private readonly journal: Journal,
  ) {}

  start(): void {
    if (this.#child) return;
    const { name, journal } = this;
    const child = spawn(this.command[0], this.command.slice(1), { stdio: ["ignore", "ignore", "pipe"] });
    this.#child = child;
    createInterface(child.stderr).on("line", (line) => {
      if (line === NO_SYSFS) return;
      journal.note(name, line);
      if (line.includes("pushed a pipeline")) this.pushes++;
      if (line.includes("following the controller")) this.followingSinceMs = Date.now();
      if (INTERNAL_ERROR.test(line)) journal.violate(`${name} logged an internal error: ${line.slice(0, 300)}`);
    });
    child.on("close", (code, signal) => {
      if (this.#child === child) journal.violate(`${name} ended by itself, with ${signal ?? `status ${code}`}`);
    });
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill(signal)) await once(child, "exit");
  }

  freeze(): void {
    this.#child?.kill("SIGSTOP");
  }

  thaw(): void {
    this.#child?.kill("SIGCONT");
  }
}
