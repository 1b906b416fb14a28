import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { decodeText } from "../../p4/decode-text.ts";
import { FleetError, messageOf } from "../../p4/fleet-error.ts";

const FORMAT = 1;
const accessFile = z.object({ format: z.literal(FORMAT), address: z.url(), token: z.string().regex(/^[!-~]+$/) });

/** How to reach a controller, as admin.json and agent.json hold it. */
export interface Access {
  readonly address: string;
  readonly token: string;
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
    const { address, token } = accessFile.parse(JSON.parse(text));
    return { address, token };
  } catch {
    throw new FleetError("invalid_argument", `${path} is not a p4fleet config file of format ${FORMAT}; ${remedy}`);
  }
}

export function writeAccess(path: string, access: Access): void {
  const text = `${JSON.stringify({ format: FORMAT, ...access }, undefined, 2)}\n`;
  writeFileSync(`${path}.new`, text, { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
}
