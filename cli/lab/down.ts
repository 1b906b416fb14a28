import { rmSync } from "node:fs";
import { join } from "node:path";
import { removeNetwork, requireOutside } from "../../bmv2/lab/network.ts";
import { killRecorded } from "../../bmv2/lab/recorded-process.ts";
import { controllerFolder, type Lab, writeLab } from "./folder.ts";
import { partsOf, recordedAs } from "./parts.ts";

/** Removes all that is left of a lab but its logs. It can be run again, wherever it was interrupted. */
export async function takeDown(lab: Lab): Promise<void> {
  if (lab.phase === "down") return;
  await requireOutside(lab);
  await Promise.all([recordedAs(lab, "mininet"), ...partsOf(lab)].map(killRecorded));
  await removeNetwork(lab);
  for (const made of [controllerFolder(lab.folder), ...["agents", "pids"].map((name) => join(lab.folder, name))]) {
    rmSync(made, { recursive: true, force: true });
  }
  writeLab({ ...lab, phase: "down" });
}
