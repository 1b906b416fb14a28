import type { Filter } from "../framework.ts";

/** Keeps a program to the targets that it was compiled for, and off Shared ones if it cannot be linked. */
export const architecture: Filter =
  ({ program: { arch, obstacles } }) =>
  (target) => {
    // A target that has never reported has no architecture, and is not Ready.
    if (target.arch !== undefined && target.arch !== arch && target.arch.toLowerCase() !== arch.toLowerCase()) {
      return `has arch ${target.arch} where the program needs ${arch}`;
    }
    if (obstacles.length === 0 || target.mode === "Dedicated") return undefined;
    return `is not Dedicated (${obstacles[0]})`;
  };
