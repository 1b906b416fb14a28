import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { failedPrecondition, invalid } from "../base/fleet-error.ts";

export const COMPILER = "p4c-bm2-ss";

/** Compiles P4_16 source for BMv2 with the p4c on PATH. An error carries the compiler's own words. */
export async function compileP4(source: string): Promise<{ json: Uint8Array; p4info: Uint8Array }> {
  const folder = await mkdtemp(join(tmpdir(), "p4fleet-p4c-"));
  // Every version of p4c takes `.txt`; packaged ones refuse `.txtpb`.
  const [json, p4info] = [join(folder, "program.json"), join(folder, "p4info.txt")];
  try {
    // Run beside the source, so that the output does not depend on where the project is.
    const flags = ["--p4runtime-files", p4info, "-o", json, `./${basename(source)}`];
    await promisify(execFile)(COMPILER, flags, { cwd: dirname(source), maxBuffer: 1 << 26 });
    return { json: await readFile(json), p4info: await readFile(p4info) };
  } catch (error) {
    const { syscall, stderr } = error as { syscall?: string; stderr?: string };
    if (syscall?.startsWith("spawn")) {
      throw failedPrecondition(
        `${source} is P4 source and ${COMPILER} is not on PATH; install p4c, or name the compiled JSON instead`,
      );
    }
    throw invalid(
      `${COMPILER} refused ${source}:\n${causeIn(stderr ?? "") || "it wrote no program; is there a main?"}`,
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** The first line of one of p4c's warnings or errors, which may start with a place. The lines that follow quote source. */
const DIAGNOSTIC = /^(?=(?:\S.*\(\d+\): ?)?(?:\[--W(?:warn|error)=|syntax error)|.*:\d+(?::\d+)?: (?:fatal )?error)/m;

/**
 * p4c's errors, without the warnings that would bury them. An extern that v1model.p4 still declares, and that p4c no
 * longer compiles, gets an error that points into v1model.p4. Its warning is kept, since only that has the user's line.
 */
export function causeIn(stderr: string): string {
  const removed = [...stderr.matchAll(/error: (\w+): unknown extern function/g)]
    .map(([, name]) => name)
    .filter((name) => stderr.includes(`Using deprecated feature ${name}.`));
  const isNoise = (diagnostic: string): boolean =>
    /^.*\[--Wwarn=/.test(diagnostic) && !removed.some((name) => diagnostic.includes(`deprecated feature ${name}.`));
  const errors = stderr.split(DIAGNOSTIC).filter((diagnostic) => !isNoise(diagnostic));
  const remedy =
    `This p4c no longer has ${[...new Set(removed)].join(" or ")}. Change the program as the warning says, ` +
    "or compile it with an older p4c and name that JSON instead, with its P4Info beside it.";
  return [errors.join("").trim() || stderr.trim(), ...(removed.length > 0 ? [remedy] : [])].join("\n");
}
