import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { packagePath } from "../../base/package-path.ts";

/** When the first process in these ends, the kernel ends the others, and removes their interfaces and mounts. */
const NAMESPACES = [
  ...(process.getuid?.() === 0 ? [] : ["--map-root-user"]),
  ...["--net", "--mount", "--pid", "--kill-child"],
];

/** Why this machine cannot make a sandbox, or nothing if it can. */
export function sandboxObstacle(): string | undefined {
  const probe = 'ip link add name near type veth peer name far && mount -t tmpfs tmpfs "$0"';
  const { status } = spawnSync("unshare", [...NAMESPACES, "sh", "-c", probe, tmpdir()]);
  return status === 0 ? undefined : "it needs Linux, iproute2, and root or user namespaces";
}

/** Runs a script in namespaces of its own, and yields what it reports. The script calls `enterSandbox`. */
export async function* inSandbox<Report>(script: string, order: object): AsyncGenerator<Report> {
  const folder = mkdtempSync(join(tmpdir(), "p4fleet-faults-"));
  const node = [process.execPath, "--import", "tsx", packagePath(script), JSON.stringify({ ...order, folder })];
  const child = spawn("unshare", [...NAMESPACES, ...node], {
    cwd: packagePath("test"),
    // In the caller's process group, all would get SIGHUP if its shell ended while one of them was frozen.
    detached: true,
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(child, "close");
  try {
    for await (const line of createInterface(child.stdout)) yield JSON.parse(line);
  } finally {
    child.kill("SIGKILL");
    await closed;
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The order that `inSandbox` was given, and an empty folder. The script then ends if its caller does. */
export function enterSandbox<Order>(): Order & { folder: string } {
  if (process.pid !== 1) throw new Error("this script changes interfaces and mounts, so only inSandbox may run it");
  process.stdin.on("end", () => process.exit(1)).resume();
  return JSON.parse(process.argv[2]);
}

export function report(value: object): Promise<unknown> {
  return new Promise((resolve) => process.stdout.write(`${JSON.stringify(value)}\n`, resolve));
}
