import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";

const PAGE_BYTES = 4096;

/** A tmpfs of its own, so that filling it harms nothing else. It goes with the sandbox. */
export class Disk {
  constructor(
    readonly path: string,
    private readonly megabytes: number,
  ) {
    mkdirSync(path, { recursive: true });
    execFileSync("mount", ["-t", "tmpfs", "-o", `size=${megabytes}m`, "tmpfs", path]);
  }

  fill(): void {
    try {
      appendFileSync(join(this.path, "ballast"), Buffer.alloc((this.megabytes << 20) + PAGE_BYTES));
    } catch (error) {
      if (Object(error).code !== "ENOSPC") throw error;
    }
  }

  makeRoom(): void {
    rmSync(join(this.path, "ballast"), { force: true });
  }
}
