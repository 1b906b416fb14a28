import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError } from "../../base/fleet-error.ts";
import { toolEnvironment } from "./run-tool.ts";

/** A process that outlives the command that started it, and that a later command can find by its pid file. */
export interface RecordedProcess {
  readonly pidFile: string;
  readonly logFile: string;
}

/** Runs its arguments once it has read a line. If the starter dies before that, it runs nothing. */
const AFTER_A_LINE = 'read -r _ && exec "$@" </dev/null';
const END_TIMEOUT_MS = 30_000;

/** The command runs only once its pid file is written, so a killed starter leaves no unrecorded process. */
function spawnRecorded({ pidFile, logFile }: RecordedProcess, command: readonly string[]): ChildProcess {
  const log = openSync(logFile, "a");
  const child = spawn("/bin/sh", ["-c", AFTER_A_LINE, "sh", ...command], {
    detached: true,
    env: toolEnvironment(),
    stdio: ["pipe", log, log],
  }).on("error", () => {});
  closeSync(log);
  if (child.pid === undefined) throw new FleetError("unavailable", `cannot start ${command[0]}; free some processes`);
  writeFileSync(`${pidFile}.new`, `${child.pid} ${identityOf(child.pid)}\n`);
  renameSync(`${pidFile}.new`, pidFile);
  child.stdin?.on("error", () => {}).end("\n");
  return child;
}

/** Starts a command in a session of its own, and leaves it running. */
export function startRecorded(recorded: RecordedProcess, command: readonly string[]): void {
  spawnRecorded(recorded, command).unref();
}

/** Gives a command's exit status. Once the signal is aborted it gives null, and the caller must kill the command. */
export function runRecorded(
  recorded: RecordedProcess,
  command: readonly string[],
  signal: AbortSignal,
): Promise<number | null> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve(null);
    signal.addEventListener("abort", () => resolve(null));
    spawnRecorded(recorded, command).once("exit", resolve);
  });
}

/** The process's pid, or undefined if it has ended, even if another now has that pid. */
export function pidOf({ pidFile }: RecordedProcess): number | undefined {
  const [pid, identity] = (readIfThere(pidFile) ?? "").trim().split(" ");
  return identity !== undefined && identityOf(Number(pid)) === identity ? Number(pid) : undefined;
}

/** Kills the process and what it is running, and returns once it has gone. */
export async function killRecorded(recorded: RecordedProcess): Promise<void> {
  const pid = pidOf(recorded);
  if (pid !== undefined) kill(-pid);
  const deadline = Date.now() + END_TIMEOUT_MS;
  while (pidOf(recorded) !== undefined) {
    if (Date.now() > deadline) throw new FleetError("deadline_exceeded", `process ${pid} will not end; try again`);
    await sleep(10);
  }
  rmSync(recorded.pidFile, { force: true });
}

/** Kills a process, or for a negative number its group. One that has just ended is no failure. */
export function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

/** The start time and the boot, which with a pid name one process for ever. */
function identityOf(pid: number): string | undefined {
  const stat = readIfThere(`/proc/${pid}/stat`);
  if (stat === undefined) return undefined;
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [state, threads, startTime] = [fields[0], fields[17], fields[19]];
  // A process shows as a zombie while its other threads still hold its sockets.
  if (state === "Z" && Number(threads) <= 1) return undefined;
  return `${startTime}@${readIfThere("/proc/sys/kernel/random/boot_id")?.trim()}`;
}

function readIfThere(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

/** The end of a process's log, to explain why it stopped. */
export function logTail({ logFile }: RecordedProcess): string {
  return (readIfThere(logFile) ?? "").trim().split("\n").slice(-8).join("\n");
}
