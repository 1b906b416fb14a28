import { readdir, stat } from "node:fs/promises";
import { basename, dirname, join, posix } from "node:path";
import { create } from "@bufbuild/protobuf";
import { z } from "zod";
import { decodeText } from "../base/decode-text.ts";
import { invalid, messageOf } from "../base/fleet-error.ts";
import { ARCH_OF_CHIP } from "../p4/tofino-packing.ts";
import { type TofinoBuild, TofinoBuildSchema } from "../proto/gen/p4fleet/v1/tofino_pb.ts";
import { readDocument } from "./documents.ts";
import { isUrl, readIfThere, relativeTo } from "./source.ts";

/* Reads what bf-p4c writes for a program. Its NAME.conf lists the other files (p4c, backends/tofino/scripts/p4c-gen-conf). */

const pipeline = z.object({
  p4_pipeline_name: z.string(),
  context: z.string(),
  config: z.string(),
  pipe_scope: z.array(z.int().min(0).max(255)).default([0, 1, 2, 3]),
});

const program = z.object({
  "program-name": z.string().min(1),
  "bfrt-config": z.string().optional(),
  p4_pipelines: z.array(pipeline).min(1),
});

/** How a program is listed that has no bfrt.json, such as one for v1model. */
const plainProgram = z
  .object({ "program-name": z.string().min(1), "table-config": z.string(), "tofino-bin": z.string() })
  .transform(
    (each): z.infer<typeof program> => ({
      "program-name": each["program-name"],
      p4_pipelines: [
        pipeline.parse({ p4_pipeline_name: "pipe", context: each["table-config"], config: each["tofino-bin"] }),
      ],
    }),
  );

const conf = z.object({
  chip_list: z.array(z.object({ chip_family: z.string() })).default([]),
  p4_devices: z.array(z.object({ p4_programs: z.array(program) })).default([]),
  p4_program_list: z.array(plainProgram).default([]),
});

/** An installed program's paths start at the SDE's root, and its conf is in share/p4/targets/CHIP under that. */
const INSTALL_ROOT = "../../../../";

export const isConf = (name: string): boolean => /\.conf$/i.test(name);

/** The .conf in a folder. Anything but a folder is returned as it is. */
export async function confIfFolder(source: string): Promise<string> {
  if (isUrl(source) || !(await stat(source).catch(() => undefined))?.isDirectory()) return source;
  const [only, ...others] = (await namesIn(source)).filter(isConf);
  if (only === undefined)
    throw invalid(
      `${source} is a folder with no .conf; name a program's file, or the folder of a bf-p4c run that succeeded`,
    );
  if (others.length > 0) throw invalid(`${source} has ${[only, ...others].join(" and ")}; name one of them`);
  return join(source, only);
}

/** The files that may be a build's P4Info, whose name and place are the choice of whoever ran bf-p4c. */
export async function p4infosNear(source: string): Promise<string[]> {
  if (isUrl(source)) return [];
  return (await namesIn(dirname(source)))
    .filter((name) => /p4info|p4rt/i.test(name))
    .map((name) => join(dirname(source), name));
}

/** Leaves out hidden files, such as those that macOS puts in an archive beside each real one. */
async function namesIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
    throw invalid(`cannot read ${folder}: ${messageOf(error)}`);
  });
  return entries.flatMap((entry) => (entry.isDirectory() || entry.name.startsWith(".") ? [] : entry.name)).sort();
}

