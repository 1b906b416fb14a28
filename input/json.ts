import { type JSONVisitor, visit } from "jsonc-parser";
import type { FleetError } from "../base/fleet-error.ts";
import { MAX_DEPTH, MAX_JSON_VALUES } from "./limits.ts";
import type { Parsed, SourceMap } from "./source-map.ts";

const [VALUE, KEY, STRING] = ["a value", "a key in double quotes", "text that ends on its line, with each \\ doubled"];
const TOO_MANY = `a JSON file holds at most ${MAX_JSON_VALUES} values; split it`;

/** The text does not follow JSON's grammar, though it may follow YAML's. */
export class NotJson extends Error {
  constructor(readonly error: FleetError) {
    super(error.message);
  }
}

type OpenList = { offset: number; items: unknown[]; offsets: number[] };
type OpenMapping = { offset: number; entries: [string, unknown][]; offsets: Map<string, number>; key: string };

/** Reads one JSON value or several, with comments and trailing commas. Large integers stay exact, as text. */
export function readJson(map: SourceMap): Parsed[] {
  const { text } = map;
  const documents: Parsed[] = [];
  const open: (OpenList | OpenMapping)[] = [];
  // The parser reads one document, so it runs again from each `next`. Its offsets count from `start`.
  let [start, next, count, needed] = [-1, 0, 0, "{ or ["];

  function fail(at: number, what = needed): never {
    const found = at < text.length ? JSON.stringify(text.slice(at, at + 20).split("\n")[0]) : "the end of the file";
    throw new NotJson(map.errorAt(at, `JSON needs ${what} here, not ${found}; correct the syntax there`));
  }

  function begin(at: number, part?: OpenList | OpenMapping): void {
    if (open.length > MAX_DEPTH) throw map.tooDeep(at);
    if (++count > MAX_JSON_VALUES) throw map.errorAt(at, TOO_MANY);
    if (part) open.push(part);
    else if (open.length === 0) fail(at);
    needed = part && "key" in part ? KEY : VALUE;
  }

  function add(offset: number, value: unknown): void {
    const parent = open.at(-1);
    if (!parent) documents.push({ offset, value });
    else if ("key" in parent) parent.entries.push([parent.key, value]);
    else parent.offsets[parent.items.push(value) - 1] = offset;
    needed = parent ? `a comma or ${"key" in parent ? "}" : "]"}` : "the end of the file";
  }

  function end(at: number): void {
    const part = (start + at < text.length && open.pop()) || fail(text.length);
    add(part.offset, "key" in part ? map.mapping(part.entries, part.offsets) : map.list(part.items, part.offsets));
  }

  function literal(at: number, length: number): unknown {
    const written = text.slice(at, at + length);
    if (/[^ -\uffff]/.test(written)) fail(at, STRING);
    if (written[0] !== '"' && /[\w.]/.test(text[at + length] ?? "")) fail(at);
    const value: unknown = JSON.parse(written);
    if (typeof value === "string") return map.checkedText(value, at);
    const isExact = /^-?\d+$/.test(written) ? Number.isSafeInteger(value) : Math.abs(Number(value)) !== Infinity;
    return isExact ? value : written;
  }

  const visitor: JSONVisitor = {
    onArrayBegin: (at) => begin(start + at, { offset: start + at, items: [], offsets: [] }),
    onObjectBegin: (at) => begin(start + at, { offset: start + at, entries: [], offsets: new Map(), key: "" }),
    onArrayEnd: end,
    onObjectEnd: end,
    onObjectProperty(_, at, length) {
      const mapping = open.at(-1) as OpenMapping;
      mapping.key = String(literal(start + at, length));
      if (!isCommentKey(mapping.key)) map.addKey(mapping.offsets, mapping.key, start + at);
      needed = "a colon";
    },
    onSeparator() {
      needed = needed === "a comma or }" ? KEY : VALUE;
    },
    onLiteralValue(_, at, length) {
      begin(start + at);
      add(start + at, literal(start + at, length));
    },
    onError(_, at) {
      const token = text.slice(start + at, start + at + 2);
      if (open.length === 0 && /^[{[]/.test(token)) next = start + at;
      else if (token[0] === '"' && [KEY, VALUE].includes(needed)) fail(start + at, STRING);
      else fail(start + at, token === "/*" ? "a comment that ends" : needed);
    },
  };
  // No-break spaces and control characters count as spaces between tokens. Literals are taken from `text` itself.
  const spaced = text.replace(/[^\t\n -\x9f\xa1-\uffff]/g, " ");
  while (start < next) {
    start = next;
    visit(spaced.slice(start), visitor, { allowTrailingComma: true, allowEmptyContent: true });
  }
  return documents;
}

/** Plain JSON has no comments, so people write `_comment` keys, which may repeat. */
export const isCommentKey = (key: string): boolean => /^_+comment/i.test(key);
