import { FleetError, invalid } from "./fleet-error.ts";

/* The limits that hold alike for users' files and for JSON that comes over the API. */

export const MAX_TEXT_BYTES = 64 << 20;
export const MAX_DEPTH = 64;
export const MAX_JSON_VALUES = 4_000_000;

export const TOO_DEEP = `this nests more than ${MAX_DEPTH} levels deep; flatten it`;

/**
 * Refuses JSON that nests too deep or has too many values, before any memory is spent on parsing it. Its syntax is left
 * to the parser. Returns the count of values, to which `earlier` texts of the same request have been added.
 */
export function checkJsonLimits(text: string, earlier = 0): number {
  let [depth, values] = [0, earlier + 1];
  let isFirst = false;
  for (let at = 0; at < text.length && values <= MAX_JSON_VALUES; at++) {
    const char = text.charAt(at);
    if (char <= " ") continue;
    const closes = char === "]" || char === "}";
    if (char === "," || (isFirst && !closes)) values++;
    if (depth > MAX_DEPTH && !closes) throw invalid(TOO_DEEP);
    isFirst = char === "[" || char === "{";
    if (isFirst) depth++;
    else if (closes) depth--;
    else if (char === '"') at = endOfString(text, at);
  }
  if (values <= MAX_JSON_VALUES) return values;
  throw new FleetError("resource_exhausted", `a request holds at most ${MAX_JSON_VALUES} JSON values; split it`);
}

/** The offset of the quote that closes the one at `start`, or the end of the text. */
function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at;
}
