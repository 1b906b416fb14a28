import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { invalid } from "../../../base/fleet-error.ts";
import { isUrl, readText, STDIN } from "../../../input/source.ts";
import type { Input } from "../importer.ts";
import type { FileReference } from "./project.ts";

/* Where an exercise keeps its files. */

function kindAt(path: string): "file" | "folder" | undefined {
  try {
    return statSync(path).isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}

export const isFile = (path: string): boolean => kindAt(path) === "file";

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}

export const sourcesIn = (folder: string): string[] => namesIn(folder).filter((name) => /^[^.].*\.p4$/.test(name));

export function inFolder(folder: string, path: string): string {
  const portable = path.replaceAll("\\", "/");
  return portable.startsWith("/") ? portable : join(folder, portable);
}

/** A plain setting in the folder's Makefile, which is read and never run. */
export function makeVariable(folder: string, name: "TOPO" | "DEFAULT_PROG"): FileReference | undefined {
  const file = join(folder, "Makefile");
  const lines = isFile(file) ? readText(readFileSync(file), file).split("\n") : [];
  const setting = new RegExp(`^${name} *[:?]?= *([^\\s$#]+)\\s*(#|$)`);
  const at = lines.findLastIndex((line) => setting.test(line));
  const path = setting.exec(lines[at] ?? "")?.[1];
  return path === undefined ? undefined : { path, where: `${file}:${at + 1}` };
}

/** For a folder, the file that its own tool would start from. Any other source is itself. */
export function topologyFileOf(source: string): string {
  if (source === STDIN || kindAt(source) !== "folder") return source;
  // p4-utils writes a topology.json beside its p4app.json.
  const usual = [makeVariable(source, "TOPO")?.path ?? [], "p4app.json", "topology.json"].flat();
  const others = namesIn(source).map((name) => (/^p4app.*\.json$/.test(name) ? name : join(name, "topology.json")));
  const existing = (names: string[]): string[] => names.map((name) => inFolder(source, name)).filter(isFile);
  const [found, ...more] = existing(usual).length > 0 ? existing(usual).slice(0, 1) : existing(others);
  if (found === undefined)
    throw invalid(`${source} has no topology.json or p4app.json; name an exercise's folder or file`);
  if (more.length > 0) throw invalid(`${source} has several topologies; name one of ${[found, ...more].join(", ")}`);
  return found;
}

/** The folder that a topology file's `paths` start from. It is the exercise's, and the file may be below it. */
export function exerciseFolderOf({ source, file }: Input, paths: readonly (FileReference | undefined)[]): string {
  if (isUrl(source)) throw invalid(`${file} names other files; download its whole folder, and give that`);
  if (source === STDIN) return ".";
  const folders = [".", "..", "../.."].map((up) => join(dirname(source), up));
  const holding = (folder: string): number =>
    paths.filter((each) => each && isFile(inFolder(folder, each.path))).length;
  const best = folders.reduce((best, folder) => (holding(folder) > holding(best) ? folder : best));
  const isExercise = (folder: string): boolean => sourcesIn(folder).length > 0 || isFile(join(folder, "Makefile"));
  return holding(best) > 0 ? best : (folders.slice(0, 2).find(isExercise) ?? best);
}
