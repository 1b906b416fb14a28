import { statSync } from "node:fs";
import { basename, delimiter, dirname, join, parse, resolve } from "node:path";
import { invalid } from "../../../base/fleet-error.ts";
import { isUrl } from "../../../input/source.ts";
import { BUILTIN_PREFIX } from "../../../p4/builtins.ts";
import { COMPILER } from "../../../p4/compile.ts";
import { type Choices, type NamedProgram, UNNAMED } from "../importer.ts";
import { inFolder, isFile, sourcesIn } from "./exercise-folder.ts";
import type { FileReference } from "./project.ts";

export const SOLUTION = "solution";

export const hasCompiler = (): boolean =>
  (process.env.PATH ?? "").split(delimiter).some((folder) => isFile(join(folder, COMPILER)));

/** A switch, and the program that its files ask for. */
export interface WantedProgram {
  readonly name: string;
  readonly where: string;
  readonly program: FileReference | undefined;
  readonly p4info: string | undefined;
}

const stemOf = (path: string): string => parse(path.replaceAll("\\", "/")).name.replace(/\.p4$/, "");

/** Decides which of an exercise's files are meant, given the user's choices. */
export class FileChooser {
  readonly warnings = new Set<string>();
  hasUsedSolution = false;

  constructor(
    private readonly folder: string,
    private readonly choices: Choices,
  ) {}

  /** The solution's file of the same name, if it has one. */
  solved(path: string): string | undefined {
    const names = [path, basename(inFolder(this.folder, path))];
    return names.map((each) => inFolder(join(this.folder, SOLUTION), each)).find(isFile);
  }

  /** The file that a path stands for: the solution's, if that is wanted and has one of the name. */
  file(path: string): string {
    const [own, solved] = [inFolder(this.folder, path), this.solved(path)];
    if (!this.choices.solution || solved === undefined || solved === own) return own;
    this.hasUsedSolution = true;
    return solved;
  }

  /** A program given with no name replaces the one that has its file name, or else all of them. */
  program(wish: WantedProgram, all: readonly WantedProgram[]): NamedProgram {
    const { programs } = this.choices;
    const unnamed = programs.get(UNNAMED);
    const isNamesake = ({ program }: WantedProgram): boolean => stemOf(program?.path ?? "") === stemOf(unnamed ?? "");
    const given = programs.get(wish.name) ?? (isNamesake(wish) || !all.some(isNamesake) ? unnamed : undefined);
    if (given === undefined) return this.#own(wish);
    if (given.startsWith(BUILTIN_PREFIX) || isUrl(given)) return { p4File: given, where: "--program" };
    const inExercise = inFolder(this.folder, given);
    return { p4File: resolve(!isFile(given) && isFile(inExercise) ? inExercise : given), where: "--program" };
  }

  /** Source comes before what was built from it, as with `make`, unless there is no compiler. */
  #own({ name, program, p4info, ...wish }: WantedProgram): NamedProgram {
    const remedy = `name its program with --program ${name}=P4FILE`;
    const [only, ...more] = sourcesIn(this.folder);
    const { path, where } = program ?? { path: more.length === 0 ? only : undefined, where: wish.where };
    if (path === undefined) throw invalid(`${where}: nothing says which program ${name} runs; ${remedy}`);
    const stem = stemOf(path);
    const isSource = /\.p4$/i.test(path);
    const sources = isSource ? [path] : [join(dirname(path), `${stem}.p4`), `${stem}.p4`];
    const source = sources.map((each) => this.file(each)).find(isFile);
    const builds = isSource ? [join(dirname(path), `${stem}.json`), `build/${stem}.json`] : [path];
    const built = builds.map((each) => inFolder(this.folder, each)).find(isFile);
    const isSolved = source?.startsWith(join(this.folder, SOLUTION, "/"));
    if (source && (!built || isSolved || hasCompiler())) return { p4File: resolve(source), where };
    if (!built)
      throw invalid(
        `${where}: ${resolve(this.folder)} has no ${[...new Set([path, sources.at(-1)])].join(" or ")}; ${remedy}`,
      );

    if (source && statSync(source).mtimeMs > statSync(built).mtimeMs) {
      this.warnings.add(`${built} is older than ${source}, but is used because ${COMPILER} is not on PATH`);
    }
    const named = p4info === undefined ? "" : inFolder(this.folder, p4info);
    return { p4File: resolve(built), p4Info: isFile(named) ? resolve(named) : undefined, where };
  }
}
