import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { decodeText } from "../base/decode-text.ts";
import { type FieldPath, invalid, within } from "../base/fleet-error.ts";
import { withProgress } from "../base/terminal.ts";
import { BUILTIN_PREFIX } from "../p4/builtins.ts";
import { compileP4 } from "../p4/compile.ts";
import { readP4Info } from "../p4/p4info/read.ts";
import { digestOf, packProgram } from "../p4/program.ts";
import type { P4Info } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import { isMapping, type Located } from "./documents.ts";
import { isUrl, readIfThere, readSource, relativeTo } from "./source.ts";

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
  const content = await at(["p4File"], read(base, p4File));
  const compiled = isSource(content) ? await at(["p4File"], compile(content)) : undefined;
  const findInfo = async (): Promise<Uint8Array> =>
    p4Info === undefined ? (compiled?.p4info ?? p4infoBeside(content)) : (await read(base, p4Info)).bytes;
  const p4info = await at([p4Info === undefined ? "p4File" : "p4Info"], findInfo().then(readP4Info));
  const packed = packProgram({ p4info, deviceConfig: compiled?.json ?? asUtf8(content.bytes) });
  const name = content.source === undefined ? "inline" : basename(withoutQuery(content.source));
  return { p4File: `${name}@${digestOf(packed)}`, p4info, packed };
}

/** Base64 needs no prefix when it is too long to be anything else. */
async function read(base: string, written: string): Promise<Content> {
  const [, prefix, data = ""] = /^(base64[:,]|data:[^,]*;base64,)?([\s\S]*)$/.exec(written) ?? [];
  const isBase64 = /^[A-Za-z0-9+/_-]+={0,2}$/.test(data.replace(/\s+/g, ""));
  const decoded = { bytes: Buffer.from(data, "base64"), source: undefined };
  if (prefix && !isBase64) throw invalid("this is not base64; encode the file again");
  if (prefix || (isBase64 && data.length > 4096)) return decoded;
  const source = relativeTo(base, written);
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
  const stem = withoutQuery(source).replace(/\.[^./]*$/, "");
  for (const candidate of [
    ...P4INFO_ENDINGS.map((ending) => stem + ending),
    ...P4INFO_NAMES.map((name) => relativeTo(source, name)),
  ]) {
    const bytes = await readIfThere(candidate);
    if (bytes) return bytes;
  }
  throw invalid(`there is no P4Info beside ${source}, such as ${basename(stem)}.p4info.txtpb; name it in p4Info`);
}
