import { type FieldPath, FleetError, invalid, prefixed } from "../base/fleet-error.ts";
import { NotJson, readJson } from "./json.ts";
import { readText } from "./source.ts";
import { type Parsed, SourceMap } from "./source-map.ts";
import { readYaml } from "./yaml.ts";

export type Manifest = Record<string, unknown>;

/** A value that was read from a file, and the way back from its parts to their lines. */
export interface Located<T = unknown> {
  readonly value: T;
  /** `FILE:LINE` of the part at `path`, or of the nearest part around it that exists. */
  locate(path: FieldPath): string;
}

/**
 * Reads YAML or JSON as people save it. Empty documents and keys with no value are left out. Integers above 2^53, and
 * those with leading zeros, stay text.
 */
export function readDocuments(bytes: Uint8Array, file: string): Located[] {
  const map = new SourceMap(readText(bytes, file), file);
  return parse(map)
    .filter(({ value }) => value !== null)
    .map((document) => ({ value: document.value, locate: (path) => map.locate(document, path) }));
}

/** For a format that has one document in a file. */
export function readDocument(bytes: Uint8Array, file: string): Located {
  const [document, second] = readDocuments(bytes, file);
  if (!document) throw invalid(`${file} is empty; fill it in`);
  if (second) throw invalid(`${second.locate([])}: a second document starts here; keep one in this file`);
  return document;
}

function parse(map: SourceMap): Parsed[] {
  try {
    return readJson(map);
  } catch (notJson) {
    if (!(notJson instanceof NotJson)) throw notJson;
    try {
      return readYaml(map);
    } catch (error) {
      const fence = /^```/m.exec(map.text);
      if (fence) throw map.errorAt(fence.index, "this is a Markdown code fence; remove the lines of backticks");
      // What was meant as JSON is explained in JSON's terms.
      const isJson = /^\s*(\[\s*)?\{\s*"/.test(map.text) && !/^---/m.test(map.text);
      throw isJson && error instanceof FleetError ? notJson.error : error;
    }
  }
}

/** Puts the file, line and field that a FleetError points to before its message. */
export function located(error: unknown, document: Located): unknown {
  if (!(error instanceof FleetError)) return error;
  const field = error.path.map((key) => (/^\d+$/.test(String(key)) ? `[${key}]` : `.${key}`)).join("");
  return prefixed(document.locate(error.path) + (field && `: ${field.replace(/^\./, "")}`), error);
}

/** The part of a document at `path`. */
export function partOf(whole: Located, path: FieldPath, value: unknown): Located {
  return { value, locate: (rest) => whole.locate([...path, ...rest]) };
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
