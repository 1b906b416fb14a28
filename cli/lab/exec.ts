import { spawn } from "node:child_process";
import { constants } from "node:os";
import { FleetError } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import { namespaceOf } from "../../bmv2/lab/network.ts";
import { toolEnvironment } from "../../bmv2/lab/run-tool.ts";
import type { Lab } from "./folder.ts";

/** Runs a command on a host, on this terminal, and gives the status that a shell would. */
export function execOnHost(lab: Lab, host: string, command: readonly string[]): Promise<number> {
  const hosts = lab.topology.hosts.map(({ name }) => name);
  if (!hosts.includes(host)) {
    throw new FleetError("not_found", `the lab has no host called ${host}; ${suggest(host, hosts)}`);
  }
  const child = spawn("ip", ["netns", "exec", namespaceOf(lab, host), ...command], {
    env: toolEnvironment(),
    stdio: "inherit",
  });
  // The command decides what a signal means: ping prints its summary, and a shell carries on.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  return new Promise((resolve, reject) => {
    child.once("error", reject);
    child.once("exit", (status, signal) => resolve(status ?? 128 + (signal ? constants.signals[signal] : 0)));
  });
}
