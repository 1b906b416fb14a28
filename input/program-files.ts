import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { toBinary } from "@bufbuild/protobuf";
import { decodeText } from "../base/decode-text.ts";
import { type FieldPath, invalid, within } from "../base/fleet-error.ts";
import { withProgress } from "../base/terminal.ts";
import { BUILTIN_PREFIX } from "../p4/builtins.ts";
import { compileP4 } from "../p4/compile.ts";
import { readP4Info } from "../p4/p4info/read.ts";
import { digestOf, packProgram } from "../p4/program.ts";
import { isTofinoArch, NAME_THE_BUILD, packingOf } from "../p4/tofino-packing.ts";
import type { P4Info } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import { TofinoBuildSchema } from "../proto/gen/p4fleet/v1/tofino_pb.ts";
import { isMapping, type Located } from "./documents.ts";
import { isUrl, readIfThere, readSource, relativeTo } from "./source.ts";
import { confIfFolder, isConf, p4infosNear, readTofinoBuild } from "./tofino-build.ts";

/** What follows a program's stem in the name of its P4Info, as p4c's users have named it. */
const P4INFO_ENDINGS = [
  ...[".p4info", ".p4.p4info"].flatMap((middle) =>
    [".txtpb", ".txt", ".pb.txt", "", ".json", ".bin"].map((end) => middle + end),
  ),
  ...["_p4rt.txt", "_p4info.txt", ".txtpb", ".pb.txt", ".proto.txt"],
];
const P4INFO_NAMES = ["p4info.txtpb", "p4info.txt", "p4info.pb.txt"];

interface Content {
  readonly bytes: Uint8Array;
  /** The path or URL. Undefined for base64. */
  readonly source: string | undefined;
}

interface LoadedProgram {
  /** NAME@DIGEST. */
  readonly p4File: string;
  readonly p4info: P4Info;
  readonly packed: Uint8Array;
}

/** Reads, compiles and packs the programs that manifests name, each once. */
export class ProgramFiles {
  readonly #programs = new Map<string, LoadedProgram>();

  packed(): Uint8Array[] {
    return [...this.#programs.values()].map(({ packed }) => packed);
  }

  /** An error points to `p4File` or `p4Info`. */
  async load(base: string, p4File: string, p4Info: string | undefined): Promise<LoadedProgram> {
    const key = JSON.stringify([base, p4File, p4Info]);
    const program = this.#programs.get(key) ?? (await load(base, p4File, p4Info));
    this.#programs.set(key, program);
    return program;
  }

  /** Rewrites each `p4File` of a manifest from `base` to NAME@DIGEST. An error points into the manifest. */
  async resolveIn(manifest: Located<Record<string, unknown>>, base: string, warnings: string[]): Promise<void> {
    for (const [spec, path] of functionSpecs(manifest.value)) {
      if ("controlPlane" in spec) {
        warnings.push(
          `${manifest.locate([...path, "controlPlane"])}: controlPlane is skipped, because p4fleet runs no containers`,
        );
        delete spec.controlPlane;
      }
      const { p4File, p4Info } = spec;
      if (typeof p4File !== "string" || p4File.startsWith(BUILTIN_PREFIX) || /(^|@)sha256:[0-9a-f]{64}$/.test(p4File))
        continue;
      if (p4Info !== undefined && typeof p4Info !== "string") continue;
      const program = await at(path, this.load(base, p4File, p4Info));
      spec.p4File = program.p4File;
      delete spec.p4Info;
    }
  }
}

/** The NF specs in an NF, a Deployment or a ServiceGraph. */
function functionSpecs({ spec }: Record<string, unknown>): [Record<string, unknown>, FieldPath][] {
  if (!isMapping(spec)) return [];
  const specs: [unknown, FieldPath][] = [
    [spec, ["spec"]],
    [isMapping(spec.template) && spec.template.spec, ["spec", "template", "spec"]],
    ...Object.entries(isMapping(spec.functions) ? spec.functions : {}).map(([name, each]): [unknown, FieldPath] => [
      each,
      ["spec", "functions", name],
    ]),
  ];
  return specs.flatMap(([each, path]) => (isMapping(each) ? [[each, path]] : []));
}

function at<T>(path: FieldPath, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) =>
    within(path, () => {
      throw error;
    }),
  );
}

async function load(base: string, p4File: string, p4Info: string | undefined): Promise<LoadedProgram> {
  const content = await at(["p4File"], read(base, p4File, confIfFolder));
  const conf = content.source !== undefined && isConf(withoutQuery(content.source)) ? content.source : undefined;
  const compiled = !conf && isSource(content) ? await at(["p4File"], compile(content)) : undefined;
  const build = conf && (await at(["p4File"], readTofinoBuild(content.bytes, conf)));
  const deviceConfig = build ? toBinary(TofinoBuildSchema, build) : (compiled?.json ?? asUtf8(content.bytes));
  // A bare binary has no P4Info beside it, and that is not what is wrong with it.
  if (/^tofino\w*\.bin$/.test(basename(content.source ?? ""))) refuseUnpacked(content);
  const findInfo = async (): Promise<Uint8Array> => {
    if (p4Info !== undefined) return (await read(base, p4Info)).bytes;
    return compiled?.p4info ?? (conf ? p4infoOfBuild(conf) : p4infoBeside(content));
  };
  const p4info = await at([p4Info === undefined ? "p4File" : "p4Info"], findInfo().then(readP4Info));
  if (!build && isTofinoArch(p4info.pkgInfo?.arch)) refuseUnpacked(content);
  const packed = packProgram({ p4info, deviceConfig });
  const name = content.source === undefined ? "inline" : basename(withoutQuery(content.source));
  return { p4File: `${name}@${digestOf(packed)}`, p4info, packed };
}