/** Reads the files that the .conf at `source` lists. */
export async function readTofinoBuild(bytes: Uint8Array, source: string): Promise<TofinoBuild> {
  const { data, error } = conf.safeParse(readDocument(bytes, source).value);
  const [only, ...others] = data
    ? [...data.p4_devices.flatMap(({ p4_programs }) => p4_programs), ...data.p4_program_list]
    : [];
  if (!data || !only) {
    const fault = error?.issues.map(({ path, message }) => `${path.join(".")}: ${message}`)[0] ?? "it lists no program";
    throw invalid(`${source} is not a .conf as bf-p4c writes it (${fault}); compile the program again`);
  }
  if (others.length > 0)
    throw invalid(
      `${source} lists ${others.length + 1} programs, and an NF runs one; name the .conf that bf-p4c wrote for it`,
    );
  const written = data.chip_list[0]?.chip_family ?? basename(only.p4_pipelines[0]?.config ?? "", ".bin");
  const chipFamily = withoutVariant(written.toLowerCase());
  if (!ARCH_OF_CHIP.has(chipFamily))
    throw invalid(
      `${source} is for the chip ${written}; compile with --target ${[...ARCH_OF_CHIP.keys()].join(" or ")}`,
    );

  const pipelines = [];
  const ofOneRun: File[] = [];
  for (const { p4_pipeline_name: name, context, config, pipe_scope: pipeScope } of only.p4_pipelines) {
    // Each pipeline's files have the same names, so with several only their folder tells them apart.
    const depth = only.p4_pipelines.length > 1 ? 2 : 1;
    const binary = await readListed(source, [config, withoutVariant(config)], depth);
    const json = await readListed(source, [context], depth);
    ofOneRun.push(binary, json);
    pipelines.push({ name, pipeScope, binary: binary.bytes, context: asJson(json) });
  }
  const schema = only["bfrt-config"];
  // --bf-rt-schema may have put this one file outside the folder.
  const outside = schema && wayOutTo(schema, only.p4_pipelines[0]?.config ?? "");
  const bfrt = schema ? await readListed(source, [schema], 1, outside) : undefined;
  refuseMixture(source, bfrt && !outside ? [...ofOneRun, bfrt] : ofOneRun);
  return create(TofinoBuildSchema, { name: only["program-name"], bfrt: bfrt && asJson(bfrt), pipelines, chipFamily });
}

/** The path to a listed file from the output folder, whose binary is at FOLDER/PIPE/NAME. Undefined if it is inside. */
function wayOutTo(listed: string, binary: string): string | undefined {
  const way = posix.relative(posix.join(binary.replaceAll("\\", "/"), "../.."), listed.replaceAll("\\", "/"));
  return way.startsWith("../") ? way : undefined;
}

/** A copy that lacks a file must not borrow it from the original folder, where the program may have been compiled again. */
function refuseMixture(source: string, files: readonly File[]): void {
  const stray = files.find(({ isBeside }) => !isBeside);
  if (stray && files.some(({ isBeside }) => isBeside)) throw notThere(source, stray.listed);
}

const notThere = (source: string, listed: string): Error =>
  invalid(`${source} lists ${listed}, which is not in its folder; copy all of the folder that bf-p4c wrote`);

/** tofino2m and its like are variants of tofino2. A .conf names their binary after the variant, and the assembler does not. */
const withoutVariant = (text: string): string => text.replace(/(tofino2)[a-z]\w*(\.bin)?$/, "$1$2");

interface File {
  /** Its path as the .conf has it. */
  readonly listed: string;
  readonly source: string;
  /** Whether it was found in the .conf's own folder, or under it. */
  readonly isBeside: boolean;
  readonly bytes: Uint8Array;
}

/**
 * A .conf's paths are those of the machine and the folder where bf-p4c ran. So a file is first looked for beside the
 * .conf, under ever shorter ends of its path, down to `depth` names. `lastResort` is a path from the .conf.
 */
async function readListed(source: string, paths: readonly string[], depth: number, lastResort?: string): Promise<File> {
  const [listed = ""] = paths;
  const split = paths.map((path) => path.split(/[\\/]+/).filter((name) => !["", ".", ".."].includes(name)));
  const beside = split
    .flatMap((names) => names.map((_, at) => names.slice(at)).filter((end, at) => at === 0 || end.length >= depth))
    .map((end) => relativeTo(source, end.join("/")));
  const elsewhere = [...split.map((names) => INSTALL_ROOT + names.join("/")), ...paths, lastResort ?? []].flat();
  for (const candidate of new Set([...beside, ...elsewhere.map((path) => relativeTo(source, path))])) {
    const bytes = await readIfThere(candidate);
    if (bytes?.length === 0) throw invalid(`${candidate} is empty; compile or copy it again`);
    if (bytes) return { listed, source: candidate, isBeside: beside.includes(candidate), bytes };
  }
  throw notThere(source, listed);
}

/** A server resets the chip before it finds that a file was cut short, so that is found here. */
function asJson({ source, bytes }: File): Uint8Array {
  const text = decodeText(bytes, source);
  try {
    JSON.parse(text);
  } catch (error) {
    throw invalid(`${source} is not JSON (${messageOf(error)}); compile or copy it again`);
  }
  return Buffer.from(text);
}
