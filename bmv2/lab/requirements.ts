import { failedPrecondition } from "../../base/fleet-error.ts";
import { packagePath } from "../../base/package-path.ts";
import { succeeds } from "./run-tool.ts";

export const BUILDER = packagePath("bmv2", "lab", "build_network.py");

/** Debian installs Mininet for the system's Python, which is often not the first on PATH. */
const PYTHONS = ["/usr/bin/python3", "python3"];
const INSTALL = "on Debian or Ubuntu, run: apt-get install mininet iproute2 ethtool";

export function requireRoot(): void {
  if (process.platform !== "linux") throw failedPrecondition("the lab needs Linux; `p4fleet demo` runs anywhere");
  if (process.getuid?.() !== 0) {
    throw failedPrecondition(
      "the lab needs root for its network namespaces; use sudo, or try `p4fleet demo`, which needs none",
    );
  }
}

/** Gives the Python that has Mininet, or says what this machine lacks for a lab. */
export async function requireMininet(): Promise<string> {
  requireRoot();
  if (!(await succeeds("ip", "-V"))) throw failedPrecondition(`the lab needs iproute2; ${INSTALL}`);
  if (!(await succeeds("ethtool", "--version"))) throw failedPrecondition(`the lab needs ethtool; ${INSTALL}`);
  for (const python of PYTHONS) {
    if (!(await succeeds(python, BUILDER))) continue;
    if (await succeeds("mnexec", "-n", "true")) return python;
    throw failedPrecondition(
      "the lab cannot make a network namespace here; in a container, start it with --privileged",
    );
  }
  throw failedPrecondition(`the lab needs Mininet, which neither ${PYTHONS.join(" nor ")} can load; ${INSTALL}`);
}
