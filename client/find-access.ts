import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { failedPrecondition } from "../base/fleet-error.ts";
import { type Access, readAccess } from "./access-file.ts";

/** A folder or file under the one in which everything is kept when no flag says otherwise. */
export function defaultPath(...parts: string[]): string {
  const { P4FLEET_HOME, XDG_STATE_HOME } = process.env;
  return join(P4FLEET_HOME || join(XDG_STATE_HOME || join(homedir(), ".local", "state"), "p4fleet"), ...parts);
}

export const defaultControllerFolder = (): string => defaultPath("controller");
export const defaultLabFolder = (): string => defaultPath("lab");

type AccessFile = "admin.json" | "agent.json";

/** The file that `--config` or P4FLEET_CONFIG names, or else the one in the controller's default folder. */
export function accessPath(flag: string | undefined, file: AccessFile): string {
  return flag ?? (process.env.P4FLEET_CONFIG || defaultAccessPath(file));
}

/** Commands go to the default lab while it is up, unless a controller was started after it. Agents never do. */
function defaultAccessPath(file: AccessFile): string {
  const [own, labs] = [join(defaultControllerFolder(), file), join(defaultLabFolder(), "controller", file)];
  const writtenMs = (path: string): number => (existsSync(path) ? statSync(path).mtimeMs : 0);
  return file === "admin.json" && writtenMs(labs) > writtenMs(own) ? labs : own;
}

export function findAccess(flag: string | undefined, file: AccessFile): Access {
  const path = accessPath(flag, file);
  if (flag === undefined && !process.env.P4FLEET_CONFIG && !existsSync(path)) {
    const remedy = `start one with "p4fleet controller" or "p4fleet lab up", or give --config with its ${file}`;
    throw failedPrecondition(`no controller has run here; ${remedy}`);
  }
  return readAccess(path);
}

/** A tenant's namespace. A missing file is left for `findAccess` to explain, if the command gets that far. */
export function tenantNamespace(flag: string | undefined): string | undefined {
  const path = accessPath(flag, "admin.json");
  return existsSync(path) ? readAccess(path).namespace : undefined;
}
