import { once } from "node:events";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { FleetError } from "../base/fleet-error.ts";
import { digestOf } from "../p4/program.ts";

/**
 * Refuses a data folder that another agent has, and returns the way to let go of it. The lock is a socket in
 * Linux's abstract namespace, which ends with its process however that ends. Other systems have none.
 */
export async function lockFolder(path: string): Promise<() => void> {
  if (process.platform !== "linux") return () => {};
  const lock = createServer((socket) => socket.destroy()).unref();
  await once(lock.listen(`\0p4fleet-agent-${digestOf(resolve(path))}`), "listening").catch(({ code }) => {
    if (code !== "EADDRINUSE") return;
    throw new FleetError("failed_precondition", `another agent is using ${path}; stop it, or give another --data`);
  });
  return () => lock.close();
}
