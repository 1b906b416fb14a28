import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { FleetError, failedPrecondition } from "../../base/fleet-error.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import type { Network } from "../../bmv2/lab/network.ts";

/** A lab's record, lab.json. It is written before anything that it names is created. */
export interface Lab extends Network {
  readonly folder: string;
  /** `down` means that nothing is left but logs. */
  readonly phase: "starting" | "up" | "down";
  readonly switchKind: SwitchKind;
  /** The switches' `--log-level`, if one was asked for. */
  readonly switchLogLevel?: string | undefined;
  /** Addresses are kept, so that a restarted part is found where it was. */
  readonly controllerAddress: string;
  readonly switchAddresses: readonly string[];
  /** Only an exercise has these. */
  readonly forwards?: readonly Forward[] | undefined;
}

/** Where an NF's own P4Runtime is served. Any device id is accepted there, and this one is the exercise's. */
export interface Forward {
  readonly name: string;
  readonly address: string;
  readonly deviceId: number;
}

const RECORD = "lab.json";
const DRAFT = "lab.json.new";

export const controllerFolder = (folder: string): string => join(folder, "controller");
export const adminConfig = (folder: string): string => join(controllerFolder(folder), "admin.json");

/** The lab that was last started in a folder, if any. */
export function readLab(folder: string): Lab | undefined {
  const file = join(folder, RECORD);
  if (!existsSync(file)) return undefined;
  const text = readFileSync(file, "utf8");
  try {
    const lab: Lab = JSON.parse(text);
    if (/^p4[0-9a-f]{5}$/.test(lab.id)) return { ...lab, folder };
  } catch {
    // Refused below, like any other file that is not ours.
  }
  throw failedPrecondition(`${file} is not a lab's record; remove it, or give another --data`);
}

export function requireLab(folder: string): Lab {
  const lab = readLab(folder);
  if (lab && lab.phase !== "down") return lab;
  throw new FleetError("not_found", `no lab is up in ${folder}; start one with \`p4fleet lab up\`, or give its --data`);
}

export function writeLab({ folder, ...record }: Lab): void {
  writeFileSync(join(folder, DRAFT), `${JSON.stringify(record, undefined, 2)}\n`, { flush: true });
  renameSync(join(folder, DRAFT), join(folder, RECORD));
}

/** A lab empties its folder at every start, so it takes only one that is empty or was a lab's. */
export function prepareFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const names = readdirSync(folder);
  if (names.includes(RECORD) || names.every((name) => name === DRAFT)) return;
  throw failedPrecondition(`${folder} holds files that are not a lab's; give --data a new folder`);
}

/** Keeps other commands from changing the lab meanwhile. The lock is an abstract socket, which ends with its process. */
export async function exclusively<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const lock = createServer((socket) => socket.destroy());
  lock.listen(`\0p4fleet-lab-${createHash("sha256").update(realpathSync(folder)).digest("hex")}`);
  await once(lock, "listening").catch(() => {
    throw new FleetError("unavailable", `another command is changing the lab in ${folder}; wait for it to end`);
  });
  try {
    return await work();
  } finally {
    lock.close();
  }
}
