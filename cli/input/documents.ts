import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from "yaml";
import { decodeText } from "../../p4/decode-text.ts";
import { type FieldPath, FleetError, invalid, messageOf } from "../../p4/fleet-error.ts";

const MOST_DEPTH = 64;
const MOST_ALIASES = 10_000;
/** Larger JSON skips the YAML parser, which is some fifty times slower, until a line has to be named. */
const QUICK_JSON_CHARS = 1 << 16;

/** A value that was read from a file, and the way back from its parts to their lines. */
export interface Located<T = unknown> {
  readonly value: T;
  /** `FILE:LINE` of the part at `path`, or of the nearest part around it that exists. */
  locate(path: FieldPath): string;
}

/** Reads YAML or JSON as people save it. Nulls are left out, and integers above 2^53 become text. */
export function readDocuments(bytes: Uint8Array, file: string): Located[] {
  const text = decodeText(bytes);
  if (text.includes("\0")) throw invalid(`${file}: this is not a text file; give YAML or JSON`);
  const json = text.length > QUICK_JSON_CHARS && !/[:,[]\s*-?\d{16}/.test(text) ? tryJson(text) : undefined;
  if (!json) return readYaml(text, file);
  return [{ value: plain(json, file), locate: (path) => readYaml(text, file)[0]?.locate(path) ?? file }];
}

/** Says where a refusal points, and where that is in a file. */
export function located(error: unknown, document: Located): unknown {
  if (!(error instanceof FleetError)) return error;
  const field = error.path.map((key) => (/^\d+$/.test(String(key)) ? `[${key}]` : `.${key}`)).join("");
  return new FleetError(
    error.code,
    `${document.locate(error.path)}: ${field && `${field.replace(/^\./, "")}: `}${error.message}`,
  );
}

/** The part of a document at `path`. */
export function partOf(whole: Located, path: FieldPath, value: unknown): Located {
  return { value, locate: (rest) => whole.locate([...path, ...rest]) };
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function readYaml(text: string, file: string): Located[] {
  const lineCounter = new LineCounter();
  const at = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  // JSON may be indented with tabs, and YAML may not.
  const source = (/^\s*[{[]/.test(text) && tryJson(text) ? text.replaceAll("\t", " ") : text).replace(
    /\r(?!\n)/g,
    "\n",
  );
  const options = { lineCounter, intAsBigInt: true, merge: true, prettyErrors: false, logLevel: "error" } as const;
  return parseAllDocuments(source, options).flatMap((document) => {
    const [error] = document.errors;
    if (error) throw invalid(`${at(error.pos[0])}: ${error.message}; correct the syntax there`);
    const start = at(document.contents?.range[0]);
    const value = plain(toValue(document, start), start);
    return value === undefined ? [] : [{ value, locate: (path: FieldPath) => at(offsetOf(document, path)) }];
  });
}

function toValue(document: Document, where: string): unknown {
  try {
    return document.toJS({ maxAliasCount: MOST_ALIASES });
  } catch (error) {
    throw invalid(`${where}: ${messageOf(error)}; write out what its aliases stand for`);
  }
}

function plain(value: unknown, where: string, depth = 0): unknown {
  if (depth > MOST_DEPTH) throw invalid(`${where}: this nests more than ${MOST_DEPTH} levels deep; flatten it`);
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value)) return value.map((each) => plain(each, where, depth + 1) ?? null);
  if (!isMapping(value)) return value ?? undefined;
  const entries = Object.entries(value).filter(([, each]) => each !== null);
  return Object.fromEntries(entries.map(([key, each]) => [key, plain(each, where, depth + 1)]));
}

function offsetOf(document: Document, path: FieldPath): number | undefined {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0];
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find((each) => isScalar(each.key) && String(each.key.value) === String(key))
      : undefined;
    const item = isSeq(node) ? node.items[Number(key)] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0];
    node = pair ? pair.value : item;
  }
  return offset;
}
