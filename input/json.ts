import type { FleetError } from "../base/fleet-error.ts";
import { MAX_DEPTH, MAX_JSON_VALUES } from "./limits.ts";
import type { Parsed, Places } from "./places.ts";

const WORD = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?(?![\w.])/y;

/** The text does not follow JSON's grammar, though it may follow YAML's. */
export class NotJson extends Error {
  constructor(readonly refusal: FleetError) {
    super(refusal.message);
  }
}

/**
 * Reads one JSON value or several, with the comments and last commas that editors allow. JSON.parse would round large
 * integers, let a repeated key win and name no lines, and the YAML parser is ten times slower than this.
 */
export function readJson(places: Places): Parsed[] {
  const { text } = places;
  let at = 0;
  let count = 0;

  function expected(what: string): NotJson {
    const found = at < text.length ? JSON.stringify(text.slice(at, at + 20).split("\n")[0]) : "the end of the file";
    return new NotJson(places.refusal(at, `JSON needs ${what} here, not ${found}; correct the syntax there`));
  }

  /** Moves past spaces and comments, and gives the character that follows. */
  function peek(): string | undefined {
    for (;;) {
      while (text.charCodeAt(at) <= 0x20 || text[at] === "\u00a0") at += 1;
      const closer = text[at] !== "/" ? undefined : text[at + 1] === "/" ? "\n" : text[at + 1] === "*" && "*/";
      if (!closer) return text[at];
      const end = text.indexOf(closer, at + 2);
      if (end < 0 && closer === "*/") throw expected("a comment that ends");
      at = end < 0 ? text.length : end + closer.length;
    }
  }

  function string(): string {
    let end = at + 1;
    while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    let value: string;
    try {
      value = JSON.parse(text.slice(at, end + 1));
    } catch {
      throw expected("text that ends on its line, with each \\ doubled");
    }
    places.checkedText(value, at);
    at = end + 1;
    return value;
  }

  function word(): unknown {
    WORD.lastIndex = at;
    const [written] = WORD.exec(text) ?? [];
    if (written === undefined) throw expected("a value");
    at += written.length;
    const value: unknown = JSON.parse(written);
    const isExact = /^-?\d+$/.test(written) ? Number.isSafeInteger(value) : Math.abs(Number(value)) !== Infinity;
    return isExact ? value : written;
  }

  function items(closer: string, readItem: () => void): void {
    at += 1;
    while (peek() !== closer) {
      readItem();
      if (peek() === ",") at += 1;
      else if (text[at] !== closer) throw expected(`a comma or ${closer}`);
    }
    at += 1;
  }

  function list(depth: number): unknown {
    const values: unknown[] = [];
    const offsets: number[] = [];
    items("]", () => {
      offsets.push(at);
      values.push(value(depth + 1));
    });
    return places.list(values, offsets);
  }

  function mapping(depth: number): unknown {
    const entries: [string, unknown][] = [];
    const offsets = new Map<string, number>();
    items("}", () => {
      const start = at;
      if (text[at] !== '"') throw expected("a key in double quotes");
      const key = string();
      // People who have no comments write this key, as often as they need it.
      if (!isCommentKey(key)) places.claim(offsets, key, start);
      if (peek() !== ":") throw expected("a colon");
      at += 1;
      entries.push([key, value(depth + 1)]);
    });
    return places.mapping(entries, offsets);
  }

  function value(depth: number): unknown {
    const first = peek();
    if (depth > MAX_DEPTH) throw places.tooDeep(at);
    if (++count > MAX_JSON_VALUES) {
      throw places.refusal(at, `a JSON file holds at most ${MAX_JSON_VALUES} values; split it`);
    }
    return first === "{" ? mapping(depth) : first === "[" ? list(depth) : first === '"' ? string() : word();
  }

  const documents: Parsed[] = [];
  for (let first = peek(); first !== undefined; first = peek()) {
    if (first !== "{" && first !== "[") throw expected(documents.length > 0 ? "the end of the file" : "{ or [");
    documents.push({ offset: at, value: value(0) });
  }
  return documents;
}

export const isCommentKey = (key: string): boolean => /^_+comment/i.test(key);
