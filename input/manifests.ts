import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { decodeText } from "../base/decode-text.ts";
import { FleetError, invalid } from "../base/fleet-error.ts";
import { API_VERSION } from "../resources/resource.ts";
import { isMapping, type Located, located, type Manifest, partOf, readDocuments } from "./documents.ts";
import { fromIml } from "./iml.ts";
import { ProgramFiles } from "./program-files.ts";
import { withRuntimeFile } from "./runtime-file.ts";
import { isUrl, parseSource, readSource, STDIN } from "./source.ts";

/** What some files say, ready for the controller or for `plan`. */
export interface Loaded {
  readonly manifests: Manifest[];
  /** The packed programs that the manifests' `p4File`s now name by digest. */
  readonly programs: Uint8Array[];
  readonly warnings: string[];
  /** Puts the file and line on an error whose path starts with the index of one of `manifests`. */
  locate(error: unknown): unknown;
}

export interface LoadOptions {
  /** The namespace of manifests that name none. */
  readonly namespace?: string | undefined;
  /** Leaves `p4File` and `runtimeFile` unread, for a caller that wants only names. */
  readonly namesOnly?: boolean;
}

const OTHER_TOOLS_KEYS = ["switches", "topology", "table_entries", "tosca_definitions_version"];

/** The one way in for manifests: files, folders, URLs and standard input. */
export async function loadManifests(sources: readonly string[], options: LoadOptions = {}): Promise<Loaded> {
  const files = new ProgramFiles();
  const warnings: string[] = [];
  const documents: Located<Manifest>[] = [];
  for (const { source, isListed } of sources.map(parseSource).flatMap(expand)) {
    const file = source === STDIN ? "standard input" : source;
    const bytes = await readSource(source);
    // A folder of manifests may hold the compiled programs and runtime files that they name.
    if (isListed && /\.json$/i.test(source) && !/"(apiVersion|flowrule)"/i.test(decodeText(bytes, file))) continue;
    for (const found of fromIml(readDocuments(bytes, file).flatMap(manifestsIn), warnings)) {
      try {
        const document = inNamespace(found, options.namespace);
        if (!options.namesOnly) await files.resolveIn(document, source, warnings);
        documents.push(options.namesOnly ? document : await withRuntimeFile(document, source));
      } catch (error) {
        throw located(error, found);
      }
    }
  }
  if (documents.length === 0) {
    throw invalid([`there are no manifests in ${sources.join(", ")}; check the path`, ...warnings].join("\n  "));
  }
  return asLoaded(documents, files, warnings);
}

/** Wraps manifests whose programs are already resolved. */
export function asLoaded(documents: readonly Located<Manifest>[], files: ProgramFiles, warnings: string[]): Loaded {
  return {
    manifests: documents.map(({ value }) => value),
    programs: files.packed(),
    warnings,
    locate(error) {
      const document = error instanceof FleetError ? documents[Number(error.path[0])] : undefined;
      if (!document || !(error instanceof FleetError)) return error;
      return located(new FleetError(error.code, error.message, error.path.slice(1)), document);
    },
  };
}

function expand(source: string): { source: string; isListed: boolean }[] {
  if (source === STDIN || isUrl(source) || !isFolder(source)) return [{ source, isListed: false }];
  const names = readdirSync(source).filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name));
  return names.sort().map((name) => ({ source: join(source, name), isListed: true }));
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function manifestsIn(document: Located): Located<Manifest>[] {
  const { value } = document;
  if (Array.isArray(value)) return value.flatMap((item, at) => manifestsIn(partOf(document, [at], item)));
  if (!isMapping(value))
    throw invalid(`${document.locate([])}: this is not a manifest; write a mapping with apiVersion and kind`);
  if (/^(\w*List)?$/i.test(typeof value.kind === "string" ? value.kind : "") && Array.isArray(value.items)) {
    return manifestsIn(partOf(document, ["items"], value.items));
  }
  if (value.kind === undefined && OTHER_TOOLS_KEYS.some((key) => key in value)) {
    throw invalid(`${document.locate([])}: this is not a manifest; convert another tool's file with p4fleet import`);
  }
  return [isMapping(value.flowrule) ? fromFlowruleBody(document, value.flowrule) : { ...document, value }];
}

/** The body that OpenDaylight-style orchestrators post, whose id is TENANT~NAME. */
function fromFlowruleBody(document: Located, { id, ...spec }: Manifest): Located<Manifest> {
  const [name, namespace] = typeof id === "string" ? id.split(/~(.*)/s, 2).reverse() : [id];
  return {
    value: { apiVersion: API_VERSION, kind: "FlowRule", metadata: { name, namespace }, spec },
    locate: ([part, ...rest]) => document.locate(["flowrule", ...(part === "spec" ? rest : ["id"])]),
  };
}

function inNamespace(document: Located<Manifest>, namespace: string | undefined): Located<Manifest> {
  const { metadata } = document.value;
  if (namespace === undefined || !isMapping(metadata)) return document;
  if (metadata.namespace !== undefined && metadata.namespace !== "" && metadata.namespace !== namespace) {
    throw invalid(
      `this is in namespace ${JSON.stringify(metadata.namespace)}, not ${namespace}; leave out --namespace`,
      ["metadata", "namespace"],
    );
  }
  return { ...document, value: { ...document.value, metadata: { ...metadata, namespace } } };
}
