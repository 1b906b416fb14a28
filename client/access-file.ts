import { chmodSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { decodeText } from "../base/decode-text.ts";
import { FleetError, failedPrecondition, messageOf } from "../base/fleet-error.ts";

const FORMAT = 1;
const accessFile = z.object({
  format: z.literal(FORMAT),
  address: z.url({ protocol: /^https?$/ }),
  others: z.array(z.url({ protocol: /^https?$/ })).optional(),
  ca: z.string().optional(),
  serverName: z.string().optional(),
  token: z.string().regex(/^[!-~]+$/),
  namespace: z.string().optional(),
});

/** What a client needs to verify a controller's certificate. With no `ca`, it uses the system's. */
export interface Trust {
  readonly ca?: string | undefined;
  readonly serverName?: string | undefined;
}

/** How to reach a controller, as admin.json and agent.json hold it. */
export interface Access extends Trust {
  readonly address: string;
  /** The controllers that share its store. */
  readonly others?: readonly string[] | undefined;
  readonly token: string;
  /** A tenant's namespace, which commands use when they are given none. */
  readonly namespace?: string | undefined;
}

export function readAccess(path: string): Access {
  const remedy = "name the admin.json or agent.json that the controller wrote into its data folder";
  let text: string;
  try {
    text = decodeText(readFileSync(path));
  } catch (error) {
    throw new FleetError("not_found", `cannot read ${path} (${messageOf(error)}); ${remedy}`);
  }
  try {
    const { format: _, ...access } = accessFile.parse(JSON.parse(text));
    return access;
  } catch {
    throw new FleetError("invalid_argument", `${path} is not a p4fleet config file of format ${FORMAT}; ${remedy}`);
  }
}

export const accessText = (access: Access): string =>
  `${JSON.stringify({ format: FORMAT, ...access }, undefined, 2)}\n`;

/** A file that is already right is kept, so that a controller can start again on a full disk. */
export function writeAccess(path: string, access: Access): void {
  const text = accessText(access);
  try {
    if (!existsSync(path) || readFileSync(path, "utf8") !== text) {
      rmSync(`${path}.new`, { force: true });
      writeFileSync(`${path}.new`, text, { mode: 0o600, flag: "wx", flush: true });
      renameSync(`${path}.new`, path);
    }
    chmodSync(path, 0o600);
  } catch (error) {
    throw failedPrecondition(`cannot write ${path} (${messageOf(error)}); check that folder's disk`);
  }
}