/** Refuses a file for Tofino that no server could load, unless a user has packed it for one. */
function refuseUnpacked({ bytes, source = "this" }: Content): void {
  if (!["json", "unknown"].includes(packingOf(bytes).kind)) return;
  throw invalid(`${source} is not a whole program for Tofino; ${NAME_THE_BUILD}`, ["p4File"]);
}

/** Base64 needs no prefix when it is too long to be anything else. `choose` may put another path in a path's place. */
async function read(base: string, written: string, choose = async (source: string) => source): Promise<Content> {
  const [, prefix, data = ""] = /^(base64[:,]|data:[^,]*;base64,)?([\s\S]*)$/.exec(written) ?? [];
  const isBase64 = /^[A-Za-z0-9+/_-]+={0,2}$/.test(data.replace(/\s+/g, ""));
  const decoded = { bytes: Buffer.from(data, "base64"), source: undefined };
  if (prefix && !isBase64) throw invalid("this is not base64; encode the file again");
  if (prefix || (isBase64 && data.length > 4096)) return decoded;
  const source = await choose(relativeTo(base, written));
  const bytes = isBase64 && data.length >= 100 ? await readIfThere(source) : await readSource(source);
  if (bytes?.length === 0) throw invalid(`${source} is empty; write or compile it again`);
  return bytes ? { bytes, source } : decoded;
}

const withoutQuery = (source: string): string => (isUrl(source) ? source.replace(/[?#].*/, "") : source);

function isSource({ bytes, source }: Content): boolean {
  if (source !== undefined && /\.p4$/i.test(withoutQuery(source))) return true;
  return /^\s*(#\s*include\b|\/[/*])/.test(decodeText(bytes.subarray(0, 256)));
}

/** JSON that an editor has saved with a byte-order mark, or as UTF-16, is the same program. */
function asUtf8(bytes: Uint8Array): Uint8Array {
  const isMarked = bytes[0] !== 0x7b && /^\s*\{\s*"/.test(decodeText(bytes.subarray(0, 256)));
  return isMarked ? Buffer.from(decodeText(bytes)) : bytes;
}

/** A file is compiled where it is, so that its includes are found. */
async function compile({ bytes, source }: Content): ReturnType<typeof compileP4> {
  // A program for several targets includes TNA's header only under a condition.
  const text = decodeText(bytes);
  if (/^\s*#\s*include\s*<t2?na\.p4>/m.test(text) && !/v1model\.p4|^\s*#\s*if/m.test(text))
    throw invalid(
      `${source ?? "this"} is source for Tofino, which p4fleet does not compile; run bf-p4c, and ${NAME_THE_BUILD}`,
    );
  if (source !== undefined && !isUrl(source)) return withProgress(`compiling ${source}`, compileP4(source));
  const folder = await mkdtemp(join(tmpdir(), "p4fleet-source-"));
  try {
    await writeFile(join(folder, "program.p4"), bytes);
    return await compileP4(join(folder, "program.p4"));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function p4infoBeside({ source }: Content): Promise<Uint8Array> {
  if (source === undefined) throw invalid("a compiled program needs its P4Info; give that in p4Info");
  const bytes = await readFirst(usualP4infos(source));
  if (bytes) return bytes;
  throw invalid(
    `there is no P4Info beside ${source}, such as ${basename(stemOf(source))}.p4info.txtpb; name it in p4Info`,
  );
}

/** bf-p4c writes a P4Info only where it is told to, which tends to be in its folder or beside that. */
async function p4infoOfBuild(conf: string): Promise<Uint8Array> {
  const usual = await readFirst(usualP4infos(conf));
  if (usual) return usual;
  const near = await p4infosNear(conf);
  if (near.length > 1) throw invalid(`the P4Info of ${conf} could be ${near.join(" or ")}; name it in p4Info`);
  const outside = P4INFO_ENDINGS.map((ending) => relativeTo(conf, `../${basename(stemOf(conf))}${ending}`));
  const bytes = await readFirst([...near, ...outside]);
  if (bytes) return bytes;
  throw invalid(
    `there is no P4Info beside ${conf}; run bf-p4c with --p4runtime-files ${relativeTo(conf, "p4info.txt")}, or name it in p4Info`,
  );
}

const stemOf = (source: string): string => withoutQuery(source).replace(/\.[^./]*$/, "");

const usualP4infos = (source: string): string[] => [
  ...P4INFO_ENDINGS.map((ending) => stemOf(source) + ending),
  ...P4INFO_NAMES.map((name) => relativeTo(source, name)),
];

async function readFirst(sources: readonly string[]): Promise<Uint8Array | undefined> {
  for (const source of sources) {
    const bytes = await readIfThere(source);
    if (bytes) return bytes;
  }
  return undefined;
}
