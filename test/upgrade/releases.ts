import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../base/package-path.ts";

/** The commits of the releases from which a running fleet must upgrade to the working tree. */
export const RELEASES = ["551445d"];

/** A release that is built in here finds the installed packages, and `npm ci` discards it along with them. */
const CACHE = packagePath("node_modules", ".cache", "p4fleet-releases");

/** False in a shallow clone, in a copy with no repository, and where git is not installed. */
export function isInHistory(release: string): boolean {
  return spawnSync("git", ["cat-file", "-e", `${release}^{commit}`], { cwd: packagePath() }).status === 0;
}

/** Compiles a release from git's history, unless that has been done, and returns its package's folder. */
export function buildRelease(release: string): string {
  const built = join(CACHE, release);
  if (existsSync(built)) return built;
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${built}-`);
  try {
    const archive = join(draft, "source.tar");
    execFileSync("git", ["archive", "--output", archive, release], { cwd: packagePath() });
    execFileSync("tar", ["-xf", archive, "-C", draft]);
    rmSync(archive);
    execFileSync(packagePath("node_modules", ".bin", "tsc"), ["--noCheck", "-p", draft], { stdio: "inherit" });
    renameSync(draft, built);
  } catch (error) {
    // Another run may have built the same release meanwhile.
    if (!existsSync(built)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return built;
}
